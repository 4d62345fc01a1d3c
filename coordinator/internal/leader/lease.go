package leader

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/query"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// liveLease is a lease that has not ended, with the leader's timer for it. Renewals only move the timer in memory. It is the
// expiry that goes through the log.
type liveLease struct {
	state.Lease
	grantedAt, renewedAt, deadline time.Duration
	// inherited means that the lease is from an earlier term, and that no Acquire in this term has returned it.
	inherited bool
	// confirmed means that the worker has shown, in this term, that it knows of the lease.
	confirmed bool
	// assessed means that the lease's result has already counted for or against the worker.
	assessed bool
	// expiring is set when the lease's expiry is proposed. The expiry may commit some time before the lease leaves the fleet.
	expiring bool
}

// inherit adds the leases that earlier leaders granted. Each gets twice the usual time, because its worker has to find the new
// leader first. A lease may expire late, but never early.
func (f *fleet) inherit(leases []state.Lease) {
	for _, lease := range leases {
		f.get(lease.Worker).leases[lease.Counter] = &liveLease{Lease: lease, inherited: true, deadline: 2 * f.leaseTTL}
	}
}

func (f *fleet) renew(lease *liveLease) {
	lease.renewedAt = f.now
	lease.deadline = f.now + f.leaseTTL
}

// confirm renews a lease that its worker has reported. It returns nil if the token is not that of a live lease of the worker.
func (f *fleet) confirm(w *worker, token *pb.Token, epoch uint64) *liveLease {
	lease := w.leases[token.GetCounter()]
	if lease == nil || token.GetEpoch() != epoch {
		return nil
	}
	f.renew(lease)
	lease.confirmed = true
	return lease
}

func (f *fleet) renewGranted(w *worker, requestID string) (leases []state.Lease) {
	for _, lease := range w.leases {
		if lease.Request == requestID {
			f.renew(lease)
			lease.inherited = false
			leases = append(leases, lease.Lease)
		}
	}
	slices.SortFunc(leases, func(a, b state.Lease) int { return cmp.Compare(a.Counter, b.Counter) })
	return leases
}

// supersedeEarlierWorkers brings forward the deadlines of the leases that an earlier `gauntlet run` of w's run left under
// another worker id, so that the new one does not have to wait them out.
func (f *fleet) supersedeEarlierWorkers(w *worker, live *state.Live) {
	for _, other := range f.workers {
		for counter, lease := range other.leases {
			run := live.Active[state.RunNumber(counter)]
			if other != w && lease.Local && run.GetId() == w.info.Run {
				lease.deadline = min(lease.deadline, f.now+gracePeriod)
			}
		}
	}
}

// abandonUnconfirmed makes the leases that w has had time to report, and has not, expire at the next tick. This spares a
// restarted `gauntlet run` from waiting out leases that it never learned of.
func (f *fleet) abandonUnconfirmed(w *worker) {
	for _, lease := range w.leases {
		if !lease.confirmed && (lease.inherited || f.now-lease.renewedAt > gracePeriod) {
			lease.deadline = f.now
		}
	}
}

// expiry is a lease that is to be ended without a result from its worker.
type expiry struct {
	worker  *worker
	counter uint64
	// neverStarted makes the attempt count as interrupted rather than lost.
	neverStarted bool
	detail       string
}

// overdueLeases marks the leases whose deadlines have passed as expiring, and returns their expiries.
func (f *fleet) overdueLeases() (expiries []expiry) {
	for _, w := range f.workers {
		for counter, lease := range w.leases {
			if lease.deadline > f.now {
				continue
			}
			lease.expiring = true
			calledSince := w.info != nil && w.lastSeen > lease.renewedAt+min(gracePeriod, f.leaseTTL/2)
			neverStarted := calledSince && !lease.confirmed
			detail := fmt.Sprintf("the worker %s stopped reporting it", w.name())
			if neverStarted {
				detail = "the lease never reached its worker"
			}
			expiries = append(expiries, expiry{w, counter, neverStarted, detail})
		}
	}
	return expiries
}

// commitExpiries ends the leases through the log, and removes each from the fleet once its expiry has committed.
func (t *Term) commitExpiries(expiries []expiry) (firstErr error) {
	epoch := t.machine.Live().Epoch
	proposals := make([]*replica.Proposal, len(expiries))
	for i, e := range expiries {
		token := &pb.Token{Epoch: epoch, Counter: e.counter}
		command := &sp.Expire{
			Token:       token,
			Interrupted: e.neverStarted,
			Detail:      e.detail,
			IdleChunks:  query.IdleChunks(t.machine, &pb.Delivery{Token: token}),
		}
		proposals[i] = t.raft.node.Propose(&sp.Command{Body: &sp.Command_Expire{Expire: command}})
	}
	for i, e := range expiries {
		if _, err := t.raft.wait(proposals[i]); err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		t.fleet.mu.Lock()
		delete(e.worker.leases, e.counter)
		t.fleet.mu.Unlock()
	}
	return firstErr
}
