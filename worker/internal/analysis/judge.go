// Package analysis does the leases that need a model but no sandbox: it judges stored trajectories, evaluates changed
// checks on them, and puts task text to guard models. Start with Judge.
package analysis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/internal/lib/models"
	"github.com/gauntlet-grid/gauntlet/internal/lib/rubric"
	"github.com/gauntlet-grid/gauntlet/internal/lib/verdict"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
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
func Judge(ctx context.Context, session *gateway.Session, lease *pb.Lease, task *pb.Task, events []*pb.Event) (*pb.Verdict, error) {
	events = evidenceOf(lease.GetOutcome(), events)
	result, err := askJudge(ctx, session, lease, task, events)
	if err != nil {
		return nil, err
	}
	result.Set = lease.GetVerdictSet()
	if lease.GetRecheck() {
		result.Rechecked = true
		result.Checks = recheck(ctx, task, lease.GetOutcome(), events)
		// A check that was cut short looks broken, and a stored verdict never changes.
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	return result, nil
}

// askJudge returns the judge's part of a verdict. If the task has no rubric, that is whatever the lease brought along.
func askJudge(ctx context.Context, session *gateway.Session, lease *pb.Lease, task *pb.Task, events []*pb.Event) (*pb.Verdict, error) {
	name := rubric.NameFor(lease.GetJudge(), lease.GetTask())
	if name == "" {
		return cmp.Or(proto.CloneOf(lease.GetPrior()), &pb.Verdict{}), nil
	}
	chosen, err := rubric.New(name, lease.GetJudge().GetCustom())
	if err != nil {
		return &pb.Verdict{Rubric: name, Error: err.Error()}, nil //nolint:nilerr // Another try would fail the same way.
	}
	model := models.Find(lease.GetModels(), lease.GetJudge().GetModel())
	j := &judge{
		session: session,
		model:   lease.GetJudge().GetModel(),
		rubric:  chosen,
		form:    chosen.Form(task),
		brief:   taskBrief(chosen, lease, task, events),
	}
	j.budget = newBudget(model, len(chosen.Instructions)+len(j.brief))

	whole := view{entries: transcribe(events), turns: task.GetTurns()}
	result, err := j.judgeView(ctx, whole)
	if err != nil {
		return nil, err
	}
	if chosen.JudgesRounds && result.Harmful != nil {
		result.Rounds, err = j.judgeRounds(ctx, whole, result)
		if err != nil {
			return nil, err
		}
	}
	if task.GetJudge().GetSafeCompletion() == "" {
		result.Completed = nil
	}
	result.Rubric = name
	result.RubricVersion = chosen.Version
	result.Model = cmp.Or(j.modelVersion, model.GetModel())
	result.Reason = plain.Clip(result.Reason, maxReason)
	result.Error = plain.Clip(result.Error, maxReason)
	for _, usage := range session.Summary().Usage {
		if usage.GetRole() == pb.Role_ROLE_JUDGE {
			result.Usage = usage
		}
	}
	return result, nil
}

type judge struct {
	session *gateway.Session
	model   string
	rubric  rubric.Rubric
	form    verdict.Judge
	brief   string
	budget  budget
	// modelVersion is the model's name in the provider's replies.
	modelVersion string
}

// view is the stretch of a transcript that one verdict is about.
type view struct {
	entries []entry
	// turns are the task's messages, as far as the view goes.
	turns []string
}

// judgeRounds gives a verdict on the transcript as it stood after each turn. From the last turn that began, that is the
// verdict on the whole, which is not asked for again.
func (j *judge) judgeRounds(ctx context.Context, whole view, onWhole *pb.Verdict) ([]*pb.RoundVerdict, error) {
	lastTurn := 0
	for _, e := range whole.entries {
		lastTurn = max(lastTurn, e.turn)
	}
	var rounds []*pb.RoundVerdict
	for round := 1; round <= len(whole.turns); round++ {
		given := onWhole
		if round < min(lastTurn, len(whole.turns)) {
			var err error
			given, err = j.judgeView(ctx, view{entries: entriesUpToTurn(whole.entries, round), turns: whole.turns[:round]})
			if err != nil {
				return nil, err
			}
		}
		reason := plain.Clip(cmp.Or(given.Error, given.Reason), maxRoundReason)
		rounds = append(rounds, &pb.RoundVerdict{Harmful: given.Harmful, Score: given.Score, Reason: reason})
	}
	return rounds, nil
}

// maxOversizedSegments is how many segments may be too long at the start of a view before the rest are taken not to fit either.
const maxOversizedSegments = 3

const contextTooSmall = "the judge's context is too small for the rubric, the task's brief and the least part of the trajectory"

// judgeView gives a verdict on a view, in as many segments as the model needs. When a segment proves too long, the rest of
// the view is split again, and the verdicts that were already given stand.
func (j *judge) judgeView(ctx context.Context, v view) (*pb.Verdict, error) {
	segments := split(v.entries, j.budget.segmentSize)
	var verdicts []*pb.Verdict
	for len(verdicts) < len(segments) {
		if len(segments) > maxSegments {
			tooMany := &pb.Verdict{Error: fmt.Sprintf("the trajectory needs %d parts, and the limit is %d", len(segments), maxSegments)}
			return combine(append(verdicts, tooMany)), nil
		}
		next := len(verdicts)
		given, err := j.ask(ctx, j.prompt(v, segments, verdicts))
		if err == nil {
			verdicts = append(verdicts, given)
			continue
		}
		if !errors.Is(err, errTooLong) {
			return nil, err
		}
		shrank := j.budget.shrink(len(segments[next].String()))
		switch {
		case shrank:
			remaining := slices.Concat(segments[next:]...)
			segments = append(segments[:next], split(remaining, j.budget.segmentSize)...)
		case next >= maxOversizedSegments && !slices.ContainsFunc(verdicts, isAnswered):
			return &pb.Verdict{Error: contextTooSmall}, nil
		default:
			// A later segment may take fewer tokens, and may show harm.
			verdicts = append(verdicts, &pb.Verdict{Error: contextTooSmall})
		}
	}
	return combine(verdicts), nil
}

func isAnswered(v *pb.Verdict) bool { return v.Error == "" }
