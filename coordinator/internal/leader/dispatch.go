package leader

import (
	"slices"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

// maxRound bounds the leases of one round, and so how long its commit holds up others.
const maxRound = 4096

// grant is one request's part of a round.
type grant struct {
	*request
	command  *sp.Grant
	proposal *replica.Proposal
	// What is still free as picks are added.
	slots  int
	memory int64
}

// dispatch matches waiting requests with work, in rounds. One round commits before the next is planned, so each sees
// exact counters, and the busier the fleet is, the more requests share a round.
func (t *Term) dispatch() {
	for {
		select {
		case <-t.ctx.Done():
			return
		case <-t.wake:
		case <-t.machine.Changed():
		}
		if err := t.round(); err != nil {
			pause(t.ctx, retryPause)
			t.wakeDispatcher()
		}
	}
}

func (t *Term) round() (err error) {
	t.mu.Lock()
	t.requests = slices.DeleteFunc(t.requests, (*request).finished)
	idle := len(t.requests) == 0
	t.mu.Unlock()
	if idle {
		return nil
	}
	grants := t.plan(t.offers())
	for _, g := range grants {
		g.proposal = t.node.Propose(&sp.Command{Body: &sp.Command_Grant{Grant: g.command}})
	}
	for _, g := range grants {
		result, failed := t.wait(g.proposal)
		if failed != nil {
			err = failed
		}
		t.mu.Lock()
		for _, lease := range result.Leases {
			h := &held{Lease: lease, granted: t.now}
			t.hear(h)
			g.worker.leases[lease.Counter] = h
		}
		g.granting = false
		if len(result.Leases) > 0 || g.unwanted {
			g.finish()
		}
		t.mu.Unlock()
	}
	return err
}

// plan deals work out like cards, one lease to each request in turn, so that a small run spreads over the fleet.
func (t *Term) plan(offers []*offer) []*grant {
	if len(offers) == 0 {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, o := range offers {
		o.deferredRoom = t.inquiries[o.run.Number].room(o.run.Totals.Running)
	}
	open := t.openGrants()
	var grants []*grant
	for dealt := 0; len(open) > 0 && dealt < maxRound; {
		open = slices.DeleteFunc(open, func(g *grant) bool {
			o, q := t.choose(offers, g)
			if q == nil {
				return true
			}
			if g.command == nil {
				w := g.worker
				g.granting, g.command = true, &sp.Grant{Worker: w.id, WorkerName: w.name(), Request: g.id, Local: w.info.Run != ""}
				grants = append(grants, g)
			}
			g.command.Picks = append(g.command.Picks, o.take(q))
			g.slots = g.slots - 1
			g.memory = g.memory - q.needs.Memory
			dealt = dealt + 1
			return g.slots == 0
		})
	}
	return grants
}

// openGrants lists the requests that may be given work, those of workers under suspicion last.
func (t *Term) openGrants() []*grant {
	var trusted, suspects []*grant
	for _, r := range t.requests {
		w := r.worker
		if r.finished() || !t.isReady(w) || w.onProbation() && len(w.leases) > 0 {
			continue
		}
		g := &grant{request: r, slots: r.slots, memory: max(0, r.memory)}
		if w.onProbation() {
			g.slots = 1
		}
		if w.suspect() {
			suspects = append(suspects, g)
		} else {
			trusted = append(trusted, g)
		}
	}
	return append(trusted, suspects...)
}

// choose takes from the run that has the fewest leases out, among those with work that the worker can do.
func (t *Term) choose(offers []*offer, g *grant) (best *offer, from *queue) {
	for _, o := range offers {
		if o.left == 0 || best != nil && o.leased >= best.leased || !g.worker.worksFor(o.run) {
			continue
		}
		q := t.chooseQueue(o, g)
		if q != nil {
			best = o
			from = q
		}
	}
	return best, from
}

func (t *Term) chooseQueue(o *offer, g *grant) (best *queue) {
	w := g.worker
	for i := range o.queues {
		q := &o.queues[i]
		if q.left == 0 || best != nil && !q.before(best) || q.needs.Memory > g.memory || !q.needs.Suits(w.info) {
			continue
		}
		if q.kind == sp.Queue_QUEUE_DEFERRED && o.deferredRoom == 0 {
			continue
		}
		// A cell's next try goes to a worker that has not been failing, if there is one.
		nextTry := q.kind == sp.Queue_QUEUE_TOP_UP || q.kind == sp.Queue_QUEUE_DEFERRED
		if nextTry && w.suspect() && t.healthyOther(w, o.run, q.needs) {
			continue
		}
		best = q
	}
	return best
}
