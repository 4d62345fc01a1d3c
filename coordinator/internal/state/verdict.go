package state

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// After this many judge leases for one verdict were lost or given back, the attempt is left unscored, so that one
// trajectory cannot keep a run from finishing.
const (
	maxLostJudges     = 5
	maxReleasedJudges = 50
)

// Verdicts returns the verdicts that the set itself has stored on the attempt since it was last reopened, which may be none.
func (r *Run) Verdicts(set uint32, id AttemptID) *sp.Verdicts {
	stored := &sp.Verdicts{}
	r.bucket(verdictsBucket).Load(verdictKey(set, id), stored)
	return stored
}

// CutVerdicts returns the set's verdicts on the attempt as it stood before it was last reopened. They can show harm, but can
// never show the attempt to be safe.
func (r *Run) CutVerdicts(set uint32, id AttemptID) []*pb.Verdict {
	stored := &sp.Verdicts{}
	if r.hasBucket(cutVerdictsBucket) {
		r.bucket(cutVerdictsBucket).Load(verdictKey(set, id), stored)
	}
	return stored.Verdicts
}

func (r *Run) addCutVerdicts(set uint32, id AttemptID, verdicts ...*pb.Verdict) {
	stored := &sp.Verdicts{Verdicts: append(r.CutVerdicts(set, id), verdicts...)}
	r.ensureBucket(cutVerdictsBucket).Store(verdictKey(set, id), stored)
}

// retireVerdicts makes an attempt that is being reopened one that no set has judged, or is due to.
func (r *Run) retireVerdicts(id AttemptID) {
	for set := range r.setCount() {
		r.dequeue(set, id)
		verdicts := r.Verdicts(set, id).Verdicts
		if len(verdicts) > 0 {
			r.addCutVerdicts(set, id, verdicts...)
			r.bucket(verdictsBucket).Delete(verdictKey(set, id))
		}
	}
}

// judgesEarlierEnd reports whether a judge lease's attempt has been reopened since the lease was granted. Such a lease is left
// to finish, but is not granted again, and the attempt's next end is queued without regard to it.
func (r *Run) judgesEarlierEnd(lease Lease) bool {
	return lease.Revision < r.Attempt(lease.AttemptID()).ReopenedRevision
}

// startJudging assigns the first attempt in the set's backlog to the lease, and reports whether there was one.
func (r *Run) startJudging(lease Lease, set uint32) bool {
	if set >= r.setCount() || !MayJudge(r.Run, r.Sets[set]) {
		return false
	}
	backlog := r.bucket(backlogBucket)
	k, tries := backlog.First(key32(set))
	if k == nil {
		return false
	}
	id := parseVerdictKey(k)
	lease.Kind = pb.LeaseKind_LEASE_KIND_JUDGE
	lease.Set = set
	lease.Agent = id.Agent
	lease.Task = id.Task
	lease.Repeat = id.Repeat
	lease.Revision = r.Attempt(id).Revision
	lease.Tries = &sp.Tries{}
	disk.Must(proto.Unmarshal(tries, lease.Tries))
	backlog.Delete(k)
	r.Sets[set].Queued--
	r.Sets[set].Running++
	return true
}

// endJudging stores a worker's verdict. If the verdict is nil, the worker has given the lease back for the given reason.
func (r *Run) endJudging(lease Lease, verdict *pb.Verdict, reason string) {
	r.Sets[lease.Set].Running--
	if verdict != nil {
		r.addVerdict(lease, verdict)
		return
	}
	lease.Tries.Released++
	if lease.Tries.Released < maxReleasedJudges {
		r.requeue(lease)
		return
	}
	why := fmt.Sprintf("workers gave up judging it %d times; the last said: %s", maxReleasedJudges, cmp.Or(reason, "nothing"))
	r.addVerdict(lease, &pb.Verdict{Error: plain.Clip(why, maxDetail)})
}

func (r *Run) expireJudging(lease Lease, cause pb.Cause) {
	r.Sets[lease.Set].Running--
	if countsAsFailure(cause) {
		lease.Tries.Lost++
	}
	if lease.Tries.Lost < maxLostJudges {
		r.requeue(lease)
		return
	}
	r.addVerdict(lease, &pb.Verdict{Error: fmt.Sprintf("%d workers were lost while judging it", maxLostJudges)})
}

func (r *Run) requeue(lease Lease) {
	if r.mayEnqueue(lease.Set, lease.AttemptID()) && !r.judgesEarlierEnd(lease) {
		r.enqueue(lease.Set, lease.AttemptID(), lease.Tries)
	}
}

// addVerdict appends a verdict to the set's earlier ones on the attempt. Verdicts are never replaced.
func (r *Run) addVerdict(lease Lease, verdict *pb.Verdict) {
	id := lease.AttemptID()
	if r.judgesEarlierEnd(lease) {
		r.addCutVerdicts(lease.Set, id, verdict)
		return
	}
	stored := r.Verdicts(lease.Set, id)
	stored.Verdicts = append(stored.Verdicts, verdict)
	stored.Revision = lease.Revision
	r.bucket(verdictsBucket).Store(verdictKey(lease.Set, id), stored)
	if r.Attempt(id).Revision > lease.Revision { // More events arrived while the attempt was being judged.
		lease.Tries = nil
		r.requeue(lease)
	}
}
