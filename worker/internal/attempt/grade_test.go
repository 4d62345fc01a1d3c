package attempt

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/gateway"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

func TestGradingOutlastsAnInterruptionByItsGraceAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent, interrupt := context.WithCancel(t.Context())
		ctx, cancel := withGrace(parent, gradingGrace)
		defer cancel()
		time.Sleep(time.Hour)
		interrupt()
		interrupted := time.Now()
		<-ctx.Done()
		took := time.Since(interrupted)
		if took != gradingGrace {
			t.Errorf("it went on for %v", took)
		}
	})
}

func TestACrashAfterALongSuspensionIsNotTheAgents(t *testing.T) {
	runner := &Runner{Gateway: gateway.New(gateway.Options{})}
	a := runner.newAttempt(t.Context(), Job{Lease: &pb.Lease{}, Task: &pb.Task{}}, func(error) {})
	defer a.Session.Close()
	a.Sandbox = &sandbox.Sandbox{}
	crashed := &ending.End{Cause: pb.Cause_CAUSE_AGENT_CRASHED}
	fault := a.faultBehind(crashed)
	if fault != nil {
		t.Errorf("with no suspension: %v", fault)
	}
	a.clock.longest = time.Minute
	fault = a.faultBehind(crashed)
	if fault == nil || fault.Cause != pb.Cause_CAUSE_INTERRUPTED {
		t.Errorf("after a suspension: %v", fault)
	}
	fault = a.faultBehind(&ending.End{Cause: pb.Cause_CAUSE_FINISHED})
	if fault != nil {
		t.Errorf("an agent that finished: %v", fault)
	}
}
