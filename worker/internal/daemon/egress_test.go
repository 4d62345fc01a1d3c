package daemon

import (
	"strings"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/attempt"
)

func TestAWorkerRefusesALeaseThatIsGrantedMoreThanItAllows(t *testing.T) {
	d := &daemon{Config: Config{AllowEgress: []string{"api.corp.test", "packages"}}}
	lease := &pb.Lease{
		Kind: pb.LeaseKind_LEASE_KIND_ATTEMPT,
		Task: &pb.TaskRef{Network: &pb.Network{Agent: []string{"packages"}, Checks: []string{"*.corp.test"}}},
	}
	outcome := d.runAttempt(t.Context(), attempt.Job{Lease: lease, Task: &pb.Task{}}).GetOutcome()
	if outcome.GetCause() != pb.Cause_CAUSE_SANDBOX_ERROR || !strings.Contains(outcome.GetDetail(), "granted *.corp.test, which") {
		t.Errorf("got %v", outcome)
	}
}
