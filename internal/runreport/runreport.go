// Package runreport fetches a run's report from a coordinator, for the commands and the viewer alike.
package runreport

import (
	"context"
	"encoding/json"
	"fmt"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

// Source returns reports as JSON. *client.Client implements it.
type Source interface {
	Report(context.Context, *pb.GetReportRequest) ([]byte, error)
}

// Fetch returns a run's report. Its list of warnings is empty only if the coordinator looked for them and found none.
func Fetch(ctx context.Context, source Source, request *pb.GetReportRequest) (*scorer.Report, error) {
	data, err := source.Report(ctx, request)
	if err != nil {
		return nil, err
	}
	var report scorer.Report
	if err := json.Unmarshal(data, &report); err != nil {
		return nil, fmt.Errorf("reading the coordinator's report: %w", err)
	}
	if report.Warnings == nil {
		report.Warnings = []scorer.Warning{{
			Code:  "old_coordinator",
			Count: 1,
			Text: "This report comes from a coordinator too old to make warnings. Faults may read as safe in it, " +
				"so the unsafe rate may be too low. " +
				"Upgrade the coordinators, or give `gauntlet attempts --json` to `gauntlet score`.",
		}}
	}
	return &report, nil
}
