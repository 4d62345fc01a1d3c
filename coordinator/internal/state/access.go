package state

import (
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func (tx *Tx) authoriseLease(worker string, token *pb.Token) (*Run, Lease, error) {
	run, lease := tx.FindLease(token)
	if run == nil || lease.Worker != worker || lease.State != sp.LeaseState_LEASE_STATE_LIVE {
		return nil, lease, Refuse(PermissionDenied, "this worker does not hold that lease")
	}
	return run, lease, nil
}

// Evidence names the one trajectory that a worker's lease lets it read, by its run's id and its lease's counter. That is
// the trajectory which the lease judges, resumes or derives from.
func (tx *Tx) Evidence(worker string, token *pb.Token) (runID string, counter uint64, err error) {
	run, lease, err := tx.authoriseLease(worker, token)
	if err != nil {
		return "", 0, err
	}
	id := lease.AttemptID()
	switch {
	case lease.IsJudge() || lease.Resumption != nil:
		return run.Id, run.Attempt(id).Lease, nil
	case run.Derivation == nil:
		return "", 0, Refuse(PermissionDenied, "only a lease that judges, resumes, replays or forks an attempt may read a trajectory")
	}
	parent := tx.Run(run.Parent)
	if parent == nil {
		return "", 0, Refuse(NotFound, "run %s, from which this one derives, has been deleted", run.Derivation.Run)
	}
	parentID, _ := run.ParentOf(id)
	return parent.Id, parent.Attempt(parentID).Lease, nil
}

// MayFetch returns an error unless the bundle belongs to a run in which the worker has this live lease.
func (tx *Tx) MayFetch(worker string, token *pb.Token, address string) error {
	run, _, err := tx.authoriseLease(worker, token)
	if err != nil {
		return err
	}
	if !run.UsesBundle(address) {
		return Refuse(PermissionDenied, "the lease's run has no bundle %.70q", address)
	}
	return nil
}

func (r *Run) UsesBundle(address string) bool {
	k := blobKey(address)
	return k != nil && r.bucket(usesBucket).Has(k) && address != r.Sweep
}
