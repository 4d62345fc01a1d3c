package daemon

import (
	"context"
	"sync"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

type tokenKey struct{ epoch, counter uint64 }

func keyOf(token *pb.Token) tokenKey { return tokenKey{token.GetEpoch(), token.GetCounter()} }

// jobs tracks the leases that are running, and the memory that they may use.
type jobs struct {
	group   sync.WaitGroup
	mu      sync.Mutex
	running map[tokenKey]job
	memory  int64
}

type job struct {
	lease *pb.Lease
	stop  context.CancelCauseFunc
}

func newJobs() *jobs { return &jobs{running: map[tokenKey]job{}} }

// start runs work in the lease's slot, and calls freed once the slot is free again.
func (j *jobs) start(ctx context.Context, lease *pb.Lease, work func(context.Context), freed func()) {
	key := keyOf(lease.GetToken())
	memory := int64(0)
	if lease.GetKind() == pb.LeaseKind_LEASE_KIND_ATTEMPT {
		memory = lease.GetTask().GetMemory() + lease.GetAgent().GetManifest().GetMemory()
	}
	ctx, stop := context.WithCancelCause(ctx)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.running[key] = job{lease, stop}
	j.memory += memory
	j.group.Go(func() {
		work(ctx)
		stop(nil)
		j.mu.Lock()
		delete(j.running, key)
		j.memory -= memory
		j.mu.Unlock()
		freed()
	})
}

// stop ends those of the leases that are still running.
func (j *jobs) stop(tokens []*pb.Token, why error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, token := range tokens {
		if job, ok := j.running[keyOf(token)]; ok {
			job.stop(why)
		}
	}
}

func (j *jobs) stopAll(why error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, job := range j.running {
		job.stop(why)
	}
}

// model finds a model of a run that has a lease here. It returns nil if there is none.
func (j *jobs) model(run, name string) *pb.Model {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, job := range j.running {
		for _, m := range job.lease.GetModels() {
			if job.lease.GetRun() == run && m.GetName() == name {
				return m
			}
		}
	}
	return nil
}

func (j *jobs) load() (running int, memory int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.running), j.memory
}

func (j *jobs) wait() { j.group.Wait() }
