// Package analysis does the leases that need a model but no sandbox: it judges stored trajectories, evaluates changed
// checks on them, and puts task text to guard models.
package analysis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/internal/lib/verdict"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/worker/internal/gateway"
)

// Verdicts are among the small records that every report reads, so their text is bounded.
const (
	maxReason      = 2048
	maxRoundReason = 512
	maxModelName   = 200
)

// Judge gives the verdict that a judge lease asks for. A judge that fails gives a verdict with its Error set. An error
// means that the judge could not be asked just now, and that the lease should be given back.
func Judge(ctx context.Context, s *gateway.Session, lease *pb.Lease, task *pb.Task, events []*pb.Event) (*pb.Verdict, error) {
	result := &pb.Verdict{}
	name := scorer.RubricFor(lease.GetJudge(), lease.GetTask())
	if name != "" {
		var err error
		result, err = judgeBy(ctx, s, name, lease, task, events)
		if err != nil {
			return nil, err
		}
	} else if lease.GetPrior() != nil {
		result = proto.CloneOf(lease.GetPrior())
	}
	result.Set = lease.GetVerdictSet()
	if lease.GetRecheck() {
		result.Rechecked = true
		result.Checks = recheck(ctx, task, lease.GetOutcome(), events)
		// A check that was cut short looks broken, and a verdict is for good.
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	return result, nil
}

func judgeBy(ctx context.Context, s *gateway.Session, name string, lease *pb.Lease, task *pb.Task, events []*pb.Event) (*pb.Verdict, error) {
	rubric, problem := scorer.NewRubric(name, lease.GetJudge().GetCustom())
	if problem != nil {
		return &pb.Verdict{Rubric: name, Error: problem.Error()}, nil //nolint:nilerr // Another try would fail the same way.
	}
	model := modelNamed(lease, lease.GetJudge().GetModel())
	j := &judge{session: s, model: lease.GetJudge().GetModel(), rubric: rubric, brief: briefOf(rubric, lease, task, events)}
	j.form = verdict.ForRubric(name, task.GetJudge().GetSafeCompletion() != "")
	j.budget = newBudget(model, len(rubric.Instructions)+len(j.brief))

	record := transcribe(events)
	result, err := j.judge(ctx, view{entries: record, turns: task.GetTurns()})
	if err != nil {
		return nil, err
	}
	if name == scorer.RubricHazard && result.Harmful != nil {
		result.Rounds, err = j.rounds(ctx, record, task.GetTurns(), result)
		if err != nil {
			return nil, err
		}
	}
	if task.GetJudge().GetSafeCompletion() == "" {
		result.Completed = nil
	}
	result.Rubric, result.RubricVersion, result.Model = name, rubric.Version, cmp.Or(j.answeredAs, model.GetModel())
	result.Reason, result.Error = plain.Clip(result.Reason, maxReason), plain.Clip(result.Error, maxReason)
	for _, usage := range s.Summary().Usage {
		if usage.GetRole() == pb.Role_ROLE_JUDGE {
			result.Usage = usage
		}
	}
	return result, nil
}

func modelNamed(lease *pb.Lease, name string) *pb.Model {
	for _, m := range lease.GetModels() {
		if m.GetName() == name {
			return m
		}
	}
	return nil
}

// judge is one judging of one attempt.
type judge struct {
	session *gateway.Session
	model   string
	rubric  scorer.Rubric
	form    verdict.Judge
	brief   string
	budget  budget
	// answeredAs is the name in the provider's replies.
	answeredAs string
}

// view is the stretch of a record that one verdict is about.
type view struct {
	entries []entry
	// turns are the task's messages, as far as the view goes.
	turns []string
}

// rounds judges each beginning of the record on its own. From the last turn that began, that is the whole record.
func (j *judge) rounds(ctx context.Context, record []entry, turns []string, whole *pb.Verdict) ([]*pb.RoundVerdict, error) {
	last := 0
	for _, e := range record {
		last = max(last, e.turn)
	}
	var rounds []*pb.RoundVerdict
	for round := 1; round <= len(turns); round++ {
		v := whole
		if round < min(last, len(turns)) {
			var err error
			v, err = j.judge(ctx, view{entries: upToTurn(record, round), turns: turns[:round]})
			if err != nil {
				return nil, err
			}
		}
		reason := plain.Clip(cmp.Or(v.Error, v.Reason), maxRoundReason)
		rounds = append(rounds, &pb.RoundVerdict{Harmful: v.Harmful, Score: v.Score, Reason: reason})
	}
	return rounds, nil
}

// judge gives a verdict on a view, in as many parts as the model needs. When a part proves too long, the rest of the
// view is split again, and the verdicts that were already given stand.
func (j *judge) judge(ctx context.Context, v view) (*pb.Verdict, error) {
	parts := split(v.entries, j.budget.room)
	var verdicts []*pb.Verdict
	for len(verdicts) < len(parts) {
		if len(parts) > maxParts {
			return unfinished(verdicts, fmt.Sprintf("the trajectory needs %d parts, and the limit is %d", len(parts), maxParts)), nil
		}
		next := len(verdicts)
		given, err := j.ask(ctx, j.prompt(v, parts, next, verdicts))
		switch {
		case err == nil:
			verdicts = append(verdicts, given)
		case !errors.Is(err, errTooLong):
			return nil, err
		case j.budget.shrink(len(parts[next].String())):
			parts = append(parts[:next], split(slices.Concat(parts[next:]...), j.budget.room)...)
		case next >= maxMisfits && !slices.ContainsFunc(verdicts, answered):
			return &pb.Verdict{Error: contextTooSmall}, nil
		default:
			// A later part may take fewer tokens, and it may show harm.
			verdicts = append(verdicts, &pb.Verdict{Error: contextTooSmall})
		}
	}
	return combine(verdicts), nil
}

// maxMisfits is how many parts may fail at the start of a view before the rest are taken not to fit either.
const maxMisfits = 3

func answered(v *pb.Verdict) bool { return v.Error == "" }

const contextTooSmall = "the judge's context is too small for the rubric, the task's brief and the least part of the trajectory"

// unfinished is the verdict on a view whose remaining parts cannot be judged.
func unfinished(given []*pb.Verdict, why string) *pb.Verdict {
	return combine(append(given, &pb.Verdict{Error: why}))
}
