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

// Evidence names the one trajectory that a worker's judge lease lets it read, by its run's id and its lease's counter.
func (tx *Tx) Evidence(worker string, token *pb.Token) (runID string, counter uint64, err error) {
	run, lease, err := tx.authoriseLease(worker, token)
	if err != nil {
		return "", 0, err
	}
	if !lease.IsJudge() {
		return "", 0, Refuse(PermissionDenied, "only a judge lease may read a trajectory")
	}
	return run.Id, run.Attempt(lease.AttemptID()).Lease, nil
}

// MayFetch returns an error unless the bundle belongs to a run in which the worker has this live lease.
func (tx *Tx) MayFetch(worker string, token *pb.Token, address string) error {
	run, _, err := tx.authoriseLease(worker, token)
	if err != nil {
		return err
	}
	k := blobKey(address)
	if k == nil || !run.bucket(usesBucket).Has(k) || address == run.Sweep {
		return Refuse(PermissionDenied, "the lease's run has no bundle %.70q", address)
	}
	return nil
}
