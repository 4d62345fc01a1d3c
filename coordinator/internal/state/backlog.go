package state

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
)

// JudgesTask reports whether the set has a judge, and that judge has a rubric for the task.
//
// The scorer makes the same decision, but Apply depends on the answer and the scorer may change between releases. So this is
// a frozen copy, and a test checks that the two agree.
func JudgesTask(set *sp.VerdictSet, task *pb.TaskRef) bool {
	judge := set.GetJudge()
	rubric := cmp.Or(judge.GetCustom().GetName(), judge.GetRubric(), task.GetRubric())
	return judge.GetModel() != "" && rubric != ""
}

// RecheckBundle returns the address of the bundle whose checks the set evaluates on the attempt's stored events, or "".
func (r *Run) RecheckBundle(setIndex uint32, id AttemptID, attempt *sp.Attempt, task *pb.TaskRef) string {
	set := r.Sets[setIndex]
	if IsScan(set) {
		return ""
	}
	if set.Rescored && (set.ChecksInvalid || cause.Valid(attempt.GetOutcome().GetCause())) {
		changed := r.bucket(rechecksBucket).Get(key32(setIndex, id.Task))
		if changed != nil {
			return string(changed)
		}
	}
	// A checks-only set leaves the task's unchanged checks to its base.
	if attempt.Unchecked && !IsChecksOnly(set) {
		return task.Bundle
	}
	return ""
}

// Covers reports whether the set has something of its own to say about the attempt, by its judge, by checks or as a scan.
func (r *Run) Covers(set uint32, id AttemptID, attempt *sp.Attempt, task *pb.TaskRef) bool {
	if IsScan(r.Sets[set]) {
		return attempt.Outcome != nil && r.AsksAbout(set, id)
	}
	if r.inheritsVerdicts(set) && !cause.Valid(attempt.GetOutcome().GetCause()) {
		return false // The parent's verdict is not about an attempt that stopped short.
	}
	return attempt.Judgeable && (JudgesTask(r.Sets[set], task) || r.RecheckBundle(set, id, attempt, task) != "")
}

// wantsVerdict reports whether a judge lease is to give the set its verdict on the attempt.
func (r *Run) wantsVerdict(set uint32, id AttemptID, attempt *sp.Attempt) bool {
	_, task, inSweep := r.Plan().Indexes(id.CellID)
	return inSweep && !r.inheritsVerdicts(set) && r.Covers(set, id, attempt, r.Plan().Tasks[task])
}

// enqueue adds an attempt to the set's backlog of verdicts to make, unless it is there already. Tries is nil the first time.
func (r *Run) enqueue(set uint32, id AttemptID, tries *sp.Tries) {
	backlog := r.bucket(backlogBucket)
	k := verdictKey(set, id)
	if !backlog.Has(k) {
		backlog.Store(k, tries)
		r.Sets[set].Queued++
	}
}

func (r *Run) dequeue(set uint32, id AttemptID) {
	backlog := r.bucket(backlogBucket)
	k := verdictKey(set, id)
	if backlog.Has(k) {
		backlog.Delete(k)
		r.Sets[set].Queued--
	}
}

func (r *Run) beingJudged(set uint32) map[AttemptID]bool {
	attempts := map[AttemptID]bool{}
	for _, lease := range r.tx.liveLeases(r.leasePrefix()) {
		if lease.IsJudge() && lease.Set == set && !r.judgesEarlierEnd(lease) {
			attempts[lease.AttemptID()] = true
		}
	}
	return attempts
}

// enqueueWhere queues each attempt that the set wants and that no worker is judging, if isDue says so or if events have
// arrived since the attempt's last verdict.
//
// isDue gets the attempt's verdicts so far, or nil. They are still encoded, because in a large run nearly every attempt has a
// verdict and decoding is most of the cost.
func (r *Run) enqueueWhere(set uint32, isDue func(verdicts []byte) bool) {
	if r.Sets[set].Judge == nil && !r.Sets[set].Rescored && r.Totals.Invalid == 0 {
		return // The set covers no attempt.
	}
	leased := r.beingJudged(set)
	attempt := &sp.Attempt{}
	for k, value := range r.bucket(attemptsBucket).All(nil) {
		id := parseAttemptKey(k)
		due := isDue(r.bucket(verdictsBucket).Get(verdictKey(set, id)))
		if leased[id] || !due && !r.mayHaveLateEvents(id) {
			continue
		}
		disk.Must(proto.Unmarshal(value, attempt))
		if r.wantsVerdict(set, id, attempt) && (due || r.Verdicts(set, id).Revision < attempt.Revision) {
			r.enqueue(set, id, nil)
		}
	}
}

// mayHaveLateEvents rules out most attempts without decoding them, because only an invalid attempt can have late events.
func (r *Run) mayHaveLateEvents(id AttemptID) bool {
	return r.Totals.Invalid > 0 && !cause.Valid(causeOf(r.cell(id.CellID).ends[id.Repeat]))
}

func isMissing(verdicts []byte) bool { return verdicts == nil }

func isMissingOrFailed(verdicts []byte) bool {
	var stored sp.Verdicts
	disk.Must(proto.Unmarshal(verdicts, &stored))
	return isMissing(verdicts) || stored.Verdicts[len(stored.Verdicts)-1].Error != ""
}

func (r *Run) mayEnqueue(set uint32, id AttemptID) bool {
	return r.Plan().Has(id.CellID) && r.isMaintained(set)
}

// pruneBacklog removes what is no longer to be judged, after the sweep has changed.
func (r *Run) pruneBacklog(set uint32) {
	for _, k := range slices.Backward(r.bucket(backlogBucket).Keys(key32(set))) {
		id := parseVerdictKey(k)
		if !r.mayEnqueue(set, id) {
			r.dequeue(set, id)
		}
	}
}
