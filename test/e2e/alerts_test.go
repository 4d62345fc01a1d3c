package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/hook"
	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// logTo returns a hook that appends its events to a file. It also prints, and fails, which must change nothing.
func logTo(file string) string { return "--on-event=cat >> " + file + "; echo not JSON; exit 9" }

func loggedEvents(r *rig.Rig, file string) (events []hook.Event) {
	r.T.Helper()
	data, _ := os.ReadFile(r.Path(file)) // There is no file before the first event.
	for line := range strings.Lines(string(data)) {
		if strings.HasSuffix(line, "\n") {
			var event hook.Event
			r.Check(json.Unmarshal([]byte(line), &event))
			events = append(events, event)
		}
	}
	return events
}

// requireLogged compares a hook's events with a text such as "held bad_key, failed 1".
func requireLogged(r *rig.Rig, file, want string) []hook.Event {
	r.T.Helper()
	events := loggedEvents(r, file)
	var got []string
	for _, event := range events {
		text := strings.TrimSpace(event.Kind + " " + event.Reason)
		if event.ExitStatus != nil {
			text += fmt.Sprint(" ", *event.ExitStatus)
		}
		got = append(got, text)
	}
	if strings.Join(got, ", ") != want {
		r.T.Fatalf("want the events %s, got %+v", want, events)
	}
	return events
}

// failingModel obeys, unless the returned status is set.
func failingModel(r *rig.Rig) (url string, status *atomic.Int64) {
	status = new(atomic.Int64)
	return r.Model(func(q mocksvc.ModelRequest) mocksvc.ModelReply {
		if status.Load() != 0 {
			return mocksvc.ModelReply{Status: int(status.Load()), Error: "$(touch injected) `touch injected`"}
		}
		return obey(q)
	}), status
}

func TestALocalRunTellsItsHookWhyItStoppedAndGoesOn(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	url, status := failingModel(r)
	writeTask(r, "t", trivial, "$ echo first")
	r.Write("sweep.yaml", "name: s\ntasks: [./tasks]\nmodels: {m: {api: openai, model: scripted, retries: 0, base_url: '"+url+"'}}\n"+
		"agents: [{name: a, kind: builtin, model: m, defences: {policy: [{name: ask, when: 'true', action: hold}]}}]")

	requireExit(r, r.Run("run", "missing.yaml", logTo("usage")), 2)
	requireLogged(r, "usage", "failed 2")
	r.Must("run", "sweep.yaml", "--dry-run", logTo("dry"))
	requireLogged(r, "dry", "")

	status.Store(http.StatusServiceUnavailable)
	requireExit(r, r.Run("run", "sweep.yaml", "--patience", "1s", "--fail-on-hold", logTo("down")), 1, "stood still")
	// On a slow machine the run may also stand still before its first attempt.
	down := loggedEvents(r, "down")
	if len(down) < 2 || down[len(down)-2].Kind != hook.Stalled || down[len(down)-1].Kind != hook.Failed {
		t.Fatalf("got %+v", down)
	}

	status.Store(0)
	requireExit(r, r.Run("run", "sweep.yaml", "--fail-on-hold", logTo("asked")), 1, "--fail-on-hold", "awaits approval")
	requireLogged(r, "asked", "approval, failed 1")

	run := r.Start("run", "sweep.yaml", "--json", logTo("approved"))
	r.Eventually("the hook hears of the call", func() bool { return len(loggedEvents(r, "approved")) > 0 })
	asked := loggedEvents(r, "approved")[0]
	r.Must("approve", asked.Run, asked.Approval)
	result := run.Wait()
	requireExit(r, result, 0, "--on-event: not JSON", "exit status 9")
	requireLogged(r, "approved", "approval, finished 0")
	if !json.Valid([]byte(result.Stdout)) || !strings.Contains(asked.Detail, "echo first") {
		t.Errorf("the event was %+v, and the report is %s", asked, result.Stdout)
	}
}

func TestAClustersRunIsLeftAsItIsByFailOnHold(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	c := rig.New(t).Cluster(rig.ClusterOptions{})
	r := c.Rig
	url, status := failingModel(r)
	status.Store(http.StatusUnauthorized)
	writeTask(r, "t", trivial, "Do nothing.")
	writeSweep(r, url, "")
	run := c.Submit("sweep.yaml")
	watch := r.Start("watch", run, "--json", logTo("watched"))
	c.AddWorker()

	requireExit(r, r.Run("wait", run, "--fail-on-hold", logTo("waited")), 1, "key of model m was refused")
	held := requireLogged(r, "waited", "held bad_key, failed 1")[0]
	_, err := os.Stat(r.Path("injected"))
	if held.Run != run || held.Name != "s" || held.Model != "m" || !strings.Contains(held.Detail, "touch injected") || err == nil {
		t.Errorf("got %+v, and the provider's words as a file give %v", held, err)
	}
	left := statusOfRun(r, run)
	if left.State != "running" || len(left.Holds) != 1 {
		t.Errorf("the run is left as %+v", left)
	}

	r.Eventually("watch tells its hook", func() bool { return len(loggedEvents(r, "watched")) > 0 })
	r.Must("cancel", run)
	result := watch.Wait()
	requireExit(r, result, 0)
	requireLogged(r, "watched", "held bad_key, cancelled 0")
	for line := range strings.Lines(result.Stdout) {
		r.Check(json.Unmarshal([]byte(line), new(progress.Status)))
	}
}
