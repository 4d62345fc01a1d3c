package throttle

import (
	"slices"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// account is what this process has spent on one run, and the run's latest share of its budget. An account is never
// dropped, because the leader would not count a total that started again from zero.
type account struct {
	// users counts the leases and calls that are using the account.
	users int
	// spent is in dollars and only grows. reported is the last value of it that the leader has stored.
	spent, reported float64
	share           *pb.RunShare
	// round is the report that share answers.
	round uint64
	// exhaustedAt is when the leader first said that the budget is spent. It is zero while there is some left.
	exhaustedAt time.Time
}

func (t *Throttle) accountFor(run string) *account {
	if t.accounts[run] == nil {
		t.accounts[run] = &account{}
	}
	return t.accounts[run]
}

func (a *account) canSpend() bool {
	return a.share != nil && (a.share.UntilUsd == nil || a.spent < a.share.GetUntilUsd())
}

// Exchange passes a report to send and puts the grant that it returns in force. If send fails, the last grant stays,
// and the news goes out again next time. Only one Exchange may run at a time.
func (t *Throttle) Exchange(send func(*pb.QuotaUse) (*pb.QuotaGrant, error)) error {
	use := t.buildReport()
	grant, err := send(use)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.acknowledge(use.GetNews())
	t.applyGrant(grant)
	return nil
}

// buildReport makes the next report for the leader, and drops the pools that are no longer in use.
func (t *Throttle) buildReport() *pb.QuotaUse {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.round++
	now := time.Now()
	use := &pb.QuotaUse{}
	for name, p := range t.pools {
		if len(p.members) == 0 && !p.used && !p.retryAt.After(now) {
			p.timer.Stop()
			delete(t.pools, name)
			continue
		}
		use.Pools = append(use.Pools, p.takeReport(name, now))
	}
	news := &pb.QuotaNews{Meter: t.meterID, Recoveries: slices.Clone(t.recoveries)}
	for run, a := range t.accounts {
		if a.spent > a.reported {
			news.Spends = append(news.Spends, &pb.Spend{Run: run, Usd: a.spent})
		}
		if a.users == 0 {
			a.share = nil
			continue
		}
		use.Runs = append(use.Runs, &pb.RunUse{Run: run, SpentUsd: a.spent, HeldUsd: a.share.GetUntilUsd()})
	}
	for _, pending := range t.holds {
		news.Faults = append(news.Faults, pending.hold)
	}
	if len(news.Spends)+len(news.Faults)+len(news.Recoveries) > 0 {
		use.News = news
	}
	return use
}

// acknowledge marks news as stored by the leader. Whatever came up after the report was built stays to be sent.
func (t *Throttle) acknowledge(news *pb.QuotaNews) {
	for _, spend := range news.GetSpends() {
		t.accounts[spend.GetRun()].reported = spend.GetUsd()
	}
	sent := len(news.GetFaults())
	for _, pending := range t.holds[:sent] {
		close(pending.acknowledged)
	}
	t.holds = slices.Delete(t.holds, 0, sent)
	t.recoveries = slices.Delete(t.recoveries, 0, len(news.GetRecoveries()))
}

func (t *Throttle) applyGrant(grant *pb.QuotaGrant) {
	now := time.Now()
	for _, share := range grant.GetRuns() {
		a := t.accountFor(share.GetRun())
		if !share.GetExhausted() {
			a.exhaustedAt = time.Time{}
		} else if a.exhaustedAt.IsZero() {
			a.exhaustedAt = now
		}
		a.share = share
		a.round = t.round
	}
	for _, share := range grant.GetPools() {
		p := t.pools[share.GetPool()]
		if p != nil {
			p.refill(now)
			p.share = share
			p.pausedUntil = now.Add(share.GetPause().AsDuration())
		}
	}
	for _, p := range t.pools {
		t.admit(p)
	}
}
