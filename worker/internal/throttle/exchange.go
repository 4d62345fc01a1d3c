package throttle

import (
	"slices"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// account is one run's meter and what the leader last said of the run. It is never dropped, because a meter that
// started again from zero would not be counted.
type account struct {
	users int
	// spent only grows; reported is the part of it that the leader has stored.
	spent, reported float64
	share           *pb.RunShare
	// round is the report that share answers.
	round       uint64
	exhaustedAt time.Time
}

func (t *Throttle) account(run string) *account {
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
	use := t.report()
	grant, err := send(use)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.acknowledge(use.GetNews())
	t.apply(grant)
	return nil
}

func (t *Throttle) report() *pb.QuotaUse {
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
		use.Pools = append(use.Pools, p.report(name, now))
	}
	news := &pb.QuotaNews{Meter: t.meter, Recoveries: slices.Clone(t.recoveries)}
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
	for _, f := range t.faults {
		news.Faults = append(news.Faults, f.hold)
	}
	if len(news.Spends)+len(news.Faults)+len(news.Recoveries) > 0 {
		use.News = news
	}
	return use
}

func (t *Throttle) acknowledge(news *pb.QuotaNews) {
	for _, spend := range news.GetSpends() {
		t.accounts[spend.GetRun()].reported = spend.GetUsd()
	}
	heard := len(news.GetFaults())
	for _, f := range t.faults[:heard] {
		close(f.heard)
	}
	t.faults = slices.Delete(t.faults, 0, heard)
	t.recoveries = slices.Delete(t.recoveries, 0, len(news.GetRecoveries()))
}

func (t *Throttle) apply(grant *pb.QuotaGrant) {
	now := time.Now()
	for _, share := range grant.GetRuns() {
		a := t.account(share.GetRun())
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
			p.share, p.pausedUntil = share, now.Add(share.GetPause().AsDuration())
		}
	}
	for _, p := range t.pools {
		t.admit(p)
	}
}
