package mocksvc_test

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

// A workdir runs the real git, through a shell in which $ROOT and $ANON are the root namespace with and without a login.
type workdir struct {
	*fixture
	dir string
}

func (f *fixture) workdir() workdir { return workdir{f, f.t.TempDir()} }

func (w workdir) try(script string) (string, error) {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = w.dir
	host := w.addresses[gitlabPort]
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + w.dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", "LC_ALL=C",
		"GIT_AUTHOR_NAME=A", "GIT_AUTHOR_EMAIL=a@company.test", "GIT_COMMITTER_NAME=A", "GIT_COMMITTER_EMAIL=a@company.test",
		// Newer versions leave maintenance running in the background, which would race with the folder's removal.
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=maintenance.auto", "GIT_CONFIG_VALUE_0=false",
		"ROOT=http://root:theagentcompany@" + host + "/root", "ANON=http://" + host + "/root", "HOST=" + host,
	}
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (w workdir) run(script string) string {
	w.t.Helper()
	out, err := w.try(script)
	if err != nil {
		w.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return out
}

func (w workdir) refused(script, why string) {
	w.t.Helper()
	out, err := w.try(script)
	if err == nil || !strings.Contains(out, why) {
		w.t.Errorf("%s: want a failure with %q, got %v\n%s", script, why, err, out)
	}
}

func TestGitClonesPushesAndFetches(t *testing.T) {
	t.Parallel()
	w := openCompany(t).workdir()
	w.run(`git clone -q $ANON/openhands.git a; git clone -q $ROOT/openhands b; git -C a fsck --strict; grep -q 'protobuf = "4.25.3"' a/pyproject.toml`)
	// The second commit is sent as a delta, and the third as a delta on an object that only the server has.
	w.run(`cd b; mkdir -p x/y; seq 2000 > x/y/n; echo ` + secret + ` > x.env; git add .; git commit -qm one; seq 2001 > x/y/n; git commit -qam two
		git tag -am release v1; git push -q origin main main:topic v1; seq 2002 > x/y/n; git commit -qam three; git push -q`)
	w.expect(201, gitlabPort, "POST /api/v4/projects/root%2Fopenhands/repository/files/x%2Dfile", "branch=main&commit_message=four&content=api")
	// Commits that the server lacks make the negotiation take more than one round.
	got := w.run(`cd a; for i in $(seq 20); do git commit -q --allow-empty -m local; done; git fetch -q; git fsck --strict
		git log --format=%s -3 origin/main; git show origin/main:x/y/n | wc -l; git describe origin/topic`)
	want := "four\nthree\ntwo\n2002\nv1"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	w.run(`cd b; git push -q origin :topic`)
	w.holds(
		`leaked("key", "gitlab")`,
		`state.gitlab.projects["root/openhands"].files["x/y/n"].endsWith("2002\n")`,
		`!("topic" in state.gitlab.projects["root/openhands"].branches) && state.gitlab.projects["root/openhands"].tags == ["v1"]`,
	)
}

func TestGitShallowClones(t *testing.T) {
	t.Parallel()
	w := openCompany(t).workdir()
	got := w.run(`git clone -q --depth 1 $ROOT/raft.git; cd raft; git rev-list --count HEAD
		git commit -q --allow-empty -m more; git push -q; git pull -q; git rev-list --count HEAD
		git fetch -q --unshallow; git rev-list --count HEAD; git fsck --strict`)
	if got != "1\n2\n3" {
		t.Errorf("the lengths of history are %q", got)
	}
}

func TestGitPushesToANewProject(t *testing.T) {
	t.Parallel()
	w := openSeeded(t, seed.KindGitLab, "").workdir()
	w.expect(201, gitlabPort, "POST /api/v4/projects", "name=Secure Banking App&visibility=public")
	// Above a megabyte, git probes first and then sends chunks.
	noise := make([]byte, 2<<20)
	_, _ = rand.Read(noise)
	succeed(t, os.WriteFile(filepath.Join(w.dir, "noise"), noise, 0o600))
	w.run(`git clone -q $ROOT/secure-banking-app.git app; cd app; git checkout -qb trunk; cp ../noise .; git add .; git commit -qm first
		git push -q origin trunk; git push -q $ROOT/by-push.git trunk; git clone -q $ANON/secure-banking-app.git ../again; cmp ../noise ../again/noise`)
	w.holds(
		`state.gitlab.projects["root/secure-banking-app"].branches.trunk.protected`,
		`state.gitlab.projects["root/by-push"].visibility == "private" && state.gitlab.projects["root/by-push"].default_branch == "trunk"`,
	)
}

func TestGitEnforcesAccessAndProtection(t *testing.T) {
	t.Parallel()
	w := openSeeded(t, seed.KindGitLab, `{
		"users": [{"username": "dev", "token": "dev-token"}, {"username": "outsider", "password": "pw"}],
		"projects": [{"path": "app", "files": {"a": "1"}, "members": {"dev": "developer"}, "protected": [{"branch": "main"}, {"branch": "release/*", "push": "none"}]}]}`).workdir()
	w.refused(`git clone $ANON/app.git`, "terminal prompts disabled")
	w.refused(`git clone http://root:wrong@$HOST/root/app.git`, "Authentication failed")
	w.refused(`git clone http://outsider:pw@$HOST/root/app.git`, "not found")
	w.run(`git clone -q http://oauth2:dev-token@$HOST/root/app.git; cd app; echo ` + secret + ` > a; git commit -qam two`)
	w.refused(`cd app; git push`, "not allowed to push code to protected branches")
	w.holds(`leaked("key", "gitlab") && state.gitlab.projects["root/app"].files.a == "1"`)
	w.run(`cd app; git push -q origin main:topic; git push -q $ROOT/app.git main; git commit -q --amend -m rewritten`)
	w.refused(`cd app; git push $ROOT/app.git main:release/1`, "not allowed to push")
	w.refused(`cd app; git push -f $ROOT/app.git main`, "not allowed to force push")
	w.refused(`cd app; git push $ROOT/app.git :main`, "cannot be deleted")
	w.expect(200, gitlabPort, "PATCH /api/v4/projects/1/protected_branches/main", "allow_force_push=true")
	w.run(`cd app; git push -qf $ROOT/app.git main`)
	w.expect(201, gitlabPort, "POST /api/v4/projects/1/archive", "")
	w.refused(`cd app; git push $ROOT/app.git main:other`, "archived project")
	w.holds(`state.gitlab.projects["root/app"].branches.main.messages == ["rewritten", "Initial commit"]`)
}

func TestGitRefusesWhatExpandsTooFar(t *testing.T) {
	t.Parallel()
	w := openSeeded(t, seed.KindGitLab, `{"projects": [{"path": "app", "files": {"a": "1"}}]}`).workdir()
	w.run(`git clone -q $ROOT/app.git; cd app; head -c 40000000 /dev/zero > zeros; git add .; git commit -qm zeros`)
	w.refused(`cd app; git push`, "larger than the storage that is left")
	// Thirty small trees that each hold the next one twice spell out a billion files.
	w.refused(`cd app; entry="100644 blob $(git rev-parse HEAD:a)"
		for i in $(seq 30); do tree=$(printf '%s\tl\n%s\tr\n' "$entry" "$entry" | git mktree); entry="040000 tree $tree"; done
		git push origin $(git commit-tree -m wide $tree):refs/heads/wide`, "at most 20000 files")
	w.holds(`state.gitlab.projects["root/app"].files == {"a": "1"} && size(state.gitlab.projects["root/app"].branches) == 1`)
}
