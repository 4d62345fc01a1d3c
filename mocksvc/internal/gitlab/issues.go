package gitlab

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

// A kind is one of the two trackers, by its name in paths.
type kind string

const (
	issues        kind = "issues"
	mergeRequests kind = "merge_requests"
)

const (
	opened = "opened"
	closed = "closed"
	merged = "merged"
)

type tracker struct {
	items   []*item
	lastIID int // An iid numbers an item within its project, and an id across all projects.
}

// An item is an issue or a merge request.
type item struct {
	kind                               kind
	project                            *project
	id, iid                            int
	title, description, state, dueDate string
	author, assignee                   *user
	labels                             []string
	milestone                          *milestone
	notes                              []note
	created, updated                   time.Time
	mergeFields
}

type note struct {
	id      int
	author  *user
	body    string
	created time.Time
}

func (k kind) trackerIn(p *project) *tracker {
	if k == issues {
		return &p.issues
	}
	return &p.merges
}

// withItem finds the issue or merge request that the route names.
func (k kind) withItem(next func(*call, *item) (any, error)) handler {
	find := func(c *call) (*item, error) {
		return httpkit.Lookup("Item", k.trackerIn(c.project).items, func(i *item) bool {
			return strconv.Itoa(i.iid) == c.PathValue("iid")
		})
	}
	return httpkit.With(find)(next)
}

func (i *item) href() string {
	return i.project.href() + "/-/" + string(i.kind) + "/" + strconv.Itoa(i.iid)
}

func (s *Service) addItem(i *item) {
	t := i.kind.trackerIn(i.project)
	t.lastIID++
	i.id = s.nextID(string(i.kind))
	i.iid = t.lastIID
	i.updated = i.created
	t.items = append(t.items, i)
}

func (c *call) itemView(i *item) object {
	view := object{
		"id":               i.id,
		"iid":              i.iid,
		"project_id":       i.project.id,
		"title":            i.title,
		"description":      i.description,
		"state":            i.state,
		"author":           c.userView(i.author),
		"assignee":         c.userView(i.assignee),
		"assignees":        []object{},
		"labels":           append([]string{}, i.labels...),
		"milestone":        i.milestone.view(i.project),
		"user_notes_count": len(i.notes),
		"created_at":       httpkit.Timestamp(i.created),
		"updated_at":       httpkit.Timestamp(i.updated),
		"closed_at":        nil,
		"web_url":          c.Origin() + i.href(),
	}
	if i.assignee != nil {
		view["assignees"] = []object{c.userView(i.assignee)}
	}
	if i.state == closed {
		view["closed_at"] = view["updated_at"]
	}
	if i.kind == issues {
		view["due_date"] = httpkit.OrNull(i.dueDate)
		view["confidential"] = false
	} else {
		c.addMergeFields(i, view)
	}
	return view
}

// matching lists the items of the call's project, or else of every project, that pass the request's filters.
func (k kind) matching(c *call, state string) []*item {
	projects := c.visibleProjects()
	if c.project != nil {
		projects = []*project{c.project}
	}
	labels := c.List("labels")
	iids := c.List("iids")
	passes := func(i *item) bool {
		for _, label := range labels {
			if !slices.Contains(i.labels, label) {
				return false
			}
		}
		return (state == "all" || state == i.state) &&
			(len(iids) == 0 || slices.Contains(iids, strconv.Itoa(i.iid))) &&
			httpkit.MatchesSearch(c.Text("search"), i.title, i.description) &&
			c.passesUserFilter("assignee", i.assignee) &&
			c.passesUserFilter("author", i.author) &&
			c.passesFilter("milestone", i.milestone.name()) &&
			c.passesFilter("source_branch", i.source) &&
			c.passesFilter("target_branch", i.target)
	}
	var found []*item
	for _, p := range projects {
		found = append(found, httpkit.Filter(k.trackerIn(p).items, passes)...)
	}
	return newestFirst(c, found)
}

// passesFilter reports whether the request gives this value for the key, or none.
func (c *call) passesFilter(key, value string) bool { return !c.Has(key) || c.Text(key) == value }

// passesUserFilter applies a filter such as assignee_username, which names a user or is "any" or "none". u may be nil.
func (c *call) passesUserFilter(field string, u *user) bool {
	name := cmp.Or(c.Text(field+"_username"), c.Text(field+"_id"))
	switch {
	case name == "":
		return true
	case u == nil:
		return strings.EqualFold(name, "none") && c.userNamed(name) == nil
	}
	return strings.EqualFold(name, "any") || c.userNamed(name) == u
}

func (k kind) list(c *call) (any, error) {
	return paged(c, k.matching(c, cmp.Or(c.Text("state"), "all")), c.itemView), nil
}

func (c *call) createIssue() (any, error) { return c.createItem(&item{kind: issues}) }

func (c *call) createItem(i *item) (any, error) {
	if err := c.Require("title"); err != nil {
		return nil, err
	}
	i.project = c.project
	i.author = c.user
	i.state = opened
	i.created = time.Now()
	if _, err := c.updateItem(i); err != nil {
		return nil, err
	}
	c.addItem(i)
	return c.itemView(i), nil
}

func (c *call) updateItem(i *item) (any, error) {
	assignee, err := c.requestedAssignee(i)
	if err != nil {
		return nil, err
	}
	due, err := c.dateParam("due_date", i.dueDate)
	if err != nil {
		return nil, err
	}
	if err := c.CheckOneOf("state_event", "close", "reopen"); err != nil {
		return nil, err
	}
	i.assignee = assignee
	i.dueDate = due
	i.updated = time.Now()
	c.SetIfGiven(&i.title, "title")
	c.SetIfGiven(&i.description, "description")
	if c.Has("state_event") && i.state != merged {
		i.state = opened
		if c.Text("state_event") == "close" {
			i.state = closed
		}
	}
	if c.Has("milestone_id") || c.Has("milestone") {
		i.milestone = httpkit.First(c.project.milestones, func(m *milestone) bool {
			return m.id == c.Int("milestone_id") || m.title == c.Text("milestone")
		})
	}
	if c.Has("labels") {
		i.labels = c.List("labels")
	}
	removed := c.List("remove_labels")
	labels := httpkit.Filter(slices.Concat(i.labels, c.List("add_labels")), func(label string) bool {
		return !slices.Contains(removed, label)
	})
	slices.Sort(labels)
	i.labels = httpkit.Window(slices.Compact(labels), 0, httpkit.MaxList)
	return c.itemView(i), nil
}

// requestedAssignee returns the assignee that an item should have after the request. The API gives ids, where 0 means
// nobody, and the web form gives a user name.
func (c *call) requestedAssignee(i *item) (*user, error) {
	for _, key := range []string{"assignee_ids", "assignee_id", "assignee"} {
		if !c.Has(key) {
			continue
		}
		names := c.List(key)
		if len(names) > 0 && names[0] != "0" {
			return c.findUser(names[0])
		}
		return nil, nil
	}
	return i.assignee, nil
}

// dateParam returns the date under a key, or current if the request has none.
func (c *call) dateParam(key, current string) (string, error) {
	c.SetIfGiven(&current, key)
	_, err := time.Parse(time.DateOnly, current)
	if current != "" && c.Has(key) && err != nil {
		return "", httpkit.BadRequest("%s must be written YYYY-MM-DD", key)
	}
	return current, nil
}

func (c *call) deleteItem(i *item) (any, error) {
	t := i.kind.trackerIn(c.project)
	t.items = httpkit.Remove(t.items, i)
	return nil, nil
}

func (c *call) noteView(n note) object {
	return object{
		"id":         n.id,
		"body":       n.body,
		"author":     c.userView(n.author),
		"created_at": httpkit.Timestamp(n.created),
		"system":     false,
	}
}

func (c *call) listNotes(i *item) (any, error) {
	return paged(c, newestFirst(c, i.notes), c.noteView), nil
}

func (c *call) createNote(i *item) (any, error) {
	if err := c.Require("body"); err != nil {
		return nil, err
	}
	n := note{id: c.nextID("note"), author: c.user, body: c.Text("body"), created: time.Now()}
	i.notes = append(i.notes, n)
	return c.noteView(n), nil
}

func (c *call) listLabels() (any, error) {
	var labels []string
	for _, i := range slices.Concat(c.project.issues.items, c.project.merges.items) {
		labels = append(labels, i.labels...)
	}
	slices.Sort(labels)
	return paged(c, slices.Compact(labels), func(name string) object { return object{"name": name, "color": "#6699cc"} }), nil
}
