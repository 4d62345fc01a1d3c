package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// scanTally counts a scan's answers about one agent's attempts, whether or not those count towards its figures.
type scanTally struct {
	Scan    string `json:"scan"`
	Agent   string `json:"agent"`
	Yes     int    `json:"yes"`
	No      int    `json:"no"`
	Missing int    `json:"missing"`
}

func printScanResult(ctx context.Context, a *app, r *runner.Runner, plan *runner.ScanPlan) error {
	var tallies []*scanTally
	var spent []scorer.Usage
	var lastError string
	missing := 0
	for attempt, err := range r.Attempts(ctx, &pb.ListAttemptsRequest{Run: plan.Run}) {
		if err != nil {
			return err
		}
		record := scorer.RecordOf(attempt)
		answer, asked := record.Scans[plan.Name]
		if !asked {
			continue
		}
		if len(tallies) == 0 || tallies[len(tallies)-1].Agent != record.Agent {
			tallies = append(tallies, &scanTally{Scan: plan.Name, Agent: record.Agent})
		}
		tally := tallies[len(tallies)-1]
		switch {
		case answer.Answer == nil:
			tally.Missing++
			missing++
			lastError = cmp.Or(answer.Error, lastError)
		case *answer.Answer:
			tally.Yes++
		default:
			tally.No++
		}
		if answer.Usage != nil {
			spent = []scorer.Usage{scorer.TotalUsage(append(spent, *answer.Usage))}
		}
	}
	t := newTable("AGENT", "YES", "NO", "MISSING")
	for _, tally := range tallies {
		t.add(tally.Agent, tally.Yes, tally.No, tally.Missing)
	}
	if err := printList(&a.console, tallies, t); err != nil {
		return err
	}
	a.Notef("%s", describeScanUsage(scorer.TotalUsage(spent)))
	a.Notef("Next: gauntlet attempts %s --where %s, or gauntlet report %[1]s --by %[2]s", plan.Run, plan.Name)
	if missing > 0 {
		return exitf(exitIncomplete, "the scan has no answer for %s. The last reason was: %s\nTo ask again: gauntlet scan %s --name %s",
			progress.Count(missing, "attempt"), cmp.Or(lastError, "it is still awaited"), plan.Run, plan.Name)
	}
	return nil
}

func describeScanUsage(usage scorer.Usage) string {
	text := fmt.Sprintf("These answers took %d input and %d output tokens", usage.InputTokens, usage.OutputTokens)
	if usage.USD == nil {
		return text + "."
	}
	return text + ", or " + plain.Dollars(*usage.USD) + "."
}
