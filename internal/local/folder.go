// Package local runs a one-member cluster in a data folder, inside the processes that use the folder.
//
// The first process to open the folder is the host: it runs the coordinator on a loopback port, and later processes dial
// that port. When the host ends, for whatever reason, one of the others becomes the host and starts the coordinator again on
// the same port. To clients and workers that is an ordinary restart, which they ride out.
//
// Start with Open. host.go has the choice of the host, and work.go runs a worker.
package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
	"github.com/rs/zerolog"

	"github.com/gauntlet-grid/gauntlet/coordinator"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
)

const (
	credentialsDir = "credentials"
	coordinatorDir = "coordinator"
	workersDir     = "workers"
	locksDir       = "locks"
	addressFile    = "address"
)

// Folder is one process's use of a data folder.
type Folder struct {
	dir     string
	log     zerolog.Logger
	address string

	// member and hostLock are nil unless this process is the host. They need no mutex: Open uses them first, then the
	// supervisor, and Close only once the supervisor has ended.
	member   *coordinator.Member
	hostLock *flock.Flock

	supervisor     sync.WaitGroup
	stopSupervisor context.CancelFunc
	failed         context.Context
}

// Exists reports whether dir has been used as a data folder.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, coordinatorDir))
	return !errors.Is(err, fs.ErrNotExist)
}

// Open creates the folder if there is none, and ensures that its coordinator runs until Close. ctx bounds only the opening.
func Open(ctx context.Context, dir string, log zerolog.Logger) (*Folder, error) {
	if err := create(dir); err != nil {
		return nil, fmt.Errorf("data folder: %w", err)
	}
	f := &Folder{dir: dir, log: log}
	if err := f.hostOrJoin(ctx); err != nil {
		return nil, fmt.Errorf("data folder %s: %w", dir, err)
	}
	failed, fail := context.WithCancelCause(context.Background())
	f.failed = failed
	supervisorCtx, stop := context.WithCancel(context.Background())
	f.stopSupervisor = stop
	f.supervisor.Go(func() {
		if err := f.supervise(supervisorCtx); err != nil {
			fail(fmt.Errorf("data folder %s: %w", dir, err))
		}
	})
	return f, nil
}

func create(dir string) error {
	_, err := os.Stat(dir)
	existed := err == nil
	err = os.MkdirAll(filepath.Join(dir, locksDir), 0o700)
	if err != nil || existed {
		return err
	}
	// The folder holds private keys, and by default it lies in the user's project.
	return os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600)
}

func (f *Folder) Address() string { return f.address }

func (f *Folder) CredentialsFile(role creds.Role) string {
	return creds.File(filepath.Join(f.dir, credentialsDir), role)
}

// Failed returns a context that is cancelled, with the reason as its cause, if the coordinator in this process stops, or if
// this process cannot take over as the host.
func (f *Folder) Failed() context.Context { return f.failed }

// Close stops the coordinator if this process is the host. Another process that has the folder open then takes over.
func (f *Folder) Close() error {
	f.stopSupervisor()
	f.supervisor.Wait()
	if f.member == nil {
		return nil
	}
	return errors.Join(f.member.Close(), f.hostLock.Close())
}
