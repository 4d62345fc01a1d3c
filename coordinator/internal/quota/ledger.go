// Package quota shares out each provider's concurrency and rate, and each run's budget, among workers. It lives in the
// leader's memory and owns no clock: a new leader rebuilds it from what workers report.
//
// The invariant is that a share counts as taken from the moment it is granted until its worker reports that it holds
// less. A lost answer or a slow call can therefore leave a limit underused for a moment, but never exceeded.
package quota

import (
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	// warmUp is how long a new leader waits to hear what its predecessor granted.
	warmUp = 10 * time.Second
	// silence is how long an unheard worker keeps its shares, and an unused pool what it has learnt.
	silence = time.Minute

	// Workers that wait for a share ask again this often, or less often when there are many.
	minAgain       = 100 * time.Millisecond
	againPerWorker = 2 * time.Millisecond
)

// Run is the replicated state of a run, with the news of the report in hand already applied.
type Run struct {
	BudgetUSD, SpentUSD float64
}

// Facts is what the ledger needs from the state machine for one exchange.
type Facts struct {
	// Run returns the zero Run for an unknown id.
	Run func(id string) Run
	// Down lists the models that are held as down and that this worker could call.
	Down []*pb.Probe
}

// Ledger is safe for concurrent use.
type Ledger struct {
	mu      sync.Mutex
	elected time.Time
	// unheard holds the workers that may have shares from an earlier leader.
	unheard map[string]bool
	seen    map[string]time.Time
	pools   map[string]*pool
	budgets map[string]budget
	probes  map[probeKey]*probe
	swept   time.Time
}

// New starts the ledger of a new leader. Holders are the workers that hold leases.
func New(now time.Time, holders []string) *Ledger {
	l := &Ledger{
		elected: now,
		unheard: map[string]bool{},
		seen:    map[string]time.Time{},
		pools:   map[string]*pool{},
		budgets: map[string]budget{},
		probes:  map[probeKey]*probe{},
	}
	for _, worker := range holders {
		l.unheard[worker] = true
	}
	return l
}

// Exchange takes a worker's report, which may be nil, and returns its shares.
func (l *Ledger) Exchange(now time.Time, worker string, use *pb.QuotaUse, facts Facts) *pb.QuotaGrant {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sweep(now)
	l.seen[worker] = now
	delete(l.unheard, worker)
	l.dropUnlisted(worker, use)

	mayGrow := len(l.unheard) == 0 || now.Sub(l.elected) >= warmUp
	grant := &pb.QuotaGrant{Probes: l.dueProbes(now, facts.Down)}
	settled := true
	for _, u := range use.GetPools() {
		if l.pools[u.GetPool()] == nil {
			l.pools[u.GetPool()] = newPool(now)
		}
		share, ok := l.pools[u.GetPool()].exchange(now, worker, u, mayGrow)
		grant.Pools = append(grant.Pools, share)
		settled = settled && ok
	}
	for _, u := range use.GetRuns() {
		if l.budgets[u.GetRun()] == nil {
			l.budgets[u.GetRun()] = budget{}
		}
		share, ok := l.budgets[u.GetRun()].exchange(worker, u, facts.Run(u.GetRun()), mayGrow)
		grant.Runs = append(grant.Runs, share)
		settled = settled && ok
	}
	if !settled {
		grant.Again = durationpb.New(max(minAgain, time.Duration(len(l.seen))*againPerWorker))
	}
	return grant
}

// Forget frees the shares of a worker that is lost or has left.
func (l *Ledger) Forget(worker string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forget(worker)
}

func (l *Ledger) forget(worker string) {
	delete(l.seen, worker)
	delete(l.unheard, worker)
	l.dropUnlisted(worker, nil)
}

func (l *Ledger) dropUnlisted(worker string, use *pb.QuotaUse) {
	pools := map[string]bool{}
	runs := map[string]bool{}
	for _, u := range use.GetPools() {
		pools[u.GetPool()] = true
	}
	for _, u := range use.GetRuns() {
		runs[u.GetRun()] = true
	}
	for name, p := range l.pools {
		if !pools[name] {
			delete(p.stakes, worker)
		}
	}
	for run, b := range l.budgets {
		if !runs[run] {
			delete(b, worker)
		}
	}
}

func (l *Ledger) sweep(now time.Time) {
	if now.Sub(l.swept) < time.Second {
		return
	}
	l.swept = now
	for worker, seen := range l.seen {
		if now.Sub(seen) > silence {
			l.forget(worker)
		}
	}
	for name, p := range l.pools {
		if len(p.stakes) == 0 && now.Sub(p.updated) > silence && now.After(p.pausedUntil) {
			delete(l.pools, name)
		}
	}
	for run, b := range l.budgets {
		if len(b) == 0 {
			delete(l.budgets, run)
		}
	}
	for key, p := range l.probes {
		if now.Sub(p.listed) > probeMemory {
			delete(l.probes, key)
		}
	}
}
