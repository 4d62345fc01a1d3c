// Package local runs a one-member cluster in a data folder, inside the processes that use it.
//
// The first process to open the folder hosts its coordinator on a loopback port, and later ones dial that port. When
// the host ends, however it ends, one of the others starts the coordinator again on the same port. To clients and
// workers that is an ordinary restart, which they ride out.
package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"time"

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

	// hostLock is held by the host. gateLock is held from before a process tries for hostLock until the address file
	// is right, so that nobody reads the address of an earlier host.
	hostLock = "host"
	gateLock = "gate"

	pollInterval = 20 * time.Millisecond
	// Ports come from below the range that the kernel gives to outgoing connections, so that none of those takes the
	// port between two hosts.
	firstPort, portCount = 20000, 12000
	portTries            = 50
)

// Folder is one process's use of a data folder.
type Folder struct {
	dir     string
	log     zerolog.Logger
	address string

	// These belong to Open, then to tend, then to Close.
	member *coordinator.Member
	hosted *os.File

	stop   context.CancelFunc
	tended chan struct{}
	failed context.Context
}

// Exists reports whether dir has been used as a data folder.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, coordinatorDir))
	return !errors.Is(err, fs.ErrNotExist)
}

// Open makes the folder if there is none, and sees to it that its coordinator runs until Close. ctx bounds only the
// opening.
func Open(ctx context.Context, dir string, log zerolog.Logger) (*Folder, error) {
	f := &Folder{dir: dir, log: log, tended: make(chan struct{})}
	if err := f.create(); err != nil {
		return nil, fmt.Errorf("data folder: %w", err)
	}
	if err := f.attach(ctx); err != nil {
		return nil, fmt.Errorf("data folder %s: %w", dir, err)
	}
	failed, fail := context.WithCancelCause(context.Background())
	tending, stop := context.WithCancel(context.Background())
	f.failed = failed
	f.stop = stop
	go func() {
		defer close(f.tended)
		if err := f.tend(tending); err != nil {
			fail(fmt.Errorf("data folder %s: %w", dir, err))
		}
	}()
	return f, nil
}

func (f *Folder) create() error {
	_, missing := os.Stat(f.dir)
	err := os.MkdirAll(filepath.Join(f.dir, locksDir), 0o700)
	if err != nil || missing == nil {
		return err
	}
	// The folder holds private keys, and by default it lies in the user's project.
	return os.WriteFile(filepath.Join(f.dir, ".gitignore"), []byte("*\n"), 0o600)
}

// Address is where the coordinator listens.
func (f *Folder) Address() string { return f.address }

// Credentials names the folder's own credentials file for a role.
func (f *Folder) Credentials(role creds.Role) string {
	return creds.File(filepath.Join(f.dir, credentialsDir), role)
}

// Failed is cancelled, with the reason as its cause, if the coordinator in this process stops or cannot take over.
func (f *Folder) Failed() context.Context { return f.failed }

// Close hands the coordinator over to whichever process still has the folder open.
func (f *Folder) Close() error {
	f.stop()
	<-f.tended
	if f.member == nil {
		return nil
	}
	return errors.Join(f.member.Close(), f.hosted.Close())
}

// attach becomes the host, or learns the host's address.
func (f *Folder) attach(ctx context.Context) error {
	gate, err := f.tryLock(gateLock)
	for ; errors.Is(err, errHeld); gate, err = f.tryLock(gateLock) {
		if !pause(ctx, pollInterval/4) {
			return ctx.Err()
		}
	}
	if err != nil {
		return err
	}
	defer gate.Close()

	stored, err := os.ReadFile(filepath.Join(f.dir, addressFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	hosted, err := f.tryLock(hostLock)
	if errors.Is(err, errHeld) {
		f.setAddress(string(stored))
		return nil
	}
	if err != nil {
		return err
	}
	if err := f.host(ctx, string(stored)); err != nil {
		hosted.Close()
		return err
	}
	f.hosted = hosted
	return nil
}

// setAddress takes the first address only: clients read it without a lock.
func (f *Folder) setAddress(address string) {
	if f.address == "" {
		f.address = address
	}
}

// host starts the coordinator, at its last address if that is free.
func (f *Folder) host(ctx context.Context, last string) error {
	if err := creds.Init(filepath.Join(f.dir, credentialsDir)); err != nil {
		return err
	}
	credentials, err := creds.Load(f.Credentials(creds.Coordinator))
	if err != nil {
		return err
	}
	config := coordinator.Config{Data: filepath.Join(f.dir, coordinatorDir), Credentials: credentials, Bootstrap: true, Log: f.log}
	if !Exists(f.dir) {
		if err := bootstrap(ctx, config); err != nil {
			return err
		}
	}
	var port uint16
	_, _ = fmt.Sscanf(last, "127.0.0.1:%d", &port) // Anything else leaves no port, and we draw one.
	for try := 1; ; try++ {
		if port < firstPort || try > 1 {
			port = firstPort + rand.N[uint16](portCount)
		}
		config.Listen = fmt.Sprintf("127.0.0.1:%d", port)
		err := f.start(ctx, config)
		if !errors.Is(err, syscall.EADDRINUSE) || try == portTries {
			return err
		}
	}
}

// bootstrap makes the cluster on a passing port. On a fixed one, a new member first waits to hear of an older cluster.
func bootstrap(ctx context.Context, config coordinator.Config) error {
	config.Listen = "127.0.0.1:0"
	member, err := coordinator.Start(ctx, config)
	if err != nil {
		return err
	}
	return member.Close()
}

func (f *Folder) start(ctx context.Context, config coordinator.Config) (err error) {
	if err := os.WriteFile(filepath.Join(f.dir, addressFile), []byte(config.Listen), 0o600); err != nil {
		return err
	}
	f.member, err = coordinator.Start(ctx, config)
	if err == nil {
		f.setAddress(config.Listen)
	}
	return err
}

// tend waits for its turn as the host, and then for the coordinator to fail. It returns nil when ctx ends.
func (f *Folder) tend(ctx context.Context) error {
	for f.member == nil {
		if !pause(ctx, pollInterval) {
			return nil
		}
		err := f.attach(ctx)
		if err != nil && ctx.Err() == nil {
			return err
		}
	}
	stopped := make(chan error, 1)
	go func() { stopped <- f.member.Wait() }()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
		return nil
	}
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
