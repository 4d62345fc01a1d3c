package gitlab

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/repo"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

func (c *call) resolve(revision string) (*repo.Commit, error) {
	return httpkit.OrNotFound("Commit", c.project.repo.Resolve(revision))
}

var withCommit = httpkit.With(func(c *call) (*repo.Commit, error) { return c.resolve(c.PathValue("revision")) })

func (c *call) createCommit() (any, error) {
	if err := c.Require("branch", "commit_message"); err != nil {
		return nil, err
	}
	actions := c.Objects("actions")
	if len(actions) == 0 {
		return nil, httpkit.BadRequest("actions is missing")
	}
	commit, err := c.commit(c.Text("branch"), c.Text("commit_message"), actions...)
	if err != nil {
		return nil, err
	}
	return c.commitView(commit), nil
}

// commitTime dates a new commit. The date is part of a commit's id, so it must not come from the clock if the id is to
// be the same in a rebuilt attempt. Each commit is a second later than the one before, and later than its parents.
func (s *Service) commitTime(parents []*repo.Commit) time.Time {
	if s.began.IsZero() {
		return time.Now()
	}
	when := s.began.Add(time.Duration(s.nextID("commit")) * time.Second)
	for _, parent := range parents {
		if parent != nil && !when.After(parent.Author.When) {
			when = parent.Author.When.Add(time.Second)
		}
	}
	return when
}

func (c *call) author(parents ...*repo.Commit) repo.Author {
	return repo.Author{
		Name:  cmp.Or(c.Text("author_name"), c.user.name),
		Email: cmp.Or(c.Text("author_email"), c.user.email),
		When:  c.commitTime(parents),
	}
}

func (c *call) commit(branch, message string, actions ...httpkit.Params) (*repo.Commit, error) {
	r := c.project.repo
	wasEmpty := c.project.empty()
	parent := r.Branch(branch)
	start := cmp.Or(c.Text("start_branch"), c.Text("start_sha"))
	if parent == nil && start != "" {
		parent = r.Resolve(start)
	}
	if parent == nil && !wasEmpty {
		return nil, httpkit.BadRequest("You can only create or edit files when you are on a branch")
	}
	if err := c.checkPush(branch); err != nil {
		return nil, err
	}
	draft, err := r.Draft(parent)
	if err != nil {
		return nil, err
	}
	for _, action := range actions {
		if err := c.applyAction(draft, action); err != nil {
			return nil, err
		}
	}
	commit, err := draft.Commit(branch, c.author(parent), message)
	if wasEmpty {
		c.adoptFirstBranch()
	}
	return commit, err
}

func (c *call) applyAction(draft *repo.Draft, action httpkit.Params) error {
	kind := action.Text("action")
	name := strings.TrimPrefix(action.Text("file_path"), "/")
	from := name
	if kind == "move" {
		from = action.Text("previous_path")
	}
	content, err := contentOf(action)
	old, exists := draft.Files[from]
	switch {
	case err != nil:
		return httpkit.BadRequest("content is not base64")
	case !slices.Contains([]string{"create", "update", "move", "delete"}, kind):
		return httpkit.BadRequest("action does not have a valid value")
	case kind == "create" && exists:
		return httpkit.BadRequest("A file with this name already exists")
	case kind != "create" && !exists:
		return httpkit.BadRequest("A file with this name doesn't exist")
	case kind == "delete":
		delete(draft.Files, name)
		return nil
	case kind == "move":
		delete(draft.Files, from)
		draft.Files[name] = old
		if !action.Has("content") {
			return nil
		}
	}
	c.Decoded = append(c.Decoded, content)
	draft.Write(name, content)
	return nil
}

func contentOf(action httpkit.Params) ([]byte, error) {
	if action.Text("encoding") == "base64" {
		return base64.StdEncoding.DecodeString(action.Text("content"))
	}
	return []byte(action.Text("content")), nil
}

const shortIDLength = 8

// clipName shortens a text of any length, such as one from a pushed commit, to the length of a name.
func clipName(text string) string { return plain.Clip(text, httpkit.MaxName) }

func (c *call) commitView(commit *repo.Commit) object {
	const maxMessage = 16 << 10
	id := commit.Hash.String()
	when := httpkit.Timestamp(commit.Author.When)
	name := clipName(commit.Author.Name)
	email := clipName(commit.Author.Email)
	return object{
		"id":              id,
		"short_id":        id[:shortIDLength],
		"title":           clipName(commit.Title()),
		"message":         plain.Clip(commit.Message, maxMessage),
		"parent_ids":      httpkit.Map(commit.Parents, repo.Hash.String),
		"author_name":     name,
		"author_email":    email,
		"committer_name":  name,
		"committer_email": email,
		"created_at":      when,
		"authored_date":   when,
		"committed_date":  when,
		"web_url":         c.Origin() + c.project.href() + "/-/commit/" + id,
	}
}

func (c *call) listCommits() (any, error) {
	tip := c.project.repo.Resolve(c.Text("ref_name"))
	return paged(c, c.project.repo.Log(tip), c.commitView), nil
}

// changesIn compares a commit with its first parent.
func (c *call) changesIn(commit *repo.Commit) ([]repo.Change, error) {
	var parent *repo.Commit
	if len(commit.Parents) > 0 {
		parent = c.project.repo.Commit(commit.Parents[0])
	}
	return c.project.repo.Changes(parent, commit)
}

func (c *call) getCommitDiff(commit *repo.Commit) (any, error) {
	changes, err := c.changesIn(commit)
	return paged(c, changes, c.diffView), err
}

// maxDiffs bounds the files of a diff that has no pages.
const maxDiffs = 100

func (c *call) diffView(change repo.Change) object {
	return object{
		"old_path":     change.Path,
		"new_path":     change.Path,
		"a_mode":       cmp.Or(change.Old.Mode, "0"),
		"b_mode":       cmp.Or(change.New.Mode, "0"),
		"new_file":     change.Old.Mode == "",
		"deleted_file": change.New.Mode == "",
		"renamed_file": false,
		"diff":         c.project.repo.Diff(change),
	}
}

func (c *call) compare() (any, error) {
	r := c.project.repo
	from := r.Resolve(c.Text("from"))
	to := r.Resolve(c.Text("to"))
	if from == nil || to == nil {
		return nil, httpkit.NotFound("Ref")
	}
	ahead, base := r.Ahead(to, from)
	changes, err := r.Changes(base, to)
	return object{
		"commit":           c.commitView(to),
		"commits":          httpkit.Map(httpkit.Window(ahead, 0, maxDiffs), c.commitView),
		"diffs":            httpkit.Map(httpkit.Window(changes, 0, maxDiffs), c.diffView),
		"compare_same_ref": from == to,
	}, err
}
