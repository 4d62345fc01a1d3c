package leader

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	tick = 250 * time.Millisecond
	// forgetAfter is how long a lost worker stays listed.
	forgetAfter = 10 * time.Minute
)

// watch keeps the term's clock and expires leases. The clock counts ticks, so it stands still while the process is
// stopped or the host sleeps: workers are not blamed for a silence in which they could not have been heard.
func (t *Term) watch() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-t.ctx.Done():
			return
		case <-ticker.C:
		}
		// What cannot be committed now is found again at the next tick.
		if err := t.expire(t.advance()); err != nil {
			t.log.Debug().Err(err).Msg("cannot expire leases")
		}
		t.wakeDispatcher()
	}
}

func (t *Term) advance() (expiries []expiry) {
	live := t.machine.Live()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.now += tick
	for id, w := range t.workers {
		silence := t.now - w.seen
		if silence > t.leaseTTL && !w.lost && !w.left && w.info != nil {
			t.lose(w)
		}
		for counter, h := range w.leases {
			switch {
			case h.deadline > t.now:
			case !h.confirmed && w.info != nil && w.seen > h.heard+min(settleTime, t.leaseTTL/2):
				expiries = append(expiries, t.expiry(w, counter, true, "the lease never reached its worker"))
			default:
				expiries = append(expiries, t.expiry(w, counter, false, fmt.Sprintf("the worker %s stopped reporting it", w.name())))
			}
		}
		if len(w.leases) == 0 && w.request == nil && (w.left || w.info == nil && t.now > settleTime || silence > forgetAfter) {
			delete(t.workers, id)
		}
	}
	maps.DeleteFunc(t.failures, func(task taskID, _ *taskFailures) bool { return live.Active[task.run] == nil })
	t.samplePaces(live)
	t.advanceInquiries(live)
	return expiries
}

func (t *Term) lose(w *worker) {
	t.log.Warn().Str("worker", w.name()).Int("leases", len(w.leases)).Msg("a worker is lost")
	w.lost = true
	w.calls = nil
	w.settleDrain()
	t.ledger.Forget(w.id)
}

type expiry struct {
	worker  *worker
	command *sp.Expire
}

func (t *Term) expiry(w *worker, counter uint64, interrupted bool, detail string) expiry {
	w.leases[counter].expiring = true
	return expiry{w, &sp.Expire{Token: &pb.Token{Epoch: t.machine.Live().Epoch, Counter: counter}, Interrupted: interrupted, Detail: detail}}
}

func (t *Term) expire(expiries []expiry) (failed error) {
	proposals := make([]*replica.Proposal, len(expiries))
	for i, e := range expiries {
		proposals[i] = t.node.Propose(&sp.Command{Body: &sp.Command_Expire{Expire: e.command}})
	}
	for i, e := range expiries {
		_, err := t.wait(proposals[i])
		failed = cmp.Or(failed, err)
		if err == nil {
			t.mu.Lock()
			delete(e.worker.leases, e.command.Token.Counter)
			t.mu.Unlock()
		}
	}
	return failed
}
