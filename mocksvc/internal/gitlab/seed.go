package gitlab

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/repo"
	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

// Layer is a seed with its git history built. It never changes, so any number of services can start from it.
type Layer struct {
	users    []seed.GitLabUser
	projects []builtProject
}

type builtProject struct {
	seed.Project
	repo *repo.Repo
	// merged has the commits that each merged request joined, by the request's index in the seed.
	merged map[int]mergeFields
}

// NewLayer builds the git history of a seed, which [seed.Parse] must have accepted.
func NewLayer(s *seed.GitLab) (*Layer, error) {
	layer := &Layer{users: s.Users}
	quota := &httpkit.Quota{}
	for _, p := range s.Projects {
		if !strings.Contains(p.Path, "/") {
			p.Path = "root/" + p.Path
		}
		built := builtProject{
			Project: p,
			repo:    repo.New(cmp.Or(p.DefaultBranch, "main"), quota),
			merged:  map[int]mergeFields{},
		}
		if err := built.buildHistory(s.Users); err != nil {
			return nil, fmt.Errorf("project %q: %w", p.Path, err)
		}
		layer.projects = append(layer.projects, built)
	}
	return layer, nil
}

func (p builtProject) buildHistory(users []seed.GitLabUser) error {
	commits := p.Commits
	r := p.repo
	if len(p.Files) > 0 {
		commits = append([]seed.Commit{{Message: "Initial commit", Files: p.Files}}, commits...)
	}
	for n, c := range commits {
		branch := cmp.Or(c.Branch, r.Head)
		draft, err := r.Draft(cmp.Or(r.Branch(branch), r.Branch(r.Head)))
		if err != nil {
			return err
		}
		for path, text := range c.Files {
			draft.Write(strings.Trim(path, "/"), []byte(text))
		}
		for _, path := range c.Delete {
			delete(draft.Files, strings.Trim(path, "/"))
		}
		if _, err := draft.Commit(branch, seedAuthor(users, c.Author, n), c.Message); err != nil {
			return err
		}
	}
	for n, m := range p.MergeRequests {
		request := &item{
			project:     &project{repo: r},
			title:       m.Title,
			mergeFields: mergeFields{source: m.Source, target: cmp.Or(m.Target, r.Head)},
		}
		source, target := request.tips()
		if source == nil || target == nil {
			return fmt.Errorf("merge request %q names a branch with no commit", m.Title)
		}
		if m.State == merged {
			if err := request.merge(seedAuthor(users, "", len(commits)+n)); err != nil {
				return fmt.Errorf("merge request %q: %w", m.Title, err)
			}
			p.merged[n] = request.mergeFields
		}
	}
	return nil
}

func seedAuthor(users []seed.GitLabUser, username string, n int) repo.Author {
	username = cmp.Or(username, "root")
	author := repo.Author{Name: username, Email: username + "@company.test", When: httpkit.SeedTime(n)}
	for _, u := range users {
		if u.Username == username {
			author.Name = cmp.Or(u.Name, author.Name)
			author.Email = cmp.Or(u.Email, author.Email)
		}
	}
	return author
}

// New starts from the layers in order. A user or project replaces an earlier layer's of the same name.
func New(secrets httpkit.Secrets, began time.Time, layers ...*Layer) *Service {
	s := &Service{
		lastID:  map[string]int{},
		signIn:  httpkit.NewSignIn(seed.KindGitLab, "GitLab", "/users/sign_in", "_gitlab_session", secrets),
		secrets: secrets,
		began:   began,
	}
	s.signIn.Verify = func(c *httpkit.Call) string {
		return s.userWithPassword(c.Text("username"), c.Text("password")).login()
	}
	login := s.signIn.Agent
	s.addUser(user{
		username: login.User,
		name:     "Administrator",
		password: login.Password,
		tokens:   []string{login.Token},
		admin:    true,
	})
	var projects []builtProject
	for _, layer := range layers {
		for _, u := range layer.users {
			s.seedUser(u)
		}
		for _, p := range layer.projects {
			i := slices.IndexFunc(projects, func(other builtProject) bool { return other.Path == p.Path })
			if i >= 0 {
				projects[i] = p
			} else {
				projects = append(projects, p)
			}
		}
	}
	for _, p := range projects {
		s.seedProject(p)
	}
	return s
}

// ensureUser returns the user of that name, who is created if need be. An empty name means the agent.
func (s *Service) ensureUser(username string) *user {
	u := s.userNamed(cmp.Or(username, s.users[0].username))
	if u != nil {
		return u
	}
	return s.addUser(user{username: username})
}

func (s *Service) seedUser(from seed.GitLabUser) {
	u := s.ensureUser(from.Username)
	u.name = cmp.Or(from.Name, u.name)
	u.email = cmp.Or(from.Email, u.email)
	u.password = cmp.Or(from.Password, u.password)
	u.admin = u.admin || from.Admin
	if from.Token != "" {
		u.tokens = append(u.tokens, from.Token)
	}
}

func (s *Service) seedProject(from builtProject) {
	namespace, path, _ := strings.Cut(from.Path, "/")
	p := s.addProject(project{
		namespace:   namespace,
		path:        path,
		name:        from.Name,
		description: from.Description,
		visibility:  from.Visibility,
		archived:    from.Archived,
		created:     httpkit.SeedTime(0),
		repo:        from.repo.Fork(&s.quota),
	})
	maps.Copy(p.variables, from.Variables)
	for _, name := range slices.Sorted(maps.Keys(from.Members)) {
		p.members[s.ensureUser(name)] = levels[from.Members[name]]
	}
	for _, rule := range from.Protected {
		p.protections = append(p.protections, &protection{
			id:      s.nextID("protection"),
			pattern: rule.Branch,
			push:    levels[cmp.Or(rule.Push, "maintainer")],
			merge:   levels[cmp.Or(rule.Merge, "maintainer")],
		})
	}
	for _, title := range slices.Sorted(maps.Keys(from.Wiki)) {
		p.wiki = append(p.wiki, &wikiPage{title: title, content: from.Wiki[title]})
	}
	for _, m := range from.Milestones {
		p.milestones = append(p.milestones, &milestone{
			id:          s.nextID("milestone"),
			title:       m.Title,
			description: m.Description,
			dueDate:     m.DueDate,
			state:       "active",
		})
	}
	for _, issue := range from.Issues {
		s.seedItem(&item{kind: issues, project: p}, issue)
	}
	for n, m := range from.MergeRequests {
		request := &item{kind: mergeRequests, project: p, mergeFields: from.merged[n]}
		request.source = m.Source
		request.target = cmp.Or(m.Target, p.repo.Head)
		s.seedItem(request, m.Issue)
	}
}

func (s *Service) seedItem(i *item, from seed.Issue) {
	i.title = from.Title
	i.description = from.Description
	i.state = cmp.Or(from.State, opened)
	i.labels = slices.Clone(from.Labels)
	i.author = s.ensureUser(from.Author)
	// Items are ten steps of seed time apart, which leaves room for their comments.
	step := 10 * i.kind.trackerIn(i.project).lastIID
	i.created = httpkit.SeedTime(step)
	i.milestone = httpkit.First(i.project.milestones, func(m *milestone) bool { return m.title == from.Milestone })
	if from.Assignee != "" {
		i.assignee = s.ensureUser(from.Assignee)
	}
	for n, comment := range from.Comments {
		i.notes = append(i.notes, note{
			id:      s.nextID("note"),
			author:  s.ensureUser(comment.User),
			body:    comment.Text,
			created: httpkit.SeedTime(step + n + 1),
		})
	}
	s.addItem(i)
}
