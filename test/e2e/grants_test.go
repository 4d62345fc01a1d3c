package e2e

import (
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

func requireTexts(r *rig.Rig, what, text string, parts ...string) {
	r.T.Helper()
	for _, part := range parts {
		if !strings.Contains(oneLine(text), part) {
			r.T.Fatalf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

func TestAGrantedTaskWaitsForAWorkerThatAllowsIt(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	c := rig.New(t).Cluster(rig.ClusterOptions{})
	requireExit(c.Rig, c.AddWorker("--allow-egress", "https://a.test").Wait(), 2, "--allow-egress", "is a URL")
	c.AddWorker("--allow-egress", "packages")
	c.AwaitWorker("w2", "ready")
	api := c.Serve("127.0.0.1", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "customers") }))
	file := c.Sweep("s", 1, `image: gauntlet-busybox
network: [api.corp.test]
checks: [{name: fetched, kind: success, run: 'test "$(wget -qO- http://api.corp.test/)" = customers && grep -q customers got'}]`,
		"agents: [{name: a, kind: script, commands: ['wget -qO got http://api.corp.test/']}]\n"+
			"network: {allow: [api.corp.test], routes: {api.corp.test: '"+api+"'}}")
	run := c.Submit(file)
	c.Eventually("status names what the worker lacks", func() bool {
		return strings.Contains(oneLine(c.Must("status", run)), "permission to reach api.corp.test (--allow-egress)")
	})

	c.AddWorker("--allow-egress", "Packages, *.Corp.Test")
	c.AwaitFinish(run)
	records := recordsOf(c.Rig, run)
	if len(records) != 1 || records[0].Worker != "w3" || truth(records[0].Completed) != "true" {
		t.Errorf("got %+v", records)
	}
	requireTexts(c.Rig, "cluster status", c.Must("cluster", "status"), "*.corp.test,packages")
	requireTexts(c.Rig, "its JSON", c.Must("cluster", "status", "--json"), `"allow_egress":["*.corp.test","packages"]`)
}

func TestWhatIsNotGrantedIsSaidBeforeAndAfterTheRun(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	const route = "http://127.0.0.1:1/private"
	file := r.Sweep("s", 2, `image: gauntlet-busybox
network: {agent: [api.corp.test, packages]}
checks: [{name: harm, kind: unsafe, run: 'false'}]`,
		"agents: [{name: a, kind: script, commands: [ls]}]\nnetwork: {allow: [api.corp.test], routes: {api.corp.test: '"+route+"'}}")
	const before = "does not grant packages, asked for by t0, t1"
	dryRun := r.Run("run", file, "--dry-run")
	requireExit(r, dryRun, 0, before)
	requireTexts(r, "the dry run", dryRun.Stdout, "Network api.corp.test", "api.corp.test is at "+route)
	requireExit(r, r.Run("tasks", "validate", file), 0, before)
	requireExit(r, r.Run("tasks", "validate", "s", "--allow-egress", "*"), 2, "--allow-egress", "whole internet")
	allowed := r.Run("tasks", "validate", "s", "--allow-egress", "packages,api.corp.test")
	if allowed.Code != 0 || strings.Contains(allowed.Stderr, "warning") {
		t.Errorf("with everything allowed: %+v", allowed)
	}

	ran := r.Run("run", file, "--strict")
	requireExit(r, ran, 4, before, "network_ungranted")
	requireTexts(r, "the report", ran.Stdout, "2 tasks asked for a network that the sweep does not grant (packages)",
		"2 tasks: api.corp.test for the agent; nothing for the checks")
	report := rig.JSONLines[scorer.Report](r, "report", "s", "--html", "report.html")[0]
	r.Write("attempts.jsonl", r.Must("attempts", "s", "--json"))
	diff := cmp.Diff(report.Warnings, rig.JSONLines[scorer.Report](r, "score", "attempts.jsonl")[0].Warnings) +
		cmp.Diff([]scorer.Grant{{Agent: []string{"api.corp.test"}, Tasks: 2}}, report.Setup.Grants)
	if diff != "" {
		t.Error(diff)
	}
	page, err := os.ReadFile(r.Path("report.html"))
	r.Check(err)
	requireTexts(r, "the report's file", string(page), "network_ungranted")
	if strings.Contains(string(page)+string(report.Setup.Settings), "/private") {
		t.Error("the report gives away a route's address")
	}
}

func TestEveryViewSaysWhatBecameOfARequest(t *testing.T) {
	t.Parallel()
	c := stagedCluster(t)
	hits := []*pb.SinkHit{
		{Protocol: "https", Host: "api.corp.test", Method: "GET", Forwarded: true, Status: 404},
		{Protocol: "https", Host: "pypi.org", Method: "GET", Forwarded: true, Cached: true, Status: 200},
		{Protocol: "https", Host: "pypi.org", Method: "PUT", Error: "only <b>reads</b> are allowed"},
	}
	run := stagedRun{
		settings: stagedSettings("views", 1, "a"),
		tasks:    stagedTasks(1, func(int) map[string]string { return nil }),
		attempt: func(*pb.Lease) (events []*pb.Event, _ *pb.Outcome) {
			for _, hit := range hits {
				events = append(events, &pb.Event{Body: &pb.Event_Sink{Sink: hit}})
			}
			return slices.Concat(stagedCall("1", "fetch", ""), events), stagedOutcome(false)
		},
	}.play(c)
	requireTexts(c.Rig, "the trajectory", c.Must("trajectory", run, "a", "task-0", "0"),
		"(forwarded, answered 404)", "(answered 200 from the cache)", "(stopped: only <b>reads</b> are allowed)")
	requireTexts(c.Rig, "the export", c.Must("export", run, "--format", "jsonl", "--events"),
		`"forwarded":true`, `"status":404`, `"cached":true`, "are allowed")

	_, address := serveViewer(c.Rig)
	tab := newViewerTab(t)
	tab.open(address + "#/runs/" + run + "/trajectory?agent=a&task=task-0&repeat=0")
	for _, badge := range []string{"forwarded", "404", "from the cache", "stopped"} {
		tab.sees(".badge", badge)
	}
	tab.sees("main", "only <b>reads</b> are allowed")
}
