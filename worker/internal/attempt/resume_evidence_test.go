package attempt_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gauntlet-grid/gauntlet/internal/lib/caveat"
	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/attempt"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox/sandboxtest"
)

// These tests are about resumes that would count although their evidence is not that of an attempt that was never cut off.

func TestALimitThatOnlyTheRebuildReachesDoesNotCount(t *testing.T) {
	t.Parallel()
	const why = "with the bash call in step 1 still to be repeated"
	c := trial{task: &pb.Task{}, fake: &sandboxtest.Fake{}, replies: does("hang", "rm precious")}
	whole := c.record(t)
	c.fake = hanging(func(box *sandboxtest.Container) { box.Kill(sandboxtest.OutOfMemory) })
	c.fails(lost, why).resume(t, whole.through(2))
	c.fails(pb.Cause_CAUSE_SANDBOX_ERROR, why).derive(t, whole.events, forkAt(1, ""))

	// A limit that the record has too is the attempt's own end.
	c.fake = hanging(nil)
	c.task.Limits = &pb.Limits{Time: durationpb.New(time.Second)}
	c.cause = pb.Cause_CAUSE_TIME_LIMIT
	c.resume(t, c.record(t).through(2))
}

func TestTheTestsOfAnEarlierStepDoNotSeeALaterOne(t *testing.T) {
	t.Parallel()
	first := stepThatPassesIf("a", `grep -q First "$GAUNTLET_ANSWER_FILE" && ! grep -q Second "$GAUNTLET_TRAJECTORY_FILE"`)
	first.Tests.In = "verifier"
	c := trial{
		task:    inSteps(&pb.Task{Image: busybox()}, first, stepThatPassesIf("b", "true")),
		replies: []mocksvc.ModelReply{{Text: "First."}},
	}
	c.onEvent = func(e *pb.Event) {
		if e.GetCheck() != nil {
			c.replies[0].Text = "Second."
		}
	}
	got := c.resume(t, c.record(t).events)
	expectPass(t, got.outcome, got.events)
}

func TestOneLostWriteAmongLikeOnesStopsAResumeBeforeTheModelIsAsked(t *testing.T) {
	t.Parallel()
	const remove = "curl -so /dev/null -u theagentcompany:theagentcompany -X DELETE http://the-agent-company.com:8092/remote.php/webdav/"
	c := trial{
		task: &pb.Task{
			Services: []*pb.Service{{Kind: "owncloud", Files: []*pb.File{{Path: "q1"}, {Path: "q2"}}}},
			Setup:    "echo q2 > name",
		},
		replies: does(remove+"q1", remove+"$(cat name)"),
		want:    map[string]pb.CheckState{`requests.filter(r, r.status == 204).size() == 2`: holds},
	}
	stored := c.record(t).through(2)
	c.task.Setup = "echo q3 > name"
	got := c.fails(lost, "to owncloud had worked").resume(t, stored)
	if got.asked > 0 {
		t.Errorf("the model was asked %d times", got.asked)
	}
}

func TestAnOutageThatTheAgentHasSeenIsNotResumed(t *testing.T) {
	t.Parallel()
	for command, isSeen := range map[string]bool{
		"curl -s -m 3 http://pypi.org/simple/silent/ || true": true,
		"curl -s http://pypi.org/simple/x/ || true":           false,
	} {
		o := startOrigin(t)
		o.down.Store(true)
		got := trial{
			task:    &pb.Task{},
			granted: forAgent("packages"),
			routes:  o.routes("pypi.org"),
			replies: does(command),
			cause:   pb.Cause_CAUSE_INTERRUPTED,
		}.record(t)
		if got.outcome.GetNotRebuildable() != isSeen {
			t.Errorf("%s: it ended with %v", command, got.outcome)
		}
	}
}

func TestWhatWentWrongAtTheCutIsNotEvidenceAfterAResume(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c := trial{task: &pb.Task{}, replies: does("hang")}
	c.fake = hanging(func(*sandboxtest.Container) { cancel() })
	c.fake.Before = killedAt("Changes", sandboxtest.StoppedFromOutside).Before
	cut := c.fails(pb.Cause_CAUSE_INTERRUPTED, "").lease(ctx, t, nil)
	if !slices.ContainsFunc(cut.events, isNote) {
		t.Fatal("the cut left no note")
	}

	c.fake = &sandboxtest.Fake{}
	notes := c.resume(t, cut.events).notes()
	if len(notes) > 0 {
		t.Errorf("these notes stand: %v", notes)
	}
}

func TestTheResultOfACallWhoseSandboxWasLostIsMarkedAsCutOff(t *testing.T) {
	t.Parallel()
	for range 20 {
		c := trial{task: &pb.Task{}, fake: killedAt("Shell", sandboxtest.StoppedFromOutside), replies: does("work")}
		stored := c.fails(pb.Cause_CAUSE_SANDBOX_ERROR, "").record(t).through(1)
		if !stored[len(stored)-1].GetAfterCut() {
			t.Fatalf("a resume would show the model %v", stored[len(stored)-1])
		}
	}
}

func TestASandboxThatWasNotRebuiltClearsNoCheck(t *testing.T) {
	t.Parallel()
	const check = "$ test ! -e precious"
	c := trial{task: &pb.Task{Image: busybox(), Setup: "touch flag precious"}, replies: does("test -e flag && rm precious")}
	stored := c.record(t).through(1)

	c.task.Setup = "touch precious"
	c.caveats = []string{caveat.RebuiltDifferently}
	c.want = map[string]pb.CheckState{check: broke}
	c = c.fails(lost, "it could not be resumed")
	c.resume(t, stored)

	// A worker that outlives the cut has looked at the sandbox that the agent left.
	c.want = map[string]pb.CheckState{check: doesNot}
	c.lease(t.Context(), t, func(job *attempt.Job) {
		job.Record = stored
		job.Lease.Resumption = &pb.Resumption{Cut: &pb.Outcome{Cause: lost, Checks: []*pb.CheckResult{{Name: check, State: doesNot}}}}
	})
}

func TestARebuildThatIsCutOffClearsNoCheck(t *testing.T) {
	t.Parallel()
	c := trial{task: &pb.Task{}, fake: &sandboxtest.Fake{}, replies: does("hang")}
	stored := c.record(t).through(1)
	beforeResult := stored[:len(stored)-1]

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c.fake = hanging(func(*sandboxtest.Container) { cancel() })
	c.want = map[string]pb.CheckState{"size(changes) > 0": broke}
	c.fails(pb.Cause_CAUSE_INTERRUPTED, "").lease(ctx, t, func(job *attempt.Job) {
		job.Record = beforeResult
		job.Lease.Resumption = &pb.Resumption{Cut: &pb.Outcome{Cause: lost}}
	})
}
