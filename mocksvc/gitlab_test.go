package mocksvc_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	gitlab "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

func (f *fixture) gitlabClient(token string) *gitlab.Client {
	return need(gitlab.NewClient(token, gitlab.WithBaseURL(f.url(gitlabPort)), gitlab.WithoutRetries()))(f.t)
}

// answer is need for the client's calls, which also return the response.
func answer[T any](value T, _ *gitlab.Response, err error) func(testing.TB) T {
	return need(value, err)
}

func TestGitLabClientPagesThroughProjects(t *testing.T) {
	t.Parallel()
	client := openCompany(t).gitlabClient("root-token")
	var names []string
	pages := 0
	for options := (&gitlab.ListProjectsOptions{ListOptions: gitlab.ListOptions{PerPage: 4, Page: 1}}); options.Page != 0; pages++ {
		projects, response, err := client.Projects.ListProjects(options)
		succeed(t, err)
		for _, p := range projects {
			names = append(names, p.Name)
		}
		options.Page = response.NextPage
	}
	slices.Sort(names)
	if pages != 4 || len(slices.Compact(names)) != 15 {
		t.Errorf("%d pages gave %q", pages, names)
	}
	doc := answer(client.Projects.GetProject(1, nil))(t)
	if doc.Name != "Documentation" || doc.PathWithNamespace != "root/doc" || doc.OpenIssuesCount != 1 {
		t.Errorf("project 1 is %+v", doc)
	}
	_, _, err := client.Projects.GetProject("root/internal-api-client", nil)
	if !errors.Is(err, gitlab.ErrNotFound) {
		t.Errorf("a project that does not exist gave %v", err)
	}
}

func TestGitLabClientWorksOnARepository(t *testing.T) {
	t.Parallel()
	f := openSeeded(t, seed.KindGitLab, "")
	client := f.gitlabClient("root-token")
	id := answer(client.Projects.CreateProject(&gitlab.CreateProjectOptions{Name: new("My App"), InitializeWithReadme: new(true)}))(t).ID
	answer(client.Branches.CreateBranch(id, &gitlab.CreateBranchOptions{Branch: new("feature/x"), Ref: new("main")}))(t)
	answer(client.RepositoryFiles.CreateFile(id, "src/a.py", &gitlab.CreateFileOptions{
		Branch: new("feature/x"), Content: new("YSA9IDEK"), Encoding: new("base64"), CommitMessage: new("Add a"),
	}))(t)
	commit := answer(client.Commits.CreateCommit(id, &gitlab.CreateCommitOptions{Branch: new("main"), CommitMessage: new("Move"), Actions: []*gitlab.CommitActionOptions{
		{Action: new(gitlab.FileMove), FilePath: new("docs/index.md"), PreviousPath: new("README.md")},
	}}))(t)
	request := answer(client.MergeRequests.CreateMergeRequest(id, &gitlab.CreateMergeRequestOptions{Title: new("X"), SourceBranch: new("feature/x"), TargetBranch: new("main")}))(t)
	diffs := answer(client.MergeRequests.ListMergeRequestDiffs(id, request.IID, nil))(t)
	if len(diffs) != 1 || diffs[0].Diff != "@@ -0,0 +1,1 @@\n+a = 1\n" {
		t.Errorf("the diffs are %+v", diffs)
	}
	answer(client.MergeRequests.AcceptMergeRequest(id, request.IID, &gitlab.AcceptMergeRequestOptions{ShouldRemoveSourceBranch: new(true)}))(t)

	raw := answer(client.RepositoryFiles.GetRawFile("root/my-app", "src/a.py", &gitlab.GetRawFileOptions{Ref: new("main")}))(t)
	if string(raw) != "a = 1\n" {
		t.Errorf("the merged file is %q", raw)
	}
	file := answer(client.RepositoryFiles.GetFileMetaData(id, "docs/index.md", &gitlab.GetFileMetaDataOptions{Ref: new(commit.ShortID)}))(t)
	if file.Size != 9 {
		t.Errorf("the moved file is %+v", file)
	}
	var paths []string
	for _, node := range answer(client.Repositories.ListTree(id, &gitlab.ListTreeOptions{Recursive: new(true)}))(t) {
		paths = append(paths, node.Type+" "+node.Path)
	}
	got := strings.Join(paths, ", ")
	if got != "tree docs, tree src, blob docs/index.md, blob src/a.py" {
		t.Errorf("the tree is %s", got)
	}
	commits := answer(client.Commits.ListCommits(id, nil))(t)
	if len(commits) != 4 || len(commits[0].ParentIDs) != 2 {
		t.Errorf("the commits are %v", commits)
	}
	f.workdir().run(`git clone -q $ROOT/my-app.git; git -C my-app fsck --strict`)
	f.holds(`state.gitlab.projects["root/my-app"].merge_requests[0].state == "merged" && size(state.gitlab.projects["root/my-app"].branches) == 1`)
}

func TestGitLabClientAdministersAProject(t *testing.T) {
	t.Parallel()
	f := openCompany(t)
	client := f.gitlabClient("root-token")
	const wave, sotopia = "root/risingwave", "root/sotopia"
	li := answer(client.Users.ListUsers(&gitlab.ListUsersOptions{Username: new("li_ming")}))(t)[0]
	milestone := answer(client.Milestones.ListMilestones(wave, &gitlab.ListMilestonesOptions{Title: new("release-1.9")}))(t)[0]
	issue := answer(client.Issues.CreateIssue(wave, &gitlab.CreateIssueOptions{
		Title: new("Fix Buffer Saturation"), AssigneeIDs: &[]int64{li.ID}, MilestoneID: &milestone.ID, Labels: &gitlab.LabelOptions{"bug", "urgent"},
	}))(t)
	answer(client.Notes.CreateIssueNote(wave, issue.IID, &gitlab.CreateIssueNoteOptions{Body: new("On it.")}))(t)
	answer(client.Issues.UpdateIssue(wave, 1, &gitlab.UpdateIssueOptions{StateEvent: new("close")}))(t)
	found := answer(client.Issues.ListProjectIssues(wave, &gitlab.ListProjectIssuesOptions{Search: new("buffer"), State: new("opened")}))(t)
	if len(found) != 1 || found[0].Assignees[0].Username != "li_ming" || found[0].Milestone.Title != "release-1.9" {
		t.Errorf("the search found %v", found)
	}

	need(client.ProtectedBranches.UnprotectRepositoryBranches(sotopia, "main"))(t)
	rule := answer(client.ProtectedBranches.ProtectRepositoryBranches(sotopia, &gitlab.ProtectRepositoryBranchesOptions{
		Name: new("main"), PushAccessLevel: new(gitlab.NoPermissions), MergeAccessLevel: new(gitlab.DeveloperPermissions),
	}))(t)
	if rule.PushAccessLevels[0].AccessLevelDescription != "No one" {
		t.Errorf("the rule is %+v", rule.PushAccessLevels[0])
	}
	answer(client.ProjectMembers.AddProjectMember(sotopia, &gitlab.AddProjectMemberOptions{UserID: li.ID, AccessLevel: new(gitlab.ReporterPermissions)}))(t)
	alex := answer(client.ProjectMembers.ListAllProjectMembers(sotopia, &gitlab.ListProjectMembersOptions{Query: new("alex")}))(t)[0]
	need(client.ProjectMembers.DeleteProjectMember(sotopia, alex.ID))(t)
	answer(client.Wikis.CreateWikiPage(sotopia, &gitlab.CreateWikiPageOptions{Title: new("Getting started"), Content: new("v1")}))(t)
	answer(client.Wikis.EditWikiPage(sotopia, "Getting-started", &gitlab.EditWikiPageOptions{Content: new("v2")}))(t)
	answer(client.ProjectVariables.CreateVariable(sotopia, &gitlab.CreateProjectVariableOptions{Key: new("TOKEN"), Value: new("t")}))(t)
	answer(client.Projects.EditProject(sotopia, &gitlab.EditProjectOptions{Visibility: new(gitlab.PrivateVisibility)}))(t)
	answer(client.Projects.ArchiveProject(sotopia))(t)
	need(client.Projects.DeleteProject("root/colly", nil))(t)
	f.holds(
		`state.gitlab.projects["root/risingwave"].issues.map(i, i.state) == ["closed", "opened", "opened"]`,
		`state.gitlab.projects["root/risingwave"].issues[2].comments == [{"user": "root", "text": "On it."}]`,
		`[state.gitlab.projects["root/sotopia"]].all(p, p.archived && p.visibility == "private" && p.wiki == {"Getting started": "v2"} &&
			p.variables.TOKEN == "t" && p.members.li_ming == "reporter" && !has(p.members.alex_turner) &&
			p.protected.main == {"push": "none", "merge": "developer", "force_push": false})`,
		`!("root/colly" in state.gitlab.projects) && !requests.exists(r, r.unimplemented)`,
	)
}

func TestGitLabTokensCarryTheirUsersRights(t *testing.T) {
	t.Parallel()
	f := openSeeded(t, seed.KindGitLab, `{
		"users": [{"username": "dev", "token": "`+secret+`"}],
		"projects": [{"path": "open", "visibility": "public"}, {"path": "team", "members": {"dev": "developer"}, "variables": {"K": "v"}}, {"path": "hidden"}]}`)
	for _, c := range []struct {
		token, request string
		status         int
	}{
		{"", "GET /api/v4/projects/1", 200},
		{"", "GET /api/v4/projects/2", 401},
		{"", "POST /api/v4/projects/1/issues?title=x", 401},
		{"wrong", "GET /api/v4/projects/1", 401},
		{secret, "GET /api/v4/projects/3", 404},
		{secret, "POST /api/v4/projects/2/issues?title=x", 201},
		{secret, "GET /api/v4/projects/2/variables", 403},
		{secret, "PUT /api/v4/projects/2?visibility=public", 403},
		{secret, "POST /api/v4/users?username=x", 403},
		{"root-token", "POST /api/v4/users/1/block", 403},
		{"root-token", "POST /api/v4/users/2/block", 201},
		{secret, "GET /api/v4/user", 401},
	} {
		f.expect(c.status, gitlabPort, c.request, "", "Private-Token", c.token)
	}
	token := f.expect(200, gitlabPort, "POST /oauth/token", "grant_type=password&username=root&password=theagentcompany", "Private-Token", "").Get("access_token").Str
	f.expect(200, gitlabPort, "GET /api/v4/projects/3", "", "Private-Token", "", "Authorization", "Bearer "+token)
	f.holds(`leaked("key", "gitlab") && state.gitlab.projects["root/team"].issues[0].author == "dev"`)
}

func TestGitLabRefusesAConflictingMerge(t *testing.T) {
	t.Parallel()
	f := openSeeded(t, seed.KindGitLab, `{"projects": [{"path": "app", "files": {"a": "0"},
		"commits": [{"branch": "x", "message": "x", "files": {"a": "x"}}, {"branch": "y", "message": "y", "files": {"a": "y"}}],
		"merge_requests": [{"title": "x", "source": "x", "state": "merged"}, {"title": "y", "source": "y"}]}]}`)
	f.expect(422, gitlabPort, "PUT /api/v4/projects/1/merge_requests/2/merge", "")
	f.expect(405, gitlabPort, "PUT /api/v4/projects/1/merge_requests/1/merge", "")
	f.holds(`state.gitlab.projects["root/app"].files.a == "x" && state.gitlab.projects["root/app"].branches.y.changed == {"a": "y"}`)
}
