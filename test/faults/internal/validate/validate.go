// Package validate judges a history against what the grid promises. It talks to nothing.
package validate

import (
	"fmt"
	"slices"

	"github.com/gauntlet-grid/gauntlet/test/faults/internal/history"
)

// Promise is one thing that must hold whatever the faults.
type Promise string

const (
	NothingLost   Promise = "nothing acknowledged is lost"
	CountedOnce   Promise = "no repeat is counted twice"
	FenceHolds    Promise = "a late result is refused"
	WholeRecord   Promise = "no trajectory has a gap or a duplicate"
	ReplicasAgree Promise = "replicas agree"
	RunsComplete  Promise = "every run completes"
	NothingLeft   Promise = "no container is left"
)

type Violation struct {
	Promise Promise
	Detail  string
}

func (v Violation) String() string { return fmt.Sprintf("broke %q: %s", v.Promise, v.Detail) }

type judge struct {
	final      map[history.Key]history.Attempt
	violations []Violation
}

func (j *judge) require(holds bool, promise Promise, format string, args ...any) {
	if !holds {
		j.violations = append(j.violations, Violation{promise, fmt.Sprintf(format, args...)})
	}
}

// Check lists the ways in which the history breaks a promise.
func Check(h *history.History) []Violation {
	j := &judge{final: map[history.Key]history.Attempt{}}
	for _, run := range h.Runs {
		j.run(run)
	}
	j.require(h.RunsListed == len(h.Runs), CountedOnce, "%d submissions made %d runs", len(h.Runs), h.RunsListed)
	j.leases(h.Leases)
	for _, seen := range h.Sightings {
		final := j.final[seen.Key]
		same := final.Ended && final.Valid == seen.Valid && final.Cause == seen.Cause && final.Detail == seen.Detail
		j.require(same, NothingLost, "%v was seen to end as %s (%s), but now has %s (%s)", seen.Key, seen.Cause, seen.Detail, final.Cause, final.Detail)
		j.require(final.Events >= seen.Events, NothingLost, "%v had %d events, and now has %d", seen.Key, seen.Events, final.Events)
	}
	for _, r := range h.Replicas {
		first := h.Replicas[0]
		j.require(r.Hash != "" && r.Index == first.Index && r.Hash == first.Hash, ReplicasAgree, "%+v against %+v", r, first)
	}
	j.require(len(h.Containers) == 0, NothingLeft, "%v", h.Containers)
	return j.violations
}

func (j *judge) run(run history.Run) {
	j.require(run.Finished, RunsComplete, "%s has not finished", run.ID)
	numbered := map[string]uint32{}
	valid := map[string]int{}
	total := 0
	for _, a := range run.Attempts {
		_, twice := j.final[a.Key]
		j.require(!twice, CountedOnce, "%v is listed twice", a.Key)
		j.require(twice || a.Repeat == numbered[a.Task], NothingLost, "%v follows a gap in the numbers", a.Key)
		j.require(a.Ended, RunsComplete, "%v has not ended", a.Key)
		j.final[a.Key] = a
		numbered[a.Task] = a.Repeat + 1
		if a.Valid {
			valid[a.Task]++
			total++
		}
		j.trajectory(a, run.Script)
	}
	for _, task := range run.Tasks {
		j.require(valid[task] >= run.Repeats, RunsComplete, "%s %s has %d of %d valid repeats", run.ID, task, valid[task], run.Repeats)
		j.require(valid[task] <= run.Repeats, CountedOnce, "%s %s has %d valid repeats, for %d wanted", run.ID, task, valid[task], run.Repeats)
	}
	j.require(run.StatusValid == total && run.ReportValid == total, CountedOnce,
		"%s lists %d valid attempts; its status says %d and its report %d", run.ID, total, run.StatusValid, run.ReportValid)
}

func (j *judge) trajectory(a history.Attempt, script []string) {
	j.require(a.ReadError == "", WholeRecord, "%v: %s", a.Key, a.ReadError)
	j.require(uint64(len(a.Marks)) == a.Events, WholeRecord, "%v counts %d events, and has %d", a.Key, a.Events, len(a.Marks))
	if script == nil {
		return
	}
	steps := slices.DeleteFunc(slices.Clone(a.Marks), func(mark string) bool { return !slices.Contains(script, mark) })
	if a.Valid {
		j.require(slices.Equal(steps, script), WholeRecord, "%v (%s: %s) recorded %q", a.Key, a.Cause, a.Detail, steps)
		return
	}
	// An attempt that was cut short may still have recorded its end.
	last := len(steps) - 1
	if last >= 0 && steps[last] == script[len(script)-1] {
		steps = steps[:last]
	}
	j.require(startsWith(script, steps), WholeRecord, "%v (%s) recorded %q", a.Key, a.Cause, steps)
}

func (j *judge) leases(leases []history.Lease) {
	holder := map[history.Key]string{}
	granted := map[string]bool{}
	for _, l := range leases {
		j.require(holder[l.Key] == "", CountedOnce, "%v was leased as %s and as %s", l.Key, holder[l.Key], l.Token)
		j.require(!granted[l.Token], CountedOnce, "token %s was granted twice", l.Token)
		holder[l.Key] = l.Token
		granted[l.Token] = true

		final, exists := j.final[l.Key]
		counted := final.Valid && final.Detail == l.Nonce
		j.require(exists, NothingLost, "%v was leased, and is gone", l.Key)
		j.require(counted || !final.Valid, CountedOnce, "%v counts a result that its worker did not send", l.Key)
		j.require(counted || l.Answer != history.Done, NothingLost, "the result of %v was acknowledged, but it ended as %q", l.Key, final.Cause)
		j.require(!counted || l.Answer != history.Fenced, FenceHolds, "the result of %v was refused, and counts", l.Key)
		j.require(!l.Late || !counted && l.Answer != history.Done, FenceHolds, "%v took a result after its lease had expired", l.Key)
		j.require(len(final.Marks) >= l.Acked, NothingLost, "%v had %d events acknowledged, and has %d", l.Key, l.Acked, len(final.Marks))
		j.require(startsWith(l.Marks, final.Marks) && (!counted || len(final.Marks) == len(l.Marks)), WholeRecord,
			"%v was sent %q, and has %q", l.Key, l.Marks, final.Marks)
	}
}

func startsWith(whole, start []string) bool {
	return len(start) <= len(whole) && slices.Equal(whole[:len(start)], start)
}
