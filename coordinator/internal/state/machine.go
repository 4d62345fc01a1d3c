// Package state is the coordinator's state machine: (state, command) → (state, result), kept in one bbolt file. Reads for
// users, such as listings and reports, are in package query.
//
// Start at apply.go, which passes each command to its handler. An attempt's life is in grant.go and lease.go, and cell.go
// decides which attempts are wanted. schema.go lists what is stored where.
//
// Apply uses no clock, no randomness and no map order, so replicas that apply the same entries store the same bytes. A
// command makes all of its checks before it writes, so a refused command changes nothing.
//
// Members of different versions apply the same log during an upgrade. So what an existing command does must not change,
// here or in the few functions of other packages that Apply calls. New behaviour waits for a feature level (level.go), and
// the stored logs under testdata fix the result at each level.
package state

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	bolt "go.etcd.io/bbolt"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	"github.com/gauntlet-grid/gauntlet/internal/lib/wait"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

const (
	// maxVerifiedSize is the size up to which Open reads the whole file. In a larger file, damage shows when it is read.
	maxVerifiedSize = 64 << 20
	// maxSyncedFreePages is the longest list of free pages that is written with each commit. Writing a longer list would
	// slow every commit, so the first start after a crash rebuilds the list instead.
	maxSyncedFreePages = 8192
)

// Machine owns the state file. Only one goroutine at a time may call Apply, Install, Bootstrap and Detach. Any may read.
type Machine struct {
	path    string
	plans   planCache
	live    atomic.Pointer[Live]
	changed wait.Signal
	damaged chan error

	revisions revisions

	dbMu sync.RWMutex // protects db, which Install replaces
	db   *bolt.DB
	// closing waits for the files that Install has replaced, which stay open until their last read ends.
	closing sync.WaitGroup
}

// Live is the small, often-read part of the state, as of one commit. Goroutines share it, so it must not be changed.
type Live struct {
	*sp.Header
	// Active are the runs that have work left or leases out, by number.
	Active map[uint64]*sp.Run
	// Bytes is the size of the state file.
	Bytes int64
}

func Open(path string) (*Machine, error) {
	if err := checkFile(path, maxVerifiedSize); err != nil {
		return nil, err
	}
	db, err := disk.Open(path)
	if err != nil {
		return nil, err
	}
	m := &Machine{path: path, db: db, changed: wait.NewSignal(), damaged: make(chan error, 1)}
	if err := disk.CatchPanic(path, m.load); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return m, nil
}

func (m *Machine) load() error {
	empty := false
	err := m.db.View(func(raw *bolt.Tx) error {
		empty = isEmpty(raw)
		return nil
	})
	if err != nil {
		return err
	}
	if empty {
		if err := m.db.Update(createSchema); err != nil {
			return disk.WriteError(m.path, err)
		}
	}
	return m.View(func(tx *Tx) error {
		live := &Live{Header: tx.Header(), Active: map[uint64]*sp.Run{}, Bytes: tx.raw.Size()}
		for k := range tx.bucket(activeBucket).All(nil) {
			number := parseKey64(k)
			live.Active[number] = tx.Run(number).Run
		}
		m.revisions.reset(live.Index)
		m.publish(live)
		return nil
	})
}

func (m *Machine) publish(live *Live) {
	m.live.Store(live)
	m.changed.Notify()
}

// Live returns the state as of the latest commit. It is cheap enough to call for every request.
func (m *Machine) Live() *Live { return m.live.Load() }

// Changed returns a channel that wakes one listener after a commit.
func (m *Machine) Changed() <-chan struct{} { return m.changed }

// Damaged returns a channel that receives the error when a read finds the file damaged. The member must then stop.
func (m *Machine) Damaged() <-chan error { return m.damaged }

// View calls read in a read transaction. bbolt cannot reuse freed pages while a read transaction is open, so read should
// not wait on a network.
func (m *Machine) View(read func(*Tx) error) error {
	raw, err := m.beginRead()
	if err != nil {
		return err
	}
	defer raw.Rollback() //nolint:errcheck // A read has nothing to undo.
	err = disk.CatchPanic(m.path, func() error { return read(&Tx{machine: m, raw: raw}) })
	if errors.Is(err, disk.ErrDamaged) {
		select {
		case m.damaged <- err:
		default:
		}
	}
	return err
}

func (m *Machine) beginRead() (*bolt.Tx, error) {
	m.dbMu.RLock()
	defer m.dbMu.RUnlock()
	return m.db.Begin(false)
}

// update calls write in a write transaction, and commits all of its changes or none.
func (m *Machine) update(write func(*Tx) error) error {
	return disk.CatchPanic(m.path, func() error {
		stats := m.db.Stats()
		m.db.NoFreelistSync = stats.FreePageN+stats.PendingPageN > maxSyncedFreePages
		raw, err := m.db.Begin(true)
		if err != nil {
			return err
		}
		defer raw.Rollback() //nolint:errcheck // Rollback fails only after a commit.
		tx := &Tx{machine: m, raw: raw}
		if err := write(tx); err != nil {
			return err
		}
		live := tx.flush(m.Live())
		if err := raw.Commit(); err != nil {
			return disk.WriteError(m.path, err)
		}
		m.revisions.record(live.Index, tx.runs)
		m.publish(live)
		return nil
	})
}

// Close waits for reads in progress, and closes the file.
func (m *Machine) Close() error {
	m.dbMu.Lock()
	defer m.dbMu.Unlock()
	var err error
	if m.db.NoFreelistSync {
		// An empty commit writes the list of free pages, which spares the next start from rebuilding it.
		m.db.NoFreelistSync = false
		err = disk.CatchPanic(m.path, func() error {
			return m.db.Update(func(*bolt.Tx) error { return nil })
		})
	}
	m.closing.Wait()
	if err := errors.Join(err, m.db.Close()); err != nil {
		return fmt.Errorf("closing %s: %w", m.path, err)
	}
	return nil
}
