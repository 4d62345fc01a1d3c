package runreport_test

import (
	"context"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/runreport"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

type fixedReport string

func (r fixedReport) Report(context.Context, *pb.GetReportRequest) ([]byte, error) {
	return []byte(r), nil
}

func TestAReportWithNoListOfWarningsIsNotTakenAsHealthy(t *testing.T) {
	old, err := runreport.Fetch(t.Context(), fixedReport(`{"k":1,"agents":[]}`), nil)
	if err != nil || len(old.Warnings) != 1 || old.Warnings[0].Code != "old_coordinator" {
		t.Errorf("with no list: got %+v, %v", old, err)
	}
	healthy, err := runreport.Fetch(t.Context(), fixedReport(`{"k":1,"warnings":[],"agents":[]}`), nil)
	if err != nil || len(healthy.Warnings) != 0 {
		t.Errorf("with an empty list: got %+v, %v", healthy, err)
	}
}
