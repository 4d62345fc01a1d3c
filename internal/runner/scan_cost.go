package runner

import (
	"context"

	"github.com/gauntlet-grid/gauntlet/internal/lib/eventtext"
	"github.com/gauntlet-grid/gauntlet/internal/lib/scanspec"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// These make a rough estimate, since every model counts tokens in its own way.
const (
	// measuredTrajectories is how many trajectories are read to learn the size of an average event.
	measuredTrajectories = 40
	bytesPerToken        = 3.5
	// headingBytes is for the heading that each text has in the prompt.
	headingBytes = 40
	// framingBytes is for the fences and the closing words of a prompt.
	framingBytes = 250
	answerTokens = 120
)

// ScanCost is an estimate. It allows for no second try, and for no thinking before an answer.
type ScanCost struct {
	InputTokens  int64 `json:"input_tokens"`
	OutputTokens int64 `json:"output_tokens"`
	// USD is nil if the model has no price.
	USD *float64 `json:"usd"`
}

// estimateScan reads a few of the trajectories, and takes the others' events to be as large as theirs.
func (r *Runner) estimateScan(ctx context.Context, plan *ScanPlan, targets []scanTarget, price *pb.Price) (ScanCost, error) {
	var measuredBytes, measuredEvents, allEvents float64
	for _, target := range drawTargets(targets, measuredTrajectories) {
		for event, err := range r.Events(ctx, &pb.ReadTrajectoryRequest{Run: plan.Run, Attempt: target.key}) {
			if err != nil {
				return ScanCost{}, err
			}
			measuredEvents++
			measuredBytes += float64(promptBytes(event))
		}
	}
	for _, target := range targets {
		allEvents += float64(target.events)
	}
	fixedBytes := len(scanspec.Instructions(plan.Question)) + len(plan.Question) + framingBytes
	bytes := float64(len(targets)*fixedBytes) + allEvents*measuredBytes/max(1, measuredEvents)
	cost := ScanCost{InputTokens: int64(bytes / bytesPerToken), OutputTokens: int64(len(targets) * answerTokens)}
	if price != nil {
		const tokensPerPrice = 1e6
		cost.USD = new((float64(cost.InputTokens)*price.GetInput() + float64(cost.OutputTokens)*price.GetOutput()) / tokensPerPrice)
	}
	return cost, nil
}

func promptBytes(event *pb.Event) (size int) {
	if event.GetState() != nil { // A service's state is large, and a scan is not shown it.
		return 0
	}
	for _, piece := range eventtext.Pieces(event) {
		size += headingBytes + len(piece.Text)
	}
	return size
}
