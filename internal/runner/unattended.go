package runner

import (
	"fmt"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// UnattendedError says that a run in the data folder has work left, and that no process has a worker for it. The coordinator
// cannot tell this, since it does not see processes end.
func UnattendedError(run *pb.Run) error {
	command := "`gauntlet run` on its sweep"
	scans := unfinishedScans(run)
	switch {
	case run.GetOnlyScanning() && len(scans) > 0:
		command = "`" + commandToScanOn(run.GetId(), scans[0].GetName()) + "`"
	case run.GetDerivation() != nil:
		command = commandToGoOn(run)
	}
	return fmt.Errorf("no process is working on this run; %s goes on with it", command)
}

// unattendedGrace gives a `gauntlet run` that was started a moment ago the time to start its worker.
const unattendedGrace = 10 * time.Second

// IsUnattended reports whether UnattendedError is true of the run.
func (r *Runner) IsUnattended(run *pb.Run) bool {
	return r.Folder != nil && !progress.Ended(run) && !r.Folder.HasWorker(run.GetId())
}

// StatusOf is progress.StatusOf, corrected for a run that is unattended.
func (r *Runner) StatusOf(run *pb.Run) progress.Status {
	status := progress.StatusOf(run)
	if r.IsUnattended(run) {
		status.Stopped = run.GetState() == pb.RunState_RUN_STATE_RUNNING
		status.Waiting = append(status.Waiting, UnattendedError(run).Error())
		status.SecondsLeft = nil
	}
	return status
}

// NewUnattendedCheck returns a check for Follow, which fails once the run has been unattended for a while.
func (r *Runner) NewUnattendedCheck() func(*pb.Run) error {
	lastAttended := time.Now()
	return func(run *pb.Run) error {
		if !r.IsUnattended(run) {
			lastAttended = time.Now()
		} else if time.Since(lastAttended) > unattendedGrace {
			return UnattendedError(run)
		}
		return nil
	}
}
