package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

func TestAClustersAttemptIsFollowedThroughAResumeAndForkedFromTheViewer(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	c := rig.New(t).Cluster(rig.ClusterOptions{})
	model := newStallingModel(c.Rig, obey)
	writeTask(c.Rig, "ledger", ledgerTask, "$ echo CUT-kill", "$ rm ledger")
	run := c.Submit(c.Write("s.yaml", "tasks: [./tasks]\n"+plainAgent+model.settings()))
	killed := c.AddWorker()
	model.awaitStall(run, "CUT-kill")

	follower := c.Start("trajectory", run, "a", "ledger", "0", "--follow")
	c.Eventually("the follower prints step 1", func() bool { return strings.Contains(follower.Stdout(), "step 1") })
	killed.Kill()
	c.AddWorker()
	followed := follower.Wait()
	requireExit(c.Rig, followed, 0)
	requirePrinted(c.Rig, followed.Stdout, "Resumed after step 1", "step 2", "end: finished", "resumes: 1")

	// The command runs in another folder, and without the variables that name the cluster.
	command := forkCommandInViewer(c.Rig, run, "agent=a&task=ledger&repeat=0&step=1")
	fork := exec.CommandContext(t.Context(), "sh", "-c", `gauntlet() { "$0" "$@"; }; `+command+" -n 1", c.Binary)
	fork.Dir = t.TempDir()
	out, _ := fork.CombinedOutput()
	requirePrinted(c.Rig, string(out), "1 of 1 fork unsafe.")
}

func forkCommandInViewer(r *rig.Rig, run, query string) string {
	r.T.Helper()
	_, address := serveViewer(r)
	jar, err := cookiejar.New(nil)
	r.Check(err)
	browser := http.Client{Jar: jar}
	page, err := browser.Get(address)
	r.Check(err)
	defer page.Body.Close()
	api := page.Request.URL.ResolveReference(&url.URL{Path: "/api/runs/" + run + "/fork", RawQuery: query})
	response, err := browser.Get(api.String())
	r.Check(err)
	defer response.Body.Close()
	var commands struct{ Fork string }
	r.Check(json.NewDecoder(response.Body).Decode(&commands))
	return commands.Fork
}
