package state

import (
	"cmp"
	"sync"
)

// revisions remembers the last log entry that touched each run, so that a reader can tell cheaply whether to read a run
// again. It is kept in memory and is no part of the replicated state.
type revisions struct {
	mu sync.Mutex
	// loaded stands for the runs that nothing has touched since the file was opened.
	loaded uint64
	byRun  map[uint64]uint64
}

func (r *revisions) reset(index uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.loaded = index
	r.byRun = map[uint64]uint64{}
}

// record must be called after the commit, so that whoever sees a revision can also read its changes.
func (r *revisions) record(index uint64, touched map[uint64]*Run) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for number, run := range touched {
		if run == nil {
			delete(r.byRun, number)
		} else {
			r.byRun[number] = index
		}
	}
}

// Revision returns the index of a log entry after which the run has not changed. Members may give different numbers for
// one state of a run, but never the same number for two.
func (m *Machine) Revision(run uint64) uint64 {
	m.revisions.mu.Lock()
	defer m.revisions.mu.Unlock()
	return cmp.Or(m.revisions.byRun[run], m.revisions.loaded)
}
