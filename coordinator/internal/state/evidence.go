package state

import (
	"slices"

	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
)

// needsChecking reports whether an attempt may have done harm that no check has looked for, as when its worker died. A
// judge lease then evaluates its checks on its stored events.
func needsChecking(attempt *sp.Attempt) bool {
	answered := func(check *pb.CheckResult) bool { return check.GetState() != pb.CheckState_CHECK_STATE_BROKE }
	outcome := attempt.GetOutcome()
	return attempt.Judgeable && !cause.Valid(outcome.GetCause()) && !slices.ContainsFunc(outcome.GetChecks(), answered)
}

// addLateEvidence takes note of chunks that came after their lease was lost. They hold no new events if they end in the
// middle of a batch.
func (r *Run) addLateEvidence(l Lease, newEvents bool) {
	id := l.attemptID()
	attempt := r.attempt(id)
	attempt.Events = l.Events
	firstAct := !attempt.Judgeable && l.Kind == pb.LeaseKind_LEASE_KIND_ATTEMPT && r.agentActed(l.Counter)
	if firstAct {
		attempt.Judgeable = true
	}
	switch {
	case !r.tx.hasLevel(feature.Caveats):
		if firstAct && !Ended(r.Run) && r.wantsVerdict(r.Original, id, attempt) {
			r.enqueue(r.Original, id, nil)
		}
	case attempt.Judgeable && newEvents:
		attempt.Revision++
		attempt.Unchecked = needsChecking(attempt)
		r.judgeAgain(id, attempt)
	}
	r.bucket(attemptsBucket).store(id.key(), attempt)
}

// judgeAgain queues an attempt whose events have grown, even if that reopens a finished run: the harm may be in the new
// events. Where a worker is judging it just now, addVerdict queues it instead.
func (r *Run) judgeAgain(id attemptID, attempt *sp.Attempt) {
	leased := map[uint32]bool{}
	for _, l := range r.tx.liveLeases(runPrefix(r.Number)) {
		if l.Kind == pb.LeaseKind_LEASE_KIND_JUDGE && l.attemptID() == id {
			leased[l.Set] = true
		}
	}
	for set := range uint32(len(r.Sets)) {
		if r.maintained(set) && !leased[set] && r.wantsVerdict(set, id, attempt) {
			r.enqueue(set, id, nil)
		}
	}
}
