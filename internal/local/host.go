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

	"github.com/gauntlet-grid/gauntlet/coordinator"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
)

const (
	// The host has hostLockName for as long as it runs the coordinator.
	hostLockName = "host"
	// A process has gateLockName from before it tries for the host's lock until the address file is right, so that no
	// process reads the address of an earlier host.
	gateLockName = "gate"

	hostPollInterval = 20 * time.Millisecond
	gatePollInterval = 5 * time.Millisecond

	// The coordinator's port lies below the range that the kernel gives to outgoing connections, so that no such connection
	// takes the port between two hosts.
	firstPort    = 20000
	portCount    = 12000
	maxPortTries = 50
)

// hostOrJoin makes this process the host if there is none, and otherwise learns the host's address.
func (f *Folder) hostOrJoin(ctx context.Context) error {
	gate := f.newLock(gateLockName)
	if _, err := gate.TryLockContext(ctx, gatePollInterval); err != nil {
		return err
	}
	defer gate.Close()

	lastAddress, err := os.ReadFile(filepath.Join(f.dir, addressFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	hostLock, err := f.tryLock(hostLockName)
	if errors.Is(err, errLocked) {
		f.setAddressOnce(string(lastAddress))
		return nil
	}
	if err != nil {
		return err
	}
	if err := f.becomeHost(ctx, string(lastAddress)); err != nil {
		hostLock.Close()
		return err
	}
	f.hostLock = hostLock
	return nil
}

// setAddressOnce ignores every address but the first, because clients read the field without a mutex.
func (f *Folder) setAddressOnce(address string) {
	if f.address == "" {
		f.address = address
	}
}

// becomeHost starts the coordinator at its last address, or on a random port if that address is taken.
func (f *Folder) becomeHost(ctx context.Context, lastAddress string) error {
	if err := creds.Init(filepath.Join(f.dir, credentialsDir)); err != nil {
		return err
	}
	credentials, err := creds.Load(f.CredentialsFile(creds.Coordinator))
	if err != nil {
		return err
	}
	config := coordinator.Config{
		Data:        filepath.Join(f.dir, coordinatorDir),
		Credentials: credentials,
		Bootstrap:   true,
		Log:         f.log,
	}
	if !Exists(f.dir) {
		if err := bootstrap(ctx, config); err != nil {
			return err
		}
	}
	var port uint16
	_, _ = fmt.Sscanf(lastAddress, "127.0.0.1:%d", &port) // Any other text leaves the port at zero.
	for try := 1; ; try++ {
		if port < firstPort || try > 1 {
			port = firstPort + rand.N[uint16](portCount)
		}
		config.Listen = fmt.Sprintf("127.0.0.1:%d", port)
		if err := os.WriteFile(filepath.Join(f.dir, addressFile), []byte(config.Listen), 0o600); err != nil {
			return err
		}
		f.member, err = coordinator.Start(ctx, config)
		if err == nil {
			f.setAddressOnce(config.Listen)
		}
		if !errors.Is(err, syscall.EADDRINUSE) || try == maxPortTries {
			return err
		}
	}
}

// bootstrap founds the cluster on a port that the kernel chooses, and stops it again. On a fixed port, a new member would
// first wait to hear from an older cluster.
func bootstrap(ctx context.Context, config coordinator.Config) error {
	config.Listen = "127.0.0.1:0"
	member, err := coordinator.Start(ctx, config)
	if err != nil {
		return err
	}
	return member.Close()
}

// supervise waits until this process can become the host, and then until its coordinator fails. It returns nil when ctx ends.
func (f *Folder) supervise(ctx context.Context) error {
	for f.member == nil {
		select {
		case <-time.After(hostPollInterval):
		case <-ctx.Done():
			return nil
		}
		err := f.hostOrJoin(ctx)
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
