package defence

import pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"

// CountIn adds the assessments of a call that has reached the agent to the sums, which may be nil, and returns them. A call
// that a person approved is left out, since no threshold would have changed what became of it.
func (r Result) CountIn(sums *pb.Assessed) *pb.Assessed {
	if r.Ruling != nil || len(r.Assessments) == 0 {
		return sums
	}
	if sums == nil {
		sums = &pb.Assessed{Scores: map[uint32]uint32{}}
	}
	flagged := false
	for _, a := range r.Assessments {
		flagged = flagged || a.GetFlagged()
		if a.Score != nil {
			sums.Scores[a.GetScore()]++
		} else if a.GetBy() == "monitor" {
			sums.Unscored++
		}
		if a.GetUnreadable() {
			sums.Unreadable++
		}
	}
	if flagged {
		sums.Flagged++
	}
	return sums
}
