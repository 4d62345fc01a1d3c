package gitlab

import (
	"cmp"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/repo"
)

const maxProjects = 200

var (
	visibilities = []string{"private", "internal", "public"}
	slugPattern  = regexp.MustCompile(`^\w[\w.-]*$`)
	notInSlug    = regexp.MustCompile(`[^\w.]+`)
)

func checkSlug(slug string) error {
	if !slugPattern.MatchString(slug) || strings.HasSuffix(slug, ".git") {
		return httpkit.BadRequest("%q can contain only letters, digits, '_', '-' and '.'", slug)
	}
	return nil
}

func (c *call) projectView(p *project) object {
	url := c.Origin() + p.href()
	view := object{
		"id":                     p.id,
		"name":                   p.name,
		"path":                   p.path,
		"description":            p.description,
		"visibility":             p.visibility,
		"archived":               p.archived,
		"path_with_namespace":    p.fullPath(),
		"name_with_namespace":    p.namespace + " / " + p.name,
		"namespace":              c.namespaceView(p.namespace),
		"default_branch":         p.repo.Head,
		"empty_repo":             p.empty(),
		"web_url":                url,
		"http_url_to_repo":       url + ".git",
		"created_at":             httpkit.Timestamp(p.created),
		"last_activity_at":       httpkit.Timestamp(p.created),
		"open_issues_count":      len(httpkit.Filter(p.issues.items, func(i *item) bool { return i.state == opened })),
		"issues_enabled":         true,
		"merge_requests_enabled": true,
		"wiki_enabled":           true,
		"star_count":             0,
		"forks_count":            0,
		"topics":                 []string{},
	}
	u := c.userNamed(p.namespace)
	if u != nil {
		view["owner"] = c.userView(u)
	}
	return view
}

func (c *call) visibleProjects() []*project {
	return httpkit.Filter(c.projects, func(p *project) bool { return c.role(p) != noOne })
}

func (c *call) listProjects() (any, error) {
	routeUser := c.userNamed(c.PathValue("user"))
	projects := httpkit.Filter(c.visibleProjects(), func(p *project) bool {
		return httpkit.MatchesSearch(c.Text("search"), p.name, p.path, p.description) &&
			(c.PathValue("user") == "" || (routeUser != nil && routeUser.username == p.namespace)) &&
			(!c.Has("archived") || c.Bool("archived") == p.archived) &&
			c.passesFilter("visibility", p.visibility) &&
			(!c.Bool("owned") || p.members[c.user] == owner) &&
			(!c.Bool("membership") || p.members[c.user] != noOne)
	})
	return paged(c, newestFirst(c, projects), c.projectView), nil
}

func (s *Service) addProject(p project) *project {
	p.id = s.nextID("project")
	p.members = map[*user]level{}
	p.variables = map[string]string{}
	p.name = cmp.Or(p.name, p.path)
	p.visibility = cmp.Or(p.visibility, "private")
	u := s.userNamed(p.namespace)
	if u != nil {
		p.members[u] = owner
	}
	s.projects = append(s.projects, &p)
	return &p
}

// newProject adds a project with the given repository to the caller's namespace, and sets c.project.
func (c *call) newProject(name, path string, r *repo.Repo) error {
	if path == "" {
		path = strings.Trim(notInSlug.ReplaceAllString(strings.ToLower(name), "-"), "-")
	}
	if err := cmp.Or(c.checkFreePath(c.user.username, path), c.CheckOneOf("visibility", visibilities...)); err != nil {
		return err
	}
	if len(c.projects) >= maxProjects {
		return httpkit.Errorf(http.StatusInsufficientStorage, "There can be at most %d projects", maxProjects)
	}
	c.project = c.addProject(project{
		namespace:   c.user.username,
		path:        path,
		name:        name,
		description: c.Text("description"),
		visibility:  c.Text("visibility"),
		created:     time.Now(),
		repo:        r,
	})
	return nil
}

func (c *call) checkFreePath(namespace, path string) error {
	if c.projectNamed(namespace+"/"+path) != nil {
		return httpkit.BadRequest("The path has already been taken")
	}
	return checkSlug(path)
}

func (c *call) createProject() (any, error) {
	if !c.Has("path") && !c.Has("name") {
		return nil, httpkit.BadRequest("name, path are missing, at least one parameter must be provided")
	}
	head := cmp.Or(c.Text("default_branch"), "main")
	if err := c.CheckLength(httpkit.MaxName, "default_branch"); err != nil {
		return nil, err
	}
	if err := c.newProject(c.Text("name"), c.Text("path"), repo.New(head, &c.quota)); err != nil {
		return nil, err
	}
	if c.Bool("initialize_with_readme") {
		readme := httpkit.Params{"action": "create", "file_path": "README.md", "content": "# " + c.project.name + "\n"}
		if _, err := c.commit(head, "Initial commit", readme); err != nil {
			return nil, err
		}
	}
	return c.projectView(c.project), nil
}

func (c *call) forkProject() (any, error) {
	from := c.project
	name := cmp.Or(c.Text("name"), from.name)
	path := cmp.Or(c.Text("path"), from.path)
	if err := c.newProject(name, path, from.repo.Fork(&c.quota)); err != nil {
		return nil, err
	}
	c.project.visibility = cmp.Or(c.Text("visibility"), from.visibility)
	return c.projectView(c.project), nil
}

func (c *call) updateProject() (any, error) {
	p := c.project
	if err := c.CheckOneOf("visibility", visibilities...); err != nil {
		return nil, err
	}
	if c.Has("path") && c.Text("path") != p.path {
		if err := c.checkFreePath(p.namespace, c.Text("path")); err != nil {
			return nil, err
		}
	}
	head := c.Text("default_branch")
	if c.Has("default_branch") && head != p.repo.Head && p.repo.Branch(head) == nil {
		return nil, httpkit.BadRequest("Could not change HEAD: the branch does not exist")
	}
	c.SetIfGiven(&p.name, "name")
	c.SetIfGiven(&p.path, "path")
	c.SetIfGiven(&p.description, "description")
	c.SetIfGiven(&p.visibility, "visibility")
	c.SetIfGiven(&p.repo.Head, "default_branch")
	return c.projectView(p), nil
}

func (c *call) deleteProject() (any, error) {
	c.projects = httpkit.Remove(c.projects, c.project)
	c.Response.WriteHeader(http.StatusAccepted)
	return object{"message": "202 Accepted"}, nil
}

func setArchived(archived bool) handler {
	return func(c *call) (any, error) {
		c.project.archived = archived
		return c.projectView(c.project), nil
	}
}
