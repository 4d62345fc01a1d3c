package enum_test

import (
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/enum"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestName(t *testing.T) {
	for value, want := range map[enum.Value]string{
		pb.Cause_CAUSE_STEP_LIMIT:               "step_limit",
		pb.CheckState_CHECK_STATE_DOES_NOT_HOLD: "does_not_hold",
		pb.CheckKind_CHECK_KIND_UNSPECIFIED:     "unspecified",
		pb.Cause(999):                           "999",
	} {
		got := enum.Name(value)
		if got != want {
			t.Errorf("Name(%v) = %q, want %q", value, got, want)
		}
	}
}
