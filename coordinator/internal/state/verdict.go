package state

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// After this many judge leases for one verdict were lost or given back, the attempt is left unscored, so that one
// trajectory cannot keep a run from finishing.
const (
	maxLostJudges     = 5
	maxReleasedJudges = 50
)

func verdictKey(set uint32, id attemptID) key { return key32(set, id.agent, id.repeat, id.task) }

func verdictAttempt(k key) attemptID { return attemptID{cellID{k.u32(1), k.u32(3)}, k.u32(2)} }

// judges reports whether the set's judge has a rubric for the task. It does not ask the scorer, because Apply depends on
// the answer and the scorer may change between releases.
func judges(set *sp.VerdictSet, task *pb.TaskRef) bool {
	judge := set.GetJudge()
	rubric := cmp.Or(judge.GetCustom().GetName(), judge.GetRubric(), task.GetRubric())
	return judge.GetModel() != "" && rubric != ""
}

// recheck gives the bundle whose checks the set evaluates on this attempt's stored events, if any.
func (r *Run) recheck(set uint32, id attemptID, attempt *sp.Attempt, task *pb.TaskRef) string {
	s := r.Sets[set]
	if s.Rescored && (s.ChecksInvalid || cause.Valid(attempt.GetOutcome().GetCause())) {
		changed := r.bucket(rechecksBucket).get(key32(set, id.task))
		if changed != nil {
			return string(changed)
		}
	}
	// A set with no judge of its own shows its base's checks.
	if attempt.Unchecked && r.judgedBy(set) == set {
		return task.Bundle
	}
	return ""
}

// wantsVerdict reports whether the set is to get a verdict of its own on the attempt.
func (r *Run) wantsVerdict(set uint32, id attemptID, attempt *sp.Attempt) bool {
	if !attempt.Judgeable {
		return false
	}
	_, task, planned := r.Plan().places(id.cellID)
	return planned && r.covers(set, id, attempt, r.Plan().Tasks[task])
}

// covers is wantsVerdict for an attempt at this task, whether or not the sweep still has its cell.
func (r *Run) covers(set uint32, id attemptID, attempt *sp.Attempt, task *pb.TaskRef) bool {
	return attempt.Judgeable && (judges(r.Sets[set], task) || r.recheck(set, id, attempt, task) != "")
}

func (r *Run) enqueue(set uint32, id attemptID, tries *sp.Tries) {
	backlog := r.bucket(backlogBucket)
	k := verdictKey(set, id)
	if !backlog.has(k) {
		backlog.store(k, tries)
		r.Sets[set].Queued++
	}
}

// enqueueWhere queues each attempt that the set wants, that no worker is judging, and that is due or has had events since
// its last verdict. Due gets the attempt's verdicts so far, still encoded, or nil: in a large run nearly all have one, and
// decoding is most of the cost.
func (r *Run) enqueueWhere(set uint32, due func(verdicts []byte) bool) {
	s := r.Sets[set]
	if s.Judge == nil && !s.Rescored && r.Totals.Invalid == 0 {
		return
	}
	leased := map[attemptID]bool{}
	for _, l := range r.tx.liveLeases(runPrefix(r.Number)) {
		if l.Kind == pb.LeaseKind_LEASE_KIND_JUDGE && l.Set == set {
			leased[l.attemptID()] = true
		}
	}
	attempt := &sp.Attempt{}
	for k, value := range r.bucket(attemptsBucket).all(nil) {
		id := attemptID{cellID{k.u32(0), k.u32(2)}, k.u32(1)}
		if leased[id] {
			continue
		}
		isDue := due(r.bucket(verdictsBucket).get(verdictKey(set, id)))
		if !isDue && !r.mayBeRevised(id) {
			continue
		}
		must(proto.Unmarshal(value, attempt))
		if r.wantsVerdict(set, id, attempt) && (isDue || r.storedVerdicts(set, id).Revision < attempt.Revision) {
			r.enqueue(set, id, nil)
		}
	}
}

// mayBeRevised is cheaper than decoding the attempt. Only an invalid one can have had late events.
func (r *Run) mayBeRevised(id attemptID) bool {
	return r.Totals.Invalid > 0 && !cause.Valid(causeOf(r.cell(id.cellID).ends[id.repeat]))
}

// storedVerdicts is empty if the set has none on the attempt.
func (r *Run) storedVerdicts(set uint32, id attemptID) *sp.Verdicts {
	stored := &sp.Verdicts{}
	r.bucket(verdictsBucket).load(verdictKey(set, id), stored)
	return stored
}

func missing(verdicts []byte) bool { return verdicts == nil }

func missingOrFailed(verdicts []byte) bool {
	var stored sp.Verdicts
	must(proto.Unmarshal(verdicts, &stored))
	return missing(verdicts) || stored.Verdicts[len(stored.Verdicts)-1].Error != ""
}

// requeueFailedVerdicts also catches up a rescored set with attempts that came after it.
func (r *Run) requeueFailedVerdicts(set uint32) {
	if r.maintained(set) {
		r.enqueueWhere(set, missingOrFailed)
	}
}

// maintained is false for the set of a judge that the sweep no longer has.
func (r *Run) maintained(set uint32) bool { return set == r.Original || r.Sets[set].Rescored }

// Judged reports whether the set's backlog may be leased. A cancelled run judges only what it was asked to rescore.
func Judged(run *sp.Run, set *sp.VerdictSet) bool { return !run.Cancelled || set.Rescored }

func (r *Run) startJudging(l Lease, set uint32) bool {
	if int(set) >= len(r.Sets) || !Judged(r.Run, r.Sets[set]) {
		return false
	}
	backlog := r.bucket(backlogBucket)
	k, value := backlog.first(key32(set))
	if k == nil {
		return false
	}
	id := verdictAttempt(k)
	l.Kind = pb.LeaseKind_LEASE_KIND_JUDGE
	l.Set = set
	l.Tries = &sp.Tries{}
	l.Agent = id.agent
	l.Task = id.task
	l.Repeat = id.repeat
	l.Revision = r.attempt(id).Revision
	must(proto.Unmarshal(value, l.Tries))
	backlog.remove(k)
	r.Sets[set].Queued--
	r.Sets[set].Running++
	return true
}

// endJudging takes a verdict, or with none the reason why the lease was given back.
func (r *Run) endJudging(l Lease, verdict *pb.Verdict, reason string) {
	r.Sets[l.Set].Running--
	if verdict != nil {
		r.addVerdict(l, verdict)
		return
	}
	l.Tries.Released++
	if l.Tries.Released < maxReleasedJudges {
		r.requeue(l)
		return
	}
	why := fmt.Sprintf("workers gave up judging it %d times; the last said: %s", maxReleasedJudges, cmp.Or(reason, "nothing"))
	r.addVerdict(l, &pb.Verdict{Error: plain.Clip(why, maxDetail)})
}

func (r *Run) loseJudging(l Lease, blameless bool) {
	r.Sets[l.Set].Running--
	if !blameless {
		l.Tries.Lost++
	}
	if l.Tries.Lost < maxLostJudges {
		r.requeue(l)
		return
	}
	r.addVerdict(l, &pb.Verdict{Error: fmt.Sprintf("%d workers were lost while judging it", maxLostJudges)})
}

func (r *Run) requeue(l Lease) {
	_, planned := r.laneOf(l.attemptID().cellID)
	if planned && r.maintained(l.Set) {
		r.enqueue(l.Set, l.attemptID(), l.Tries)
	}
}

func (r *Run) addVerdict(l Lease, verdict *pb.Verdict) {
	id := l.attemptID()
	stored := r.storedVerdicts(l.Set, id)
	stored.Verdicts = append(stored.Verdicts, verdict)
	stored.Revision = l.Revision
	r.bucket(verdictsBucket).store(verdictKey(l.Set, id), stored)
	if r.attempt(id).Revision > l.Revision { // More events came while it was being judged.
		l.Tries = nil
		r.requeue(l)
	}
}

// dropUnplanned takes from the set's backlog what is no longer to be judged.
func (r *Run) dropUnplanned(set uint32) {
	backlog := r.bucket(backlogBucket)
	for _, k := range slices.Backward(backlog.keys(key32(set))) {
		_, planned := r.laneOf(verdictAttempt(k).cellID)
		if !planned || !r.maintained(set) {
			backlog.remove(k)
			r.Sets[set].Queued--
		}
	}
}
