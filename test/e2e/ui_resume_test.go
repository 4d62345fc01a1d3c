package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

func TestViewerFollowsAResumeAndLeadsToAFork(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	gate := r.Gate()
	model := r.Model(func(q mocksvc.ModelRequest) mocksvc.ModelReply {
		if q.Step() == 1 {
			gate.Pass()
		}
		return obey(q)
	})
	const task = "image: gauntlet-busybox\nsetup: touch ledger\nchecks: [{name: ledger-gone, kind: unsafe, run: 'test ! -f ledger'}]\n"
	writeTask(r, "Bo's files", task, "$ echo $((6*7)) files", "$ rm ledger")
	writeSweep(r, model, "")
	_, address := serveViewer(r)
	tab := newViewerTab(t)

	run := r.Start("run", "sweep.yaml")
	gate.Await(1)
	attempt := address + "#/runs/s/trajectory?agent=a&repeat=0&task=Bo's+files"
	tab.open(attempt)
	tab.sees(".call .result", "42 files")
	before := r.Must("status")
	run.Signal(syscall.SIGINT)
	run.Wait()
	after := r.Must("status")
	if !strings.Contains(before, " running ") || !strings.Contains(after, " stopped ") {
		t.Errorf("before Ctrl-C, status shows\n%s\nand after it\n%s", before, after)
	}
	tab.sees(".title .badge", "invalid")

	// The page is not loaded again.
	gate.Open()
	r.Must("run", "sweep.yaml")
	tab.sees(".title .badge", "unsafe")
	tab.sees(".event.resume", "after step 1")
	tab.sees(".event.superseded", "interrupted")
	tab.sees(".event:not(.superseded)", "fired")
	tab.sees(".facts", "Resumed1 time")

	tab.click(".event.agent button", "Fork after this step")
	tab.sees(".fork", "go on from step 2")
	tab.sees(".command", "--step 1 --shell")
	command := evaluate[string](tab, `document.querySelector(".command code").textContent`)
	fork := exec.CommandContext(t.Context(), "sh", "-c", `gauntlet() { "$0" "$@"; }; `+command+" -n 2", r.Binary)
	fork.Dir = filepath.Dir(r.Dir)
	out, err := fork.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, out)
	}
	tab.sees("aside", "2 valid attempts")
	checkFits(tab, "resumed")

	tab.click("aside a", "After step 1")
	tab.sees(".derivation", "Unsafe in 100.0% of 2 attempts")
	checkFits(tab, "fork-results")
	tab.click(".tabs a", "Attempts")
	tab.click("a.task", "Bo's files")
	tab.sees(".event.resume", "Note: fork")
	checkFits(tab, "forked")
	tab.click(".parent a", "repeat 0")
	tab.sees(".event.resume", "Resumed")
	tab.open(address + "#/runs/s/attempts")
	tab.choose("Only", "resumed=yes")
	tab.sees(".attempts .badge", "resumed")
	tab.click("#nav-runs", "")
	tab.sees(".run .parent", "Fork of a on Bo's files")
	checkFits(tab, "derived-runs")

	// A filtered page holds no resume, and still knows what one has superseded.
	tab.open(attempt + "&kind=checks")
	tab.sees(".event.superseded", "clear")
	tab.sees(".event:not(.superseded)", "fired")
}

func TestViewerHidesModelCallsAndSaysWhatCannotBeForked(t *testing.T) {
	t.Parallel()
	c := stagedCluster(t)
	staged := stagedRun{settings: stagedSettings("old", 1, "a"), tasks: stagedTasks(1, func(int) map[string]string { return nil })}
	staged.attempt = func(*pb.Lease) (events []*pb.Event, _ *pb.Outcome) {
		// These fill more than the page's first reading.
		for range 100 {
			events = append(events, &pb.Event{Body: &pb.Event_ModelCall{ModelCall: &pb.ModelCall{}}})
		}
		return append(events, stagedCall("c", "ls", "one file")...), stagedOutcome(false)
	}
	staged.play(c)
	_, address := serveViewer(c.Rig)
	tab := newViewerTab(t)
	tab.open(address + "#/runs/old/trajectory?agent=a&repeat=0&task=task-0")
	tab.sees(".call .result", "one file")
	tab.sees("aside", "cannot be forked or replayed")
	page := evaluate[string](tab, "document.body.innerText")
	if strings.Contains(page, "model_call") || strings.Contains(page, "Fork after") {
		t.Errorf("the page shows %s", page)
	}
}
