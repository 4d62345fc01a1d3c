package gitlab

import (
	"cmp"
	"strconv"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

type milestone struct {
	id                                            int
	title, description, state, startDate, dueDate string
}

func (m *milestone) name() string {
	if m == nil {
		return ""
	}
	return m.title
}

func (m *milestone) view(p *project) object {
	if m == nil {
		return nil
	}
	return object{
		"id": m.id, "iid": m.id, "project_id": p.id, "title": m.title, "description": m.description, "state": m.state,
		"start_date": httpkit.OrNull(m.startDate), "due_date": httpkit.OrNull(m.dueDate),
	}
}

func withMilestone(next func(*call, *milestone) (any, error)) handler {
	return with(func(c *call) (*milestone, error) {
		return httpkit.Lookup("Milestone", c.project.milestones, func(m *milestone) bool { return strconv.Itoa(m.id) == c.Var("milestone") })
	}, next)
}

func (c *call) listMilestones() (any, error) {
	return paged(c, httpkit.Filter(c.project.milestones, func(m *milestone) bool {
		return httpkit.Mentions(c.Text("search"), m.title, m.description) && cmp.Or(c.Text("title"), m.title) == m.title &&
			(c.Text("state") == "all" || cmp.Or(c.Text("state"), m.state) == m.state)
	}), func(m *milestone) object { return m.view(c.project) }), nil
}

func (c *call) createMilestone() (any, error) {
	if err := c.Require("title"); err != nil {
		return nil, err
	}
	m := &milestone{id: c.nextID("milestone"), state: "active"}
	view, err := c.updateMilestone(m)
	if err == nil {
		c.project.milestones = append(c.project.milestones, m)
	}
	return view, err
}

func (c *call) updateMilestone(m *milestone) (any, error) {
	start, startErr := c.date("start_date", m.startDate)
	due, dueErr := c.date("due_date", m.dueDate)
	if err := cmp.Or(startErr, dueErr, c.OneOf("state_event", "close", "activate")); err != nil {
		return nil, err
	}
	if httpkit.First(c.project.milestones, func(other *milestone) bool { return other != m && other.title == c.Text("title") }) != nil {
		return nil, httpkit.BadRequest("The title is already being used for another milestone")
	}
	m.startDate = start
	m.dueDate = due
	c.Update(&m.title, "title")
	c.Update(&m.description, "description")
	m.state = cmp.Or(map[string]string{"close": closed, "activate": "active"}[c.Text("state_event")], m.state)
	return m.view(c.project), nil
}

func (c *call) deleteMilestone(m *milestone) (any, error) {
	c.project.milestones = httpkit.Without(c.project.milestones, m)
	for _, k := range []kind{issues, mergeRequests} {
		for _, i := range k.of(c.project).items {
			if i.milestone == m {
				i.milestone = nil
			}
		}
	}
	return nil, nil
}
