package local

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/worker"
)

// Job is what a local worker is started for.
type Job struct {
	Run string
	// Slots is zero for the worker's default.
	Slots  int
	Labels map[string]string
	// NoEngine takes only the work that needs no sandbox.
	NoEngine bool
}

// Work runs a worker for one run until ctx ends. Attempts that are then under way end as interrupted.
func (f *Folder) Work(ctx context.Context, job Job) error {
	working, err := f.lock(runLock(job.Run), unix.LOCK_SH)
	if err != nil {
		return err
	}
	defer working.Close()
	name, claim, err := f.claimWorker()
	if err != nil {
		return err
	}
	defer claim.Close()
	credentials, err := creds.Load(f.Credentials(creds.Worker))
	if err != nil {
		return err
	}
	return worker.Run(ctx, worker.Config{
		Data: filepath.Join(f.dir, workersDir, name), Name: name, Coordinators: []string{f.address}, Credentials: credentials,
		Run: job.Run, Slots: job.Slots, Labels: job.Labels, NoEngine: job.NoEngine, TrustSweep: true, Log: f.log,
	})
}

// claimWorker takes the first worker that no process is being. After a crash that is the one that crashed, which has
// the spool to deliver and the containers to remove.
func (f *Folder) claimWorker() (name string, claim *os.File, err error) {
	name = "local"
	for n := 2; ; n++ {
		claim, err = f.tryLock("worker-" + name)
		if !errors.Is(err, errHeld) {
			return name, claim, err
		}
		name = "local-" + strconv.Itoa(n)
	}
}

// Working reports whether any process has a worker for the run.
func (f *Folder) Working(run string) bool {
	probe, err := f.tryLock(runLock(run))
	if err == nil {
		probe.Close()
	}
	return errors.Is(err, errHeld)
}

func runLock(run string) string { return "run-" + filepath.Base(run) }
