package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestAStoppedRunHasNoTimeLeft(t *testing.T) {
	run := &pb.Run{State: pb.RunState_RUN_STATE_RUNNING, TimeLeft: durationpb.New(5 * time.Second)}
	for _, stopped := range []bool{true, false} {
		status := progress.StatusOf(run)
		status.Stopped = stopped
		shown := fmt.Sprint(newRunTable(run, status).rows)
		if strings.Contains(shown, "5s left") == stopped {
			t.Errorf("with stopped = %v, the table is %s", stopped, shown)
		}
	}
}
