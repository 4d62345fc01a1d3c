package plane

import (
	"html"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

func (m *member) view() object {
	first, last, _ := strings.Cut(m.name, " ")
	return object{"id": m.id, "display_name": m.name, "first_name": first, "last_name": last, "email": m.email}
}

// role returns Plane's number for a member's role. The agent is the only admin.
func (c *call) role(m *member) int {
	const (
		admin    = 20
		ordinary = 15
	)
	if m == c.members[0] {
		return admin
	}
	return ordinary
}

func (s *state) view() object { return object{"id": s.id, "name": s.name, "group": s.group} }

func (c *call) cycleView(cy *cycle) object {
	return object{
		"id":           cy.id,
		"name":         cy.name,
		"project":      c.project.id,
		"start_date":   httpkit.OrNull(cy.start),
		"end_date":     httpkit.OrNull(cy.end),
		"total_issues": len(c.project.issuesIn(cy)),
	}
}

func (c comment) view() object {
	return object{"id": c.id, "actor": c.author.id, "comment_html": asHTML(c.text)}
}

func (p *project) view() object {
	view := object{
		"id":            p.id,
		"name":          p.name,
		"identifier":    p.identifier,
		"description":   p.description,
		"archived_at":   nil,
		"total_members": len(p.members),
		"total_cycles":  len(p.cycles),
	}
	if p.archived() {
		view["archived_at"] = httpkit.Timestamp(p.archivedAt)
	}
	return view
}

func (c *call) issueView(i *issue) object {
	view := object{
		"id":               i.id,
		"name":             i.name,
		"sequence_id":      i.number,
		"project":          c.project.id,
		"state":            i.state.id,
		"priority":         i.priority,
		"description_html": asHTML(i.description),
		"target_date":      httpkit.OrNull(i.targetDate),
		"assignees":        httpkit.Map(i.assignees, func(m *member) string { return m.id }),
		"labels":           []string{},
		"created_at":       httpkit.Timestamp(i.created),
	}
	if slices.Contains(c.List("expand"), "state") {
		view["state"] = i.state.view()
	}
	if slices.Contains(c.List("expand"), "assignees") {
		view["assignees"] = httpkit.Map(i.assignees, (*member).view)
	}
	return view
}

func asHTML(text string) string { return "<p>" + html.EscapeString(text) + "</p>" }
