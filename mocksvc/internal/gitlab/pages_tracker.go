package gitlab

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

func addTrackerPages(route, change adder) {
	for _, k := range []kind{issues, mergeRequests} {
		all := "/-/" + string(k)
		route("GET "+all, guest, k.listPage)
		route("GET "+all+"/new", guest, signedIn(k.newPage))
		route("GET "+all+"/:iid/*tab", guest, k.with((*call).itemPage))
		change("POST "+all+"/:iid", reporter, form(k.with((*call).updateItem), toResult))
		change("POST "+all+"/:iid/delete", owner, form(k.with((*call).deleteItem), all))
		change("POST "+all+"/:iid/notes", guest, form(k.with(func(c *call, i *item) (any, error) {
			_, err := c.createNote(i)
			return c.itemView(i), err
		}), toResult))
	}
	change("POST /-/issues", guest, form((*call).createIssue, toResult))
	change("POST /-/merge_requests", developer, form((*call).createMergeRequest, toResult))
	change("POST /-/merge_requests/:iid/merge", developer, form(mergeRequests.with((*call).merge), toResult))
	route("GET /-/milestones/*any", guest, (*call).milestonesPage)
	change("POST /-/milestones", reporter, form((*call).createMilestone, "/-/milestones"))
}

func (k kind) noun() string { return strings.ReplaceAll(strings.TrimSuffix(string(k), "s"), "_", " ") }

func (k kind) listPage(c *call) (any, error) {
	here := c.project.href() + "/-/" + string(k)
	state := cmp.Or(c.Text("state"), opened)
	page := c.page(fmt.Sprintf("%s (%s)", httpkit.Options(k.noun() + "s")[0].Label, plain.Clip(state, 10))).Menu(
		httpkit.Link("Open", here+"?state=opened"), httpkit.Link("Closed", here+"?state=closed"), httpkit.Link("All", here+"?state=all"),
		httpkit.Link("New "+k.noun(), here+"/new"))
	return page.Table("", httpkit.Map(k.matching(c, state), func(i *item) []httpkit.Cell {
		return []httpkit.Cell{
			httpkit.Link(fmt.Sprintf("#%d %s", i.iid, i.title), i.href()), httpkit.Plain(i.state), httpkit.Plain(strings.Join(i.labels, ", ")),
			httpkit.Plain(i.assignee.login()), httpkit.Plain(httpkit.Timestamp(i.created)[:10]),
		}
	}), "Title", "State", "Labels", "Assignee", "Created"), nil
}

func (i *item) fields() []httpkit.Field {
	fields := []httpkit.Field{
		httpkit.Input("title", "Title", i.title), httpkit.Area("description", "Description", i.description),
		httpkit.Input("assignee", "Assignee (username)", i.assignee.login()), httpkit.Input("labels", "Labels (comma-separated)", strings.Join(i.labels, ", ")),
	}
	if len(i.project.milestones) > 0 {
		options := httpkit.Map(i.project.milestones, func(m *milestone) httpkit.Option { return httpkit.Option{Value: m.title, Label: m.title} })
		fields = append(fields, httpkit.Choice("milestone", "Milestone", i.milestone.name(), append(options, httpkit.Option{Label: "No milestone"})...))
	}
	if i.kind == issues {
		fields = append(fields, httpkit.Input("due_date", "Due date (YYYY-MM-DD)", i.dueDate))
	}
	return fields
}

func (k kind) newPage(c *call) (any, error) {
	fields := (&item{kind: k, project: c.project}).fields()
	if k == mergeRequests {
		fields = append(fields, httpkit.Input("source_branch", "Source branch", ""), httpkit.Input("target_branch", "Target branch", c.project.repo.Head))
	}
	return c.page("New "+k.noun()).Form("", c.project.href()+"/-/"+string(k), "Create "+k.noun(), fields...), nil
}

func (c *call) itemPage(i *item) (any, error) {
	facts := fmt.Sprintf("State: %s\nAuthor: %s\nAssignee: %s\nLabels: %s", i.state, i.author.login(), cmp.Or(i.assignee.login(), "none"), strings.Join(i.labels, ", "))
	page := c.page(fmt.Sprintf("#%d %s", i.iid, i.title)).Text("", facts).Text("", i.description)
	if i.kind == mergeRequests {
		changes, err := i.changes()
		if err != nil {
			return nil, err
		}
		c.showChanges(page.Text("Changes", "From "+i.source+" into "+i.target), changes)
		if i.state == opened {
			page.Form("", i.href()+"/merge", "Merge")
		}
	}
	page.Table("Activity", httpkit.Map(i.notes, func(n note) []httpkit.Cell {
		return []httpkit.Cell{httpkit.Plain(n.author.login()), httpkit.Plain(httpkit.Timestamp(n.created)[:10]), httpkit.Plain(n.body)}
	}), "Author", "Date", "Comment").Form("", i.href()+"/notes", "Comment", httpkit.Area("body", "Write a comment", ""))
	switch i.state {
	case opened:
		page.Form("", i.href(), "Close "+i.kind.noun(), httpkit.Hidden("state_event", "close"))
	case closed:
		page.Form("", i.href(), "Reopen "+i.kind.noun(), httpkit.Hidden("state_event", "reopen"))
	}
	return page.Form("Edit", i.href(), "Save changes", i.fields()...).Form("", i.href()+"/delete", "Delete "+i.kind.noun()), nil
}

func (c *call) milestonesPage() (any, error) {
	return c.page("Milestones").Table("", httpkit.Map(c.project.milestones, func(m *milestone) []httpkit.Cell {
		return []httpkit.Cell{httpkit.Plain(m.title), httpkit.Plain(m.state), httpkit.Plain(m.dueDate), httpkit.Plain(m.description)}
	}), "Title", "State", "Due", "Description").Form("New milestone", c.project.href()+"/-/milestones", "Create milestone",
		httpkit.Input("title", "Title", ""), httpkit.Input("due_date", "Due date (YYYY-MM-DD)", ""), httpkit.Area("description", "Description", "")), nil
}
