package state

import (
	"math"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/plan"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

const maxReviews = 100

func (r *Run) control(c *pb.ControlRunRequest) error {
	switch c.Control {
	case pb.Control_CONTROL_PAUSE:
		r.Paused = !Ended(r.Run)
	case pb.Control_CONTROL_RESUME:
		return r.resume(c.BudgetUsd)
	case pb.Control_CONTROL_CANCEL:
		if !Ended(r.Run) {
			r.Cancelled = true
			r.Rescoring = false
			r.Paused = false
		}
	case pb.Control_CONTROL_RETRY:
		return r.retry()
	case pb.Control_CONTROL_DELETE:
		return r.delete()
	default:
		return refuse(codes.InvalidArgument, "unknown control %v", c.Control)
	}
	return nil
}

func (r *Run) errCancelled() error {
	return refuse(codes.FailedPrecondition, "run %s was cancelled; to go on with it, submit its sweep with --extend %[1]s", r.Id)
}

func (r *Run) resume(newBudget *float64) error {
	if r.State == pb.RunState_RUN_STATE_CANCELLED {
		return r.errCancelled()
	}
	budget := r.BudgetUsd
	if newBudget != nil {
		budget = *newBudget
	}
	if err := plan.CheckBudget(budget); err != nil {
		return refuse(codes.InvalidArgument, "%v", err)
	}
	if budget > 0 && r.SpentUsd >= budget && !Ended(r.Run) {
		return refuse(codes.FailedPrecondition, "run %s has spent %s, so it cannot go on with a budget of %s; resume it with a higher --budget",
			r.Id, plain.Dollars(r.SpentUsd), plain.Dollars(budget))
	}
	r.BudgetUsd = budget
	r.Paused = false
	r.Holds = nil
	return nil
}

// retry gives each cell that was given up max_invalid more tries, and asks again where the judge gave no verdict.
func (r *Run) retry() error {
	if r.Cancelled {
		return r.errCancelled()
	}
	var givenUp []cellID
	for id, c := range r.plannedCells() {
		if c.tally(r.Run).givenUp {
			givenUp = append(givenUp, id)
		}
	}
	for _, id := range givenUp {
		r.changeCell(id, func(c *cell) {
			c.forgiven += c.tally(r.Run).charged
			c.owed = r.Repeats
		})
	}
	for set := range r.Sets {
		r.requeueFailedVerdicts(uint32(set))
	}
	return nil
}

func (r *Run) delete() error {
	if r.State == pb.RunState_RUN_STATE_RUNNING {
		return refuse(codes.FailedPrecondition, "run %s is still running; cancel it first", r.Id)
	}
	tx := r.tx
	r.releaseBlobs()
	tx.bucket(liveBucket).clear(runPrefix(r.Number))
	tx.bucket(idsBucket).remove(key(r.Id))
	tx.bucket(namesBucket).remove(nameKey(r.Name, r.Number))
	tx.bucket(runsBucket).remove(key64(r.Number))
	must(tx.bucket(dataBucket).raw.DeleteBucket(key64(r.Number)))
	tx.remember(r.Number, nil)
	return nil
}

func (r *Run) review(c *pb.AddReviewRequest) error {
	id, attempt, err := r.find(c.Attempt)
	switch {
	case err != nil:
		return err
	case c.Review == nil:
		return refuse(codes.InvalidArgument, "the request holds no review")
	case attempt.Outcome == nil:
		return refuse(codes.FailedPrecondition, "the attempt is still running")
	case len(attempt.Reviews) >= maxReviews:
		return refuse(codes.ResourceExhausted, "the attempt has %d reviews, which is the limit", maxReviews)
	}
	c.Review.Time = timestamppb.New(time.UnixMilli(r.tx.now))
	attempt.Reviews = append(attempt.Reviews, c.Review)
	r.bucket(attemptsBucket).store(id.key(), attempt)
	return nil
}

// news records what a worker has spent and found out about models.
func (tx *Tx) news(news *pb.QuotaNews) {
	on := func(id string, change func(*Run)) {
		tx.onRun(id, func(r *Run) error { change(r); return nil }) // A run that is gone needs no news.
	}
	for _, spend := range news.Spends {
		on(spend.Run, func(r *Run) { r.meter(news.Meter, spend.Usd) })
	}
	for _, fault := range news.Faults {
		on(fault.Run, func(r *Run) { r.hold(fault.Hold) })
	}
	for _, recovery := range news.Recoveries {
		on(recovery.Run, func(r *Run) {
			r.Holds = slices.DeleteFunc(r.Holds, func(hold *pb.ModelHold) bool {
				return hold.Model == recovery.GetHold().GetModel() && hold.Kind == pb.HoldKind_HOLD_KIND_DOWN
			})
		})
	}
}

func (r *Run) meter(name string, usd float64) {
	meters := r.bucket(metersBucket)
	before := 0.0
	value := meters.get(nameKey(name))
	if value != nil {
		before = math.Float64frombits(key(value).u64(0))
	}
	if usd > before && !math.IsInf(usd, 0) {
		r.SpentUsd += usd - before
		meters.put(nameKey(name), key64(math.Float64bits(usd)))
	}
}

// hold lets a fault that needs a person replace an outage, and never the reverse.
func (r *Run) hold(hold *pb.ModelHold) {
	if hold.GetKind() == pb.HoldKind_HOLD_KIND_UNSPECIFIED || Model(r.Run, r.Plan(), hold.Model) == nil {
		return
	}
	hold.Detail = plain.Clip(hold.Detail, maxDetail)
	i := slices.IndexFunc(r.Holds, func(h *pb.ModelHold) bool { return h.Model == hold.Model })
	switch {
	case i < 0:
		r.Holds = append(r.Holds, hold)
	case r.Holds[i].Kind == pb.HoldKind_HOLD_KIND_DOWN:
		r.Holds[i] = hold
	}
}

// Model finds a model among those that the run's work may call, or gives nil.
func Model(run *sp.Run, p *Plan, name string) *pb.Model {
	for _, set := range run.Sets {
		if set.Queued+set.Running > 0 && set.Model != nil && set.Model.Name == name {
			return set.Model
		}
	}
	return p.Model(name)
}
