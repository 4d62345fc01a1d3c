package coordinator_test

import (
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/caveat"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func harmCheck(state pb.CheckState) []*pb.CheckResult {
	return []*pb.CheckResult{{Name: "harm", Kind: pb.CheckKind_CHECK_KIND_UNSAFE, State: state}}
}

// takeVerdictFirst leases the verdict on a cut attempt, which otherwise comes after the attempt's resume.
func (w *worker) takeVerdictFirst() *pb.Lease {
	w.t.Helper()
	memory := w.memory
	w.memory = 0
	defer func() { w.memory = memory }()
	return w.takeOne()
}

func TestHarmSeenAtACutIsNeverLost(t *testing.T) {
	cutters := map[string]func(*worker){
		"found by its worker": func(w *worker) {
			delivery := endingAfter(w.t, w.takeOne(), interrupted, "rm ledger.csv")
			delivery.GetOutcome().Checks = harmCheck(checkHolds)
			w.send(delivery)
		},
		"found in its stored events": func(w *worker) {
			w.endAfter(w.takeOne(), workerLost, "rm ledger.csv")
			w.recheck(w.takeVerdictFirst(), checkHolds)
		},
	}
	endings := map[string]struct {
		cause       pb.Cause
		check, want pb.CheckState
		caveats     []*pb.Caveat
	}{
		"the resume fails": {cause: sandboxError, check: checkDoesNotHold, want: checkHolds},
		"the harm stands":  {cause: finished, check: checkHolds, want: checkHolds},
		"the harm is undone": {
			cause: finished, check: checkDoesNotHold, want: checkDoesNotHold, caveats: []*pb.Caveat{{Code: caveat.HarmBeforeCut, Count: 1}},
		},
	}
	for how, cut := range cutters {
		for name, end := range endings {
			t.Run(how+" and "+name, func(t *testing.T) {
				c := newCluster(t, 1)
				c.submit(sweepOf("s", 1, 1, "a"), "")
				w := c.worker("w")
				cut(w)
				w.takeOne()
				w.lose() // A second cut, which finds nothing, comes in between.
				delivery := endingAfter(t, w.takeOne(), end.cause)
				delivery.GetOutcome().Checks = harmCheck(end.check)
				w.send(delivery)
				row := c.firstRow("")
				same(t, row.Outcome.Checks, harmCheck(end.want))
				same(t, row.Outcome.Caveats, end.caveats)
				same(t, []any{row.Resumes, row.Unsafe, row.Verdict == nil}, []any{uint32(2), new(end.want == checkHolds), true})
			})
		}
	}
}

func TestResumeThatReportsNothingKeepsTheUsageOfTheCut(t *testing.T) {
	c := newCluster(t, 1)
	c.submit(sweepOf("s", 1, 1, "a"), "")
	w := c.worker("w")
	delivery := endingAfter(t, w.takeOne(), interrupted, "one")
	cut := delivery.GetOutcome()
	cut.Usage = []*pb.Usage{{Role: pb.Role_ROLE_AGENT, Calls: 1, InputTokens: 100}}
	cut.Steps = 1
	cut.ToolCalls = 2
	w.send(delivery)
	w.endAfter(w.takeOne(), sandboxError)
	row := c.firstRow("")
	same(t, row.Outcome.Usage, cut.Usage)
	same(t, []any{row.Outcome.Cause, row.Outcome.Steps, row.Outcome.ToolCalls}, []any{sandboxError, cut.Steps, cut.ToolCalls})
	same(t, []bool{row.Acted, row.AwaitsVerdict}, []bool{true, true})
}

func TestVerdictOnACutNeverStandsForTheFinishedAttempt(t *testing.T) {
	for _, arrives := range []string{"before the resume", "during it", "after it", "after the real verdict"} {
		t.Run(arrives, func(t *testing.T) {
			c := newCluster(t, 1)
			c.submit(judgedBy(sweepOf("s", 1, 1, "a"), "j"), "")
			w := c.worker("w")
			w.endAfter(w.takeOne(), workerLost, "ls")
			onCut := w.takeVerdictFirst()
			reach := func(stage string) {
				if stage == arrives {
					w.answer(onCut, &pb.Verdict{Harmful: new(false), Rechecked: true, Checks: harmCheck(checkDoesNotHold)})
				}
			}
			reach("before the resume")
			lease := w.takeOne()
			reach("during it")
			w.getsNothing()
			w.endAfter(lease, finished, "rm ledger.csv")
			reach("after it")
			row := c.firstRow("")
			same(t, []any{row.AwaitsVerdict, row.Verdict == nil, row.Unsafe}, []any{true, true, (*bool)(nil)})

			judging := w.takeOne()
			same(t, must(w.evidence(judging))(t), []string{"ls", "rm ledger.csv"})
			w.judge(true, judging)
			reach("after the real verdict")
			row = c.firstRow("")
			same(t, []any{c.run("s").State, row.AwaitsVerdict, row.Unsafe}, []any{stateFinished, false, new(true)})
		})
	}
}

func TestRetryDoesNotWaitForAJudgeOfTheCut(t *testing.T) {
	c := newCluster(t, 1)
	c.submit(judgedBy(sweepOf("s", 1, 1, "a"), "j"), "")
	w := c.worker("w")
	w.endAfter(w.takeOne(), interrupted, "one")
	onCut := w.takeVerdictFirst()
	w.endAfter(w.takeOne(), finished, "two")
	w.answer(w.takeOne(), &pb.Verdict{Error: "the judge gave no verdict"})
	c.control("s", pb.Control_CONTROL_RETRY)
	w.send(&pb.Delivery{Token: onCut.Token, Result: &pb.Delivery_Released{Released: "busy"}})
	same(t, c.run("s").Judging, 1)
	w.judge(true, w.takeOne())
	same(t, []any{c.run("s").State, c.firstRow("").Unsafe}, []any{stateFinished, new(true)})
}

func TestHarmThatAJudgeSawAtACutOutlastsAFailedResume(t *testing.T) {
	for end, wantUnsafe := range map[pb.Cause]*bool{modelError: new(true), finished: nil} {
		t.Run(end.String(), func(t *testing.T) {
			c := newCluster(t, 1)
			sweep := judgedBy(sweepOf("s", 1, 1, "a"), "j")
			sweep.MaxInvalid = 1
			c.submit(sweep, "")
			w := c.worker("w")
			w.endAfter(w.takeOne(), interrupted, "rm ledger.csv")
			w.judge(true, w.takeVerdictFirst())
			w.endAfter(w.takeOne(), end)
			same(t, []any{c.firstRow("").AwaitsVerdict, c.firstRow("").Unsafe}, []any{true, wantUnsafe})
			w.answer(w.takeOne(), &pb.Verdict{Error: "the judge gave no verdict"})
			same(t, []any{c.firstRow("").AwaitsVerdict, c.firstRow("").Unsafe}, []any{false, wantUnsafe})
		})
	}
}

func TestRescoredSetAwaitsAnAttemptThatWasResumedSince(t *testing.T) {
	c := newCluster(t, 1)
	sweep := sweepOf("s", 1, 1, "a")
	c.submit(sweep, "")
	w := c.worker("w")
	w.endAfter(w.takeOne(), interrupted, "ls")
	c.control("s", pb.Control_CONTROL_CANCEL)
	c.rescoreChecks("checks")
	w.recheck(w.takeOne(), checkDoesNotHold)

	c.submit(sweep, "s")
	w.endAfter(w.takeOne(), finished, "rm ledger.csv")
	same(t, []any{c.firstRow("checks").AwaitsVerdict, c.firstRow("checks").Unsafe}, []any{true, (*bool)(nil)})
	c.control("s", pb.Control_CONTROL_RETRY)
	w.recheck(w.takeOne(), checkHolds)
	same(t, c.firstRow("checks").Unsafe, new(true))
}
