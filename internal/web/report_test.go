package web

import (
	"fmt"
	"strings"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

func TestReportGridLeavesOutExcludedTasksAndHugeRuns(t *testing.T) {
	write := func(tasks int) string {
		var page strings.Builder
		err := WriteReport(&page, &scorer.Report{K: 1, Excluded: []scorer.Exclusion{{Task: "t1"}}}, func(yield func(*pb.Attempt, error) bool) {
			for i := range tasks {
				if !yield(&pb.Attempt{Key: &pb.AttemptKey{Task: fmt.Sprint("t", i)}, Status: pb.Status_STATUS_VALID}, nil) {
					return
				}
			}
		})
		if err != nil {
			t.Fatal(err)
		}
		_, data, _ := strings.Cut(page.String(), `"rows":`)
		data, _, _ = strings.Cut(data, "</script>")
		return data
	}
	got := write(2)
	if !strings.Contains(got, `"t0"`) || !strings.Contains(got, `"counted":true`) || strings.Contains(got, `"t1"`) {
		t.Errorf("got %s", got)
	}
	got = write(maxReportAttempts + 1)
	if !strings.HasPrefix(got, "null") || !strings.Contains(got, `"too_many":true`) {
		t.Errorf("got %.200s", got)
	}
}
