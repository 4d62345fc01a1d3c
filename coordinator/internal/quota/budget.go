package quota

import (
	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// roundingUSD is added to every slice. Sums of prices are not exact, and a slice too small to change such a sum would stall the
// run short of its budget.
const roundingUSD = 1e-9

// budget has, for each worker, how many dollars of a run's unspent budget it may still be able to spend.
type budget map[string]float64

// exchange grants a worker a slice of what is left. A worker starts calls only inside its slice, and the slices never
// add up to more than is left, so a run overshoots by no more than the calls that were in flight. settled is false if the
// worker should ask again soon.
func (b budget) exchange(worker string, use *pb.RunUse, run Run, mayGrow bool) (share *pb.RunShare, settled bool) {
	share = &pb.RunShare{Run: use.GetRun()}
	if run.BudgetUSD <= 0 {
		return share, true
	}
	unspent := max(use.GetHeldUsd()-use.GetSpentUsd(), 0)
	b[worker] = 0 // The worker counts in len(b), but its old claim does not count against it.
	left := max(run.BudgetUSD-run.SpentUSD, 0)
	free := left
	for _, claimed := range b {
		free -= claimed
	}
	// Half is kept back for workers that join later.
	fair := left / float64(2*len(b))
	slice := max(min(fair, free), 0)
	if !mayGrow {
		slice = min(slice, unspent)
	}
	b[worker] = max(slice, unspent)
	share.UntilUsd = proto.Float64(use.GetSpentUsd() + slice)
	if slice > 0 {
		*share.UntilUsd += roundingUSD
	}
	share.Exhausted = left == 0
	return share, share.Exhausted || slice > 0
}
