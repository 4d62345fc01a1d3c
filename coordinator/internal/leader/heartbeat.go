package leader

import (
	"context"
	"slices"
	"time"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/plan"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/quota"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Heartbeat renews the leases that a worker lists. It writes to the log only when the worker has news or is leaving.
func (t *Term) Heartbeat(ctx context.Context, workerID string, beat *pb.HeartbeatRequest) (*pb.HeartbeatResponse, error) {
	if err := t.claimIdentity(workerID, beat.GetWorker().GetLocation()); err != nil {
		return nil, err
	}
	reply := &pb.HeartbeatResponse{FeatureLevel: t.machine.Live().Level()}
	doubtful := t.renew(workerID, beat, reply)
	if len(doubtful) > 0 {
		err := t.machine.View(func(tx *state.Tx) error {
			for _, token := range doubtful {
				if tx.Fenced(workerID, token) {
					reply.Fenced = append(reply.Fenced, token)
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	news := beat.GetQuota().GetNews()
	if news != nil {
		for _, change := range slices.Concat(news.Faults, news.Recoveries) {
			change.Hold = feature.LowerHold(change.Hold, reply.FeatureLevel)
		}
		if err := t.commit(&sp.Command{Body: &sp.Command_News{News: news}}); err != nil {
			return nil, err
		}
	}
	if beat.Leaving {
		return reply, t.leave(ctx, workerID)
	}
	t.updateLimits(beat.Quota)
	reply.Quota = t.ledger.Exchange(time.Now(), workerID, beat.Quota, t.facts(beat.Worker))
	reply.Quota.Probes = append(reply.Quota.Probes, t.exchangeProbes(workerID, beat.GetQuota().GetNews().GetRecoveries())...)
	return reply, nil
}

// renew gives the tokens that only the state file can settle.
func (t *Term) renew(workerID string, beat *pb.HeartbeatRequest, reply *pb.HeartbeatResponse) (doubtful []*pb.Token) {
	live := t.machine.Live()
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.meet(workerID, beat.Worker)
	for _, token := range beat.Held {
		h := w.leases[token.Counter]
		run := live.Active[state.RunOf(token.Counter)]
		if h == nil || token.Epoch != live.Epoch {
			doubtful = append(doubtful, token)
			continue
		}
		t.hear(h)
		h.confirmed = true
		switch {
		case run == nil || h.expiring:
			doubtful = append(doubtful, token)
		case run.State == pb.RunState_RUN_STATE_CANCELLED:
			reply.Cancelled = append(reply.Cancelled, token)
		}
	}
	if w.asked && w.info.Run != "" {
		t.dropUnlisted(w)
	}
	if w.info.Draining {
		w.settleDrain()
	}
	reply.Drain = w.drained != nil
	reply.Decisions = w.exchangeCalls(beat.Approvals)
	return doubtful
}

// dropUnlisted spares a restarted `gauntlet run` from waiting out the leases that it never learned of.
func (t *Term) dropUnlisted(w *worker) {
	for _, h := range w.leases {
		if !h.confirmed && (h.inherited || t.now-h.heard > settleTime) {
			h.deadline = t.now
		}
	}
}

// leave ends what a worker that is stopping was granted and never saw.
func (t *Term) leave(ctx context.Context, workerID string) error {
	if err := t.withdraw(ctx, workerID, nil); err != nil {
		return err
	}
	t.mu.Lock()
	w := t.worker(workerID)
	w.left = true
	w.calls = nil
	w.settleDrain()
	var expiries []expiry
	for counter := range w.leases {
		expiries = append(expiries, t.expiry(w, counter, true, "its worker stopped before starting it"))
	}
	t.log.Info().Str("worker", w.name()).Msg("a worker has left")
	t.mu.Unlock()
	t.ledger.Forget(workerID)
	return t.expire(expiries)
}

func (t *Term) facts(info *pb.WorkerInfo) quota.Facts {
	live := t.machine.Live()
	facts := quota.Facts{Run: func(id string) quota.Run {
		for _, run := range live.Active {
			if run.Id == id {
				return quota.Run{BudgetUSD: run.BudgetUsd, SpentUSD: run.SpentUsd}
			}
		}
		return quota.Run{}
	}}
	for _, run := range live.Active {
		for _, hold := range run.Holds {
			if hold.Kind != pb.HoldKind_HOLD_KIND_DOWN || info == nil || info.Run != "" && info.Run != run.Id {
				continue
			}
			p := t.machine.Plan(run)
			if p == nil {
				continue
			}
			model := state.Model(run, p, hold.Model)
			needs := plan.ModelNeeds(model)
			if model != nil && needs.Equipped(info) {
				facts.Down = append(facts.Down, &pb.Probe{Run: run.Id, Model: model})
			}
		}
	}
	return facts
}
