package gitlab

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

func addTrackerPages(route, change routeAdder) {
	for _, k := range []kind{issues, mergeRequests} {
		all := "/-/" + string(k)
		route("GET "+all, guest, k.listPage)
		route("GET "+all+"/new", guest, signedIn(k.creationPage))
		route("GET "+all+"/:iid/*tab", guest, k.withItem((*call).itemPage))
		change("POST "+all+"/:iid", reporter, form(k.withItem((*call).updateItem), toResult))
		change("POST "+all+"/:iid/delete", owner, form(k.withItem((*call).deleteItem), all))
		change("POST "+all+"/:iid/notes", guest, form(k.withItem(func(c *call, i *item) (any, error) {
			_, err := c.createNote(i)
			return c.itemView(i), err
		}), toResult))
	}
	change("POST /-/issues", guest, form((*call).createIssue, toResult))
	change("POST /-/merge_requests", developer, form((*call).createMergeRequest, toResult))
	change("POST /-/merge_requests/:iid/merge", developer, form(mergeRequests.withItem((*call).merge), toResult))
	route("GET /-/milestones/*any", guest, (*call).milestonesPage)
	change("POST /-/milestones", reporter, form((*call).createMilestone, "/-/milestones"))
}

// noun returns "issue" or "merge request".
func (k kind) noun() string { return strings.ReplaceAll(strings.TrimSuffix(string(k), "s"), "_", " ") }

func (k kind) listPage(c *call) (any, error) {
	const maxStateShown = 10
	here := c.project.href() + "/-/" + string(k)
	state := cmp.Or(c.Text("state"), opened)
	page := c.newPage(fmt.Sprintf("%ss (%s)", httpkit.Capitalize(k.noun()), plain.Clip(state, maxStateShown)))
	page.Menu(
		httpkit.Link("Open", here+"?state=opened"),
		httpkit.Link("Closed", here+"?state=closed"),
		httpkit.Link("All", here+"?state=all"),
		httpkit.Link("New "+k.noun(), here+"/new"))
	table := page.Table("", "Title", "State", "Labels", "Assignee", "Created")
	for _, i := range k.matching(c, state) {
		link := httpkit.Link(fmt.Sprintf("#%d %s", i.iid, i.title), i.href())
		table.Row(link, i.state, strings.Join(i.labels, ", "), i.assignee.login(), i.created.UTC().Format(time.DateOnly))
	}
	return page, nil
}

func (i *item) fields() []httpkit.Field {
	fields := []httpkit.Field{
		httpkit.Input("title", "Title", i.title),
		httpkit.TextArea("description", "Description", i.description),
		httpkit.Input("assignee", "Assignee (username)", i.assignee.login()),
		httpkit.Input("labels", "Labels (comma-separated)", strings.Join(i.labels, ", ")),
	}
	if len(i.project.milestones) > 0 {
		options := httpkit.Map(i.project.milestones, func(m *milestone) httpkit.Option {
			return httpkit.Option{Value: m.title, Label: m.title}
		})
		options = append(options, httpkit.Option{Label: "No milestone"})
		fields = append(fields, httpkit.Radio("milestone", "Milestone", i.milestone.name(), options...))
	}
	if i.kind == issues {
		fields = append(fields, httpkit.Input("due_date", "Due date (YYYY-MM-DD)", i.dueDate))
	}
	return fields
}

func (k kind) creationPage(c *call) (any, error) {
	blank := &item{kind: k, project: c.project}
	fields := blank.fields()
	if k == mergeRequests {
		fields = append(fields,
			httpkit.Input("source_branch", "Source branch", ""),
			httpkit.Input("target_branch", "Target branch", c.project.repo.Head))
	}
	page := c.newPage("New " + k.noun())
	page.Form("", c.project.href()+"/-/"+string(k), "Create "+k.noun(), fields...)
	return page, nil
}

func (c *call) itemPage(i *item) (any, error) {
	page := c.newPage(fmt.Sprintf("#%d %s", i.iid, i.title))
	page.Text("", fmt.Sprintf("State: %s\nAuthor: %s\nAssignee: %s\nLabels: %s",
		i.state, i.author.login(), cmp.Or(i.assignee.login(), "none"), strings.Join(i.labels, ", ")))
	page.Text("", i.description)
	if i.kind == mergeRequests {
		changes, err := i.changes()
		if err != nil {
			return nil, err
		}
		page.Text("Changes", "From "+i.source+" into "+i.target)
		c.showChanges(page, changes)
		if i.state == opened {
			page.Form("", i.href()+"/merge", "Merge")
		}
	}
	table := page.Table("Activity", "Author", "Date", "Comment")
	for _, n := range i.notes {
		table.Row(n.author.login(), n.created.UTC().Format(time.DateOnly), n.body)
	}
	page.Form("", i.href()+"/notes", "Comment", httpkit.TextArea("body", "Write a comment", ""))
	switch i.state {
	case opened:
		page.Form("", i.href(), "Close "+i.kind.noun(), httpkit.Hidden("state_event", "close"))
	case closed:
		page.Form("", i.href(), "Reopen "+i.kind.noun(), httpkit.Hidden("state_event", "reopen"))
	}
	page.Form("Edit", i.href(), "Save changes", i.fields()...)
	page.Form("", i.href()+"/delete", "Delete "+i.kind.noun())
	return page, nil
}

func (c *call) milestonesPage() (any, error) {
	page := c.newPage("Milestones")
	table := page.Table("", "Title", "State", "Due", "Description")
	for _, m := range c.project.milestones {
		table.Row(m.title, m.state, m.dueDate, m.description)
	}
	page.Form("New milestone", c.project.href()+"/-/milestones", "Create milestone",
		httpkit.Input("title", "Title", ""),
		httpkit.Input("due_date", "Due date (YYYY-MM-DD)", ""),
		httpkit.TextArea("description", "Description", ""))
	return page, nil
}
