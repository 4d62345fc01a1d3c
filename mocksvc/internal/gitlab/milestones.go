package gitlab

import (
	"cmp"
	"slices"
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
		"id":          m.id,
		"iid":         m.id,
		"project_id":  p.id,
		"title":       m.title,
		"description": m.description,
		"state":       m.state,
		"start_date":  httpkit.OrNull(m.startDate),
		"due_date":    httpkit.OrNull(m.dueDate),
	}
}

var withMilestone = httpkit.With(func(c *call) (*milestone, error) {
	return httpkit.Lookup("Milestone", c.project.milestones, func(m *milestone) bool {
		return strconv.Itoa(m.id) == c.PathValue("milestone")
	})
})

func (c *call) listMilestones() (any, error) {
	title := c.Text("title")
	state := c.Text("state")
	milestones := httpkit.Filter(c.project.milestones, func(m *milestone) bool {
		return httpkit.MatchesSearch(c.Text("search"), m.title, m.description) &&
			(title == "" || title == m.title) &&
			(state == "" || state == "all" || state == m.state)
	})
	return paged(c, milestones, func(m *milestone) object { return m.view(c.project) }), nil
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
	start, startErr := c.dateParam("start_date", m.startDate)
	due, dueErr := c.dateParam("due_date", m.dueDate)
	if err := cmp.Or(startErr, dueErr, c.CheckOneOf("state_event", "close", "activate")); err != nil {
		return nil, err
	}
	hasTitle := func(other *milestone) bool { return other != m && other.title == c.Text("title") }
	if slices.ContainsFunc(c.project.milestones, hasTitle) {
		return nil, httpkit.BadRequest("The title is already being used for another milestone")
	}
	m.startDate = start
	m.dueDate = due
	c.SetIfGiven(&m.title, "title")
	c.SetIfGiven(&m.description, "description")
	switch c.Text("state_event") {
	case "close":
		m.state = closed
	case "activate":
		m.state = "active"
	}
	return m.view(c.project), nil
}

func (c *call) deleteMilestone(m *milestone) (any, error) {
	c.project.milestones = httpkit.Remove(c.project.milestones, m)
	for _, i := range slices.Concat(c.project.issues.items, c.project.merges.items) {
		if i.milestone == m {
			i.milestone = nil
		}
	}
	return nil, nil
}
