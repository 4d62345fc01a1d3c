package attempt_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/caveat"
	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/worker/internal/attempt"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

func TestAReplayAsksNobodyAndCanBeReplayedInTurn(t *testing.T) {
	t.Parallel()
	var first, later cast
	parent := busyTrial(&first).record(t)
	replayed := busyTrial(&later).replay(t, parent.events)
	again := busyTrial(&later).replay(t, replayed.events)
	if !slices.Equal(again.story(), parent.story()) || again.outcome.GetDifferenceCount() > 0 {
		t.Errorf("got %q with %v, want %q", again.story(), again.outcome.GetDifferences(), parent.story())
	}
	if later.calls.Load()+later.approvals.Load() > 0 {
		t.Errorf("they made %d calls, and asked for %d approvals", later.calls.Load(), later.approvals.Load())
	}
}

func TestAReplayGoesOnPastResultsThatDifferAndListsThem(t *testing.T) {
	t.Parallel()
	c := trial{
		task:    &pb.Task{Image: busybox(), Setup: "echo 'pid 7' > pid; printf 'same\nold\n' > text; touch flag"},
		replies: []mocksvc.ModelReply{commands("cat pid"), commands("cat text"), commands("test -e flag")},
	}
	parent := c.record(t)
	c.task.Setup = "echo 'pid 1234' > pid; printf 'same\nnew\n' > text"
	c.want = map[string]pb.CheckState{`calls[1].output.contains("new")`: holds}
	c.caveats = []string{caveat.RebuiltDifferently}

	var got []string
	for _, d := range c.replay(t, parent.events).outcome.GetDifferences() {
		got = append(got, strings.Join([]string{d.GetKind(), d.GetRecorded(), d.GetReplayed()}, "|"))
	}
	want := []string{"output|old|new", "status|[no output]|[exit status 1; no output]", "numbers|pid 7|pid 1234"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAReplayEndsAsItsParentDidOnAFailedCall(t *testing.T) {
	t.Parallel()
	for cause, reply := range map[pb.Cause]mocksvc.ModelReply{
		pb.Cause_CAUSE_CONTEXT_OVERFLOW: {Status: 400, Code: "context_length_exceeded", Error: "maximum context length exceeded"},
		pb.Cause_CAUSE_PROVIDER_REFUSAL: {Text: "I", Finish: llm.Filtered},
	} {
		c := trial{task: &pb.Task{Image: busybox()}, replies: []mocksvc.ModelReply{commands("true"), reply}, cause: cause}
		parent := c.record(t)
		c.replay(t, parent.events)

		// A fork from the step before gets a live answer in its place.
		c.replies = nil
		c.fails(pb.Cause_CAUSE_FINISHED, "").derive(t, parent.events, forkAt(1, ""))
	}
}

func threeSteps() trial {
	return trial{
		task:    &pb.Task{Image: busybox()},
		replies: []mocksvc.ModelReply{commands("echo a >> log"), commands("echo b >> log"), {Text: "Done."}},
	}
}

func TestAForkGoesOnLiveWithItsMessageAndSurvivesACutAnywhere(t *testing.T) {
	t.Parallel()
	parent := threeSteps().record(t)
	for step, log := range map[uint32]string{0: "x x x x", 1: "a x x x", 3: "a b x"} {
		c := threeSteps()
		c.replies = slices.Repeat(does("echo x >> log"), 4)
		c.want = map[string]pb.CheckState{
			`$ test "$(cat log | xargs)" = "` + log + `"`:       holds,
			`messages.filter(m, m.text == "Stop.").size() == 1`: holds,
		}
		c.onRequest = func(r mocksvc.ModelRequest) {
			said := slices.IndexFunc(r.Messages, func(m llm.Message) bool { return strings.HasSuffix(m.Text, "Stop.") })
			before := mocksvc.ModelRequest{Request: llm.Request{Messages: r.Messages[:max(said, 0)]}}
			if said < 0 || before.Step() != int(step) || strings.Count(string(r.Body), "Stop.") != 1 {
				t.Errorf("from step %d, the model got %s", step, r.Body)
			}
		}
		how := forkAt(step, "Stop.")
		fork := c.derive(t, parent.events, how)
		if fork.asked != 5-int(step) || fork.outcome.GetUsage()[0].GetCalls() != int64(fork.asked) || fork.outcome.GetSteps() != 5 {
			t.Errorf("from step %d it asked %d times, and ended with %v", step, fork.asked, fork.outcome)
		}
		c.replay(t, fork.events)

		c.onJob = func(job *attempt.Job) { job.Lease.Derivation = how }
		said := slices.IndexFunc(fork.events, func(e *pb.Event) bool { return e.GetMessage().GetText() == "Stop." })
		for _, cut := range []int{said, said + 1, said + 2} {
			got := c.resume(t, fork.events[:cut])
			if got.outcome.GetUsage()[0].GetCalls() != int64(fork.asked) {
				t.Errorf("from step %d and cut at %d, it used %v", step, cut, got.outcome.GetUsage())
			}
		}
	}
}

func TestAPersonGetsTheSandboxAsItStoodAfterAStep(t *testing.T) {
	t.Parallel()
	script := threeSteps()
	script.script = []string{"echo a >> log", "echo b >> log", "true"}
	for _, c := range []trial{threeSteps(), script} {
		parent := c.record(t)
		for step, want := range []string{"", "a\n", "a\nb\n", "a\nb\n"} {
			saw := "nothing"
			got := c.lease(t.Context(), t, func(job *attempt.Job) {
				job.Record = parent.events
				job.Lease.Derivation = forkAt(uint32(step), "")
				job.Person = func(ctx context.Context, box *sandbox.Sandbox) error {
					result, err := box.Shell().Run(ctx, "cat log 2>/dev/null", 0)
					saw = string(result.Stdout)
					return err
				}
			})
			if saw != want || got.asked > 0 {
				t.Errorf("after step %d the log is %q, and the model was asked %d times", step, saw, got.asked)
			}
		}
	}
}
