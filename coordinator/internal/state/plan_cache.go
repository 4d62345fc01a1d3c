package state

import (
	"slices"
	"sync"

	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

// maxIdlePlans is how many plans are cached besides those of active runs.
const maxIdlePlans = 2

// planCache saves decoding a sweep for each command. An entry is never stale, because a run's number and generation always
// name the same sweep.
type planCache struct {
	mu    sync.Mutex
	plans []*RunPlan // oldest first
}

func (c *planCache) find(run *sp.Run) *RunPlan {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.plans {
		if p.run == run.Number && p.generation == run.Generation {
			return p
		}
	}
	return nil
}

// add caches a plan. It evicts the same run's earlier plans, and the oldest idle ones.
func (c *planCache) add(added *RunPlan, live *Live) {
	c.mu.Lock()
	defer c.mu.Unlock()
	idle := 0
	for i, p := range slices.Backward(c.plans) {
		outdated := p.run == added.run && p.generation <= added.generation
		if !outdated && live.Active[p.run].GetGeneration() == p.generation {
			continue
		}
		idle++
		if outdated || idle > maxIdlePlans {
			c.plans = slices.Delete(c.plans, i, i+1)
		}
	}
	c.plans = append(c.plans, added)
}
