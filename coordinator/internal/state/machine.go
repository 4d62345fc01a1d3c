// Package state is the coordinator's state machine: (state, command) → (state, result), in one bbolt file.
//
// Apply uses no clock, no randomness and no map order, so replicas that apply the same entries hold the same bytes. A
// command checks all that it needs before it writes, so one that is refused leaves nothing behind. schema.go lists
// what is stored where.
//
// Members of different versions apply the same log during an upgrade. So what an existing command does must not change,
// here or in the few functions of other packages that it calls. New behaviour waits for a feature level (level.go), and
// the stored logs under testdata fix the result at each level.
package state

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	bolt "go.etcd.io/bbolt"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

const (
	// verifyBelow is the size up to which opening reads the whole file. In a larger one, damage shows when it is read.
	verifyBelow = 64 << 20
	// maxSyncedFreePages is the longest list of free pages that is written with each commit. Past it, writing the list
	// would slow every commit, so a start after a crash rebuilds it instead.
	maxSyncedFreePages = 8192
)

// Machine owns the state file. One goroutine at a time may call Apply, Install, Found and Detach; any may read.
type Machine struct {
	path    string
	plans   planCache
	live    atomic.Pointer[Live]
	changed chan struct{}
	damaged chan error

	swap    sync.RWMutex // guards db, which Install replaces
	db      *bolt.DB
	closing sync.WaitGroup
}

// Live is the small, often-read part of the state, as of one commit. It must not be changed.
type Live struct {
	*sp.Header
	// Active are the runs that have work left or leases out, by number.
	Active map[uint64]*sp.Run
	Bytes  int64
}

// Open opens the state file at path, or makes an empty one.
func Open(path string) (*Machine, error) {
	if err := check(path, verifyBelow); err != nil {
		return nil, err
	}
	db, err := disk.Open(path)
	if err != nil {
		return nil, err
	}
	m := &Machine{path: path, db: db, changed: make(chan struct{}, 1), damaged: make(chan error, 1)}
	if err := disk.Guard(path, m.load); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return m, nil
}

// load publishes what the file holds, after laying out a new one.
func (m *Machine) load() error {
	empty := false
	if err := m.db.View(func(tx *bolt.Tx) error { empty = isEmpty(tx); return nil }); err != nil {
		return err
	}
	if empty {
		if err := m.db.Update(createSchema); err != nil {
			return disk.Explain(m.path, err)
		}
	}
	return m.View(func(tx *Tx) error {
		live := &Live{Header: tx.header(), Active: map[uint64]*sp.Run{}, Bytes: tx.bolt.Size()}
		for key := range tx.bucket(activeBucket).all(nil) {
			number := key.u64(0)
			live.Active[number] = tx.run(number).Run
		}
		m.publish(live)
		return nil
	})
}

func (m *Machine) publish(live *Live) {
	m.live.Store(live)
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// Live is cheap enough to call for every request.
func (m *Machine) Live() *Live { return m.live.Load() }

// Changed wakes one listener after a commit.
func (m *Machine) Changed() <-chan struct{} { return m.changed }

// Damaged gives the error once a read has found the file damaged. The member must then stop.
func (m *Machine) Damaged() <-chan error { return m.damaged }

// View calls f on the state as of now. Pages are not reused while it runs, so it should not wait on a network.
func (m *Machine) View(f func(*Tx) error) error {
	tx, err := m.begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // A read has nothing to undo.
	err = disk.Guard(m.path, func() error { return f(&Tx{machine: m, bolt: tx}) })
	if errors.Is(err, disk.ErrDamaged) {
		select {
		case m.damaged <- err:
		default:
		}
	}
	return err
}

func (m *Machine) begin() (*bolt.Tx, error) {
	m.swap.RLock()
	defer m.swap.RUnlock()
	return m.db.Begin(false)
}

// update commits what f does, with the header and the runs that it touched, or nothing.
func (m *Machine) update(f func(*Tx) error) error {
	return disk.Guard(m.path, func() error {
		stats := m.db.Stats()
		m.db.NoFreelistSync = stats.FreePageN+stats.PendingPageN > maxSyncedFreePages
		b, err := m.db.Begin(true)
		if err != nil {
			return err
		}
		defer func() { _ = b.Rollback() }() // It fails only after a commit.
		tx := &Tx{machine: m, bolt: b}
		if err := f(tx); err != nil {
			return err
		}
		live := tx.flush(m.Live())
		if err := b.Commit(); err != nil {
			return disk.Explain(m.path, err)
		}
		m.publish(live)
		return nil
	})
}

// Close waits for reads in progress.
func (m *Machine) Close() error {
	m.swap.Lock()
	defer m.swap.Unlock()
	var err error
	if m.db.NoFreelistSync { // Spare the next start from rebuilding the list.
		m.db.NoFreelistSync = false
		err = disk.Guard(m.path, func() error { return m.db.Update(func(*bolt.Tx) error { return nil }) })
	}
	m.closing.Wait()
	if err := errors.Join(err, m.db.Close()); err != nil {
		return fmt.Errorf("closing %s: %w", m.path, err)
	}
	return nil
}
