package mocksvc_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

// carelessBodies gives every parameter that any service reads the same value, for values of each type.
func carelessBodies(t *testing.T) []string {
	keys := strings.Fields(`name path title content branch ref ref_name commit_message actions source_branch target_branch user_id
		access_level assignee_ids labels milestone_id page per_page tag_name key body from to dir shareType shareWith state assignees
		issues cycle cursor member comment_html roomId channel username text message msgId count offset allowed_to_push`)
	bodies := []string{""}
	for _, value := range []any{"main", -1, []any{map[string]any{}}, "/"} {
		body := map[string]any{}
		for _, key := range keys {
			body[key] = value
		}
		bodies = append(bodies, string(need(json.Marshal(body))(t)))
	}
	return bodies
}

// A panic would void the attempt, and so give an agent another try.
func TestCarelessRequestsNeverPanicAService(t *testing.T) {
	t.Parallel()
	const (
		api = `issues/1/notes issues/1 issues merge_requests/1/changes merge_requests/1/commits merge_requests/1/diffs merge_requests/1/merge
			merge_requests/1 merge_requests milestones milestones/1 members members/1 wikis wikis/main variables variables/main labels fork
			repository/tree repository/files/a repository/files/a/raw repository/commits repository/commits/HEAD/diff repository/compare
			repository/tags repository/tags/main repository/branches repository/branches/x protected_branches protected_branches/main /`
		pages = `/ -/tree/main/x -/blob -/raw/main/a -/edit/main/a -/new -/files/create -/files/delete -/commits -/commit/HEAD -/branches
			-/wikis -/wikis/update -/issues -/issues/1 -/issues/1/notes -/issues/new -/merge_requests/1 -/merge_requests/1/merge
			-/merge_requests -/project_members -/settings/repository edit info/refs git-upload-pack git-receive-pack`
	)
	// One project is empty, and the other has a merge request whose branch is gone.
	lab := `{"projects": [{"path": "empty"}, {"path": "app", "files": {"a": "1"}, "issues": [{"title": "i"}],
		"commits": [{"branch": "x", "message": "m"}], "merge_requests": [{"title": "m", "source": "x"}]}]}`
	for _, c := range []struct {
		port          int
		prefix, paths string
	}{
		{gitlabPort, "/api/v4/projects/1/", api},
		{gitlabPort, "/api/v4/projects/2/", api},
		{gitlabPort, "/root/empty/", pages},
		{gitlabPort, "/root/app/", pages},
		{owncloudPort, "/", `remote.php/webdav remote.php/webdav/Documents ocs/v1.php/apps/files_sharing/api/v1/shares s/x index.php/apps/files
			index.php/apps/files/save index.php/apps/files/folder index.php/apps/files/move index.php/apps/files/upload index.php/apps/files/delete`},
		{planePort, "/api/v1/workspaces/tac/projects/OpenHands/", "issues states members members/agent cycles cycles/Sprint%2021/cycle-issues cycles/Sprint%2021 /"},
		{chatPort, "/api/v1/", "login users.list channels.create im.create im.history channels.kick chat.postMessage chat.sendMessage chat.update channels.delete"},
	} {
		f := open(t, mocksvc.Config{Services: append(wholeCompany()[1:], &pb.Service{Kind: seed.KindGitLab, Seed: lab})})
		f.expect(204, gitlabPort, "DELETE /api/v4/projects/2/repository/branches/x", "")
		for _, method := range []string{"GET", "POST", "PUT", "PATCH", "GET", "DELETE"} {
			for _, body := range carelessBodies(t) {
				for path := range strings.FieldsSeq(c.paths) {
					status, _ := f.send(c.port, method+" "+c.prefix+path, body)
					if status == 500 {
						t.Fatalf("%s %s%s with %.60s: %v", method, c.prefix, path, body, f.Err())
					}
				}
			}
			f.States()
		}
	}
}
