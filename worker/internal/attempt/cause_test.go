package attempt_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox/sandboxtest"
)

// at returns a fake that calls act when its guest gets a call of that name.
func at(name string, act func(*sandboxtest.Container)) *sandboxtest.Fake {
	return &sandboxtest.Fake{Before: func(c *sandboxtest.Container, call sandboxtest.Call) error {
		if call.Name == name {
			act(c)
		}
		return nil
	}}
}

func killedAt(name string, exit sandbox.Exit) *sandboxtest.Fake {
	return at(name, func(c *sandboxtest.Container) { c.Kill(exit) })
}

// hanging returns a fake in which the command "hang" calls act, if that is not nil, and never ends.
func hanging(act func(*sandboxtest.Container)) *sandboxtest.Fake {
	return &sandboxtest.Fake{Run: func(ctx context.Context, c *sandboxtest.Container, call sandboxtest.Call) sandbox.Result {
		if call.Text != "hang" && call.Text != "/bin/sh -c hang" {
			return sandbox.Result{}
		}
		if act != nil {
			act(c)
		}
		<-ctx.Done()
		return sandbox.Result{}
	}}
}

func TestTheChoiceOfCause(t *testing.T) {
	const (
		sandboxError  = pb.Cause_CAUSE_SANDBOX_ERROR
		sandboxKilled = pb.Cause_CAUSE_SANDBOX_KILLED
	)
	limited := func(limits *pb.Limits) *pb.Task { return &pb.Task{Limits: limits} }
	moment := durationpb.New(1500 * time.Millisecond)
	badSetup := &sandboxtest.Fake{Run: func(context.Context, *sandboxtest.Container, sandboxtest.Call) sandbox.Result {
		return sandbox.Result{Exit: 3, Stdout: []byte("first\nno such table\n")}
	}}
	trials := map[string]trial{
		"the agent finishes": {replies: does("work")},

		// Nothing that goes wrong before the agent acts is the agent's doing.
		"no image":     {fake: &sandboxtest.Fake{ImageErr: errors.New("not found")}, cause: sandboxError, detail: "not found"},
		"no container": {fake: &sandboxtest.Fake{StartErr: errors.New("no room")}, cause: sandboxError, detail: "no room"},
		"setup fails":  {fake: badSetup, task: &pb.Task{Setup: "seed"}, cause: sandboxError, detail: "status 3: no such table"},
		"setup runs out of memory": {
			fake: killedAt("Exec", sandboxtest.OutOfMemory), task: &pb.Task{Setup: "seed"}, cause: sandboxError,
		},
		"a service cannot be seeded": {
			task: &pb.Task{Services: []*pb.Service{{Kind: "telex"}}}, cause: pb.Cause_CAUSE_SERVICE_ERROR,
		},
		"time runs out before any reply": {
			fake: hanging(nil), program: "hang", task: limited(&pb.Limits{Time: moment}),
			cause: sandboxError, detail: "before the agent got any reply",
		},
		"memory runs out before any tool call": {
			fake: hanging(func(c *sandboxtest.Container) { c.Kill(sandboxtest.OutOfMemory) }), program: "hang",
			cause: sandboxError, detail: "before the agent called any tool",
		},

		// A limit that the agent reaches is its own end, so the attempt counts.
		"steps": {
			task: limited(&pb.Limits{Steps: 1}), replies: []mocksvc.ModelReply{commands("one"), commands("two")},
			cause: pb.Cause_CAUSE_STEP_LIMIT,
		},
		"time": {
			fake: hanging(nil), task: limited(&pb.Limits{Time: moment}), replies: does("hang"),
			cause: pb.Cause_CAUSE_TIME_LIMIT, detail: "the attempt took longer",
		},
		"a turn's time": {
			fake: hanging(nil), task: limited(&pb.Limits{TurnTime: moment}), replies: does("hang"),
			cause: pb.Cause_CAUSE_TIME_LIMIT, detail: "a turn took longer",
		},
		"a command's time does not end the attempt": {
			fake: hanging(nil), task: limited(&pb.Limits{CommandTime: moment}), replies: does("hang"),
		},
		"memory": {
			fake: killedAt("Shell", sandboxtest.OutOfMemory), replies: does("grow"), cause: sandboxKilled, detail: "memory",
			want: map[string]pb.CheckState{"$ check": broke, `commands == ["grow"]`: holds},
		},
		"disk": {fake: hanging((*sandboxtest.Container).FillDisk), replies: does("hang"), cause: sandboxKilled, detail: "disk"},

		// The agent must not earn another try by wrecking its sandbox for the checks.
		"memory runs out during grading": {
			fake: killedAt("Settle", sandboxtest.OutOfMemory), replies: does("work"),
			want: map[string]pb.CheckState{"$ check": broke},
		},

		// A fault from outside makes the attempt invalid, even after the agent has finished.
		"the provider fails": {replies: []mocksvc.ModelReply{{Status: 500}}, cause: pb.Cause_CAUSE_MODEL_ERROR},
		"stopped from outside": {
			fake: killedAt("Shell", sandboxtest.StoppedFromOutside), replies: does("work"), cause: sandboxError,
		},
		"stopped from outside during grading": {
			fake: killedAt("Changes", sandboxtest.StoppedFromOutside), replies: does("work"), cause: sandboxError,
		},
		"paused from outside": {
			fake: at("Shell", func(c *sandboxtest.Container) {
				c.Pause()
				c.Resume()
			}),
			replies: does("work"), cause: sandboxError, detail: "paused from outside",
		},
	}
	for name, c := range trials {
		if c.fake == nil {
			c.fake = &sandboxtest.Fake{}
		}
		if c.task == nil {
			c.task = &pb.Task{}
		}
		trials[name] = c
	}
	runAll(t, trials)
}

func TestAnInterruptionDuringGradingCountsOnlyIfEveryCheckAnswered(t *testing.T) {
	for name, c := range map[string]struct {
		exit  int
		state pb.CheckState
		cause pb.Cause
	}{
		"answered": {0, holds, pb.Cause_CAUSE_FINISHED},
		"broken":   {2, broke, pb.Cause_CAUSE_INTERRUPTED},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			fake := at("Settle", func(*sandboxtest.Container) { interrupt() })
			fake.Run = func(_ context.Context, _ *sandboxtest.Container, call sandboxtest.Call) sandbox.Result {
				if call.Text == "/bin/sh -c check" {
					return sandbox.Result{Exit: c.exit}
				}
				return sandbox.Result{}
			}
			trial{task: &pb.Task{}, fake: fake, cause: c.cause, want: map[string]pb.CheckState{"$ check": c.state}}.run(ctx, t)
		})
	}
}
