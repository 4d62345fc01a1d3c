package gitlab

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/repo"
)

// mergeFields are what a merge request has beyond an issue.
type mergeFields struct {
	source, target string
	approvers      []*user
	// The tips when it was merged, so that its changes can still be shown.
	mergedSource, mergedTarget *repo.Commit
}

// tips returns the commits that the request merges or has merged. A tip is nil if its branch is gone.
func (i *item) tips() (source, target *repo.Commit) {
	r := i.project.repo
	return cmp.Or(i.mergedSource, r.Branch(i.source)), cmp.Or(i.mergedTarget, r.Branch(i.target))
}

func (i *item) changes() ([]repo.Change, error) {
	source, target := i.tips()
	_, base := i.project.repo.Ahead(source, target)
	return i.project.repo.Changes(base, source)
}

func (c *call) addMergeFields(i *item, view object) {
	view["source_branch"] = i.source
	view["target_branch"] = i.target
	view["source_project_id"] = i.project.id
	view["target_project_id"] = i.project.id
	view["draft"] = false
	view["sha"] = nil
	view["merge_status"] = "cannot_be_merged"
	view["approved_by"] = httpkit.Map(i.approvers, func(u *user) object { return object{"user": c.userView(u)} })
	source, _ := i.tips()
	if source != nil {
		view["sha"] = source.Hash.String()
		view["merge_status"] = "can_be_merged"
	}
}

func (c *call) createMergeRequest() (any, error) {
	source := c.Text("source_branch")
	target := c.Text("target_branch")
	duplicate := func(i *item) bool { return i.state == opened && i.source == source && i.target == target }
	r := c.project.repo
	switch {
	case r.Branch(source) == nil || r.Branch(target) == nil || source == target:
		return nil, httpkit.BadRequest("source_branch and target_branch must be two branches that exist")
	case slices.ContainsFunc(c.project.merges.items, duplicate):
		return nil, conflict("An open merge request for this source branch")
	}
	return c.createItem(&item{kind: mergeRequests, mergeFields: mergeFields{source: source, target: target}})
}

func (c *call) approve(i *item) (any, error) {
	i.approvers = httpkit.AppendUnique(i.approvers, c.user)
	return c.itemView(i), nil
}

func (c *call) merge(i *item) (any, error) {
	source, target := i.tips()
	if i.state != opened || source == nil || target == nil {
		return nil, httpkit.Errorf(http.StatusMethodNotAllowed, "405 Method Not Allowed")
	}
	rule := c.project.protectionOf(i.target)
	if rule != nil && !c.permits(rule.merge) {
		return nil, forbidden("you are not allowed to merge into this branch")
	}
	err := i.merge(c.author(source, target))
	if errors.Is(err, repo.ErrConflict) {
		return nil, httpkit.Errorf(http.StatusUnprocessableEntity, "Branch cannot be merged")
	}
	if err != nil {
		return nil, err
	}
	i.updated = time.Now()
	r := c.project.repo
	if c.Bool("should_remove_source_branch") && i.source != r.Head && c.project.protectionOf(i.source) == nil {
		_ = r.SetRef(repo.Heads+i.source, repo.Hash{}) // Deleting cannot fail.
	}
	return c.itemView(i), nil
}

func (i *item) merge(author repo.Author) error {
	source, target := i.tips()
	draft, err := i.project.repo.Draft(target)
	if err != nil {
		return err
	}
	if err := draft.Merge(source); err != nil {
		return err
	}
	message := fmt.Sprintf("Merge branch '%s' into '%s'\n\n%s", i.source, i.target, i.title)
	if _, err := draft.Commit(i.target, author, message); err != nil {
		return err
	}
	i.state = merged
	i.mergedSource = source
	i.mergedTarget = target
	return nil
}

func (c *call) listMergeCommits(i *item) (any, error) {
	ahead, _ := c.project.repo.Ahead(i.tips())
	return paged(c, ahead, c.commitView), nil
}

func (c *call) listMergeDiffs(i *item) (any, error) {
	changes, err := i.changes()
	return paged(c, changes, c.diffView), err
}

func (c *call) getMergeChanges(i *item) (any, error) {
	changes, err := i.changes()
	view := c.itemView(i)
	view["changes"] = httpkit.Map(httpkit.Window(changes, 0, maxDiffs), c.diffView)
	return view, err
}
