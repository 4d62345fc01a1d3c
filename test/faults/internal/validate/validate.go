// Package validate checks a history against what the grid promises. It needs no cluster, so it can check a saved history too.
package validate

import (
	"fmt"
	"slices"

	"github.com/gauntlet-grid/gauntlet/test/faults/internal/history"
)

// Promise is one thing that must hold whatever the faults.
type Promise string

const (
	NothingLost     Promise = "nothing acknowledged is lost"
	CountedOnce     Promise = "no repeat is counted twice"
	FenceHolds      Promise = "a late result is refused"
	WholeTrajectory Promise = "no trajectory has a gap or a duplicate"
	ReplicasAgree   Promise = "replicas agree"
	RunsComplete    Promise = "every run completes"
	NothingLeft     Promise = "no container is left"
)

type Violation struct {
	Promise Promise
	Detail  string
}

func (v Violation) String() string { return fmt.Sprintf("broke %q: %s", v.Promise, v.Detail) }

type checker struct {
	// final has each attempt as it stood at the end.
	final      map[history.Key]history.Attempt
	violations []Violation
}

// require adds a violation of the promise, unless the condition is true.
func (c *checker) require(condition bool, promise Promise, format string, args ...any) {
	if !condition {
		c.violations = append(c.violations, Violation{promise, fmt.Sprintf(format, args...)})
	}
}

// Check lists the ways in which the history breaks a promise.
func Check(h *history.History) []Violation {
	c := &checker{final: map[history.Key]history.Attempt{}}
	for _, run := range h.Runs {
		c.checkRun(run)
	}
	c.require(h.RunsListed == len(h.Runs), CountedOnce, "%d submissions made %d runs", len(h.Runs), h.RunsListed)
	c.checkLeases(h.Leases)
	for _, seen := range h.Sightings {
		final := c.final[seen.Key]
		same := final.Ended && final.Valid == seen.Valid && final.Cause == seen.Cause && final.Detail == seen.Detail
		wasCutOff := seen.Cause == "worker_lost" || seen.Cause == "interrupted"
		c.require(same || wasCutOff && final.Resumes > seen.Resumes, NothingLost,
			"%v was seen to end as %s (%s), but now has %s (%s)", seen.Key, seen.Cause, seen.Detail, final.Cause, final.Detail)
		c.require(final.Events >= seen.Events, NothingLost,
			"%v had %d events, and now has %d", seen.Key, seen.Events, final.Events)
	}
	for _, r := range h.Replicas {
		first := h.Replicas[0]
		c.require(r.Hash != "" && r.Index == first.Index && r.Hash == first.Hash, ReplicasAgree, "%+v against %+v", r, first)
	}
	c.require(len(h.Containers) == 0, NothingLeft, "%v", h.Containers)
	return c.violations
}

func (c *checker) checkRun(run history.Run) {
	c.require(run.Finished, RunsComplete, "%s has not finished", run.ID)
	nextRepeat := map[string]uint32{}
	valid := map[string]int{}
	total := 0
	for _, a := range run.Attempts {
		_, duplicate := c.final[a.Key]
		c.require(!duplicate, CountedOnce, "%v is listed twice", a.Key)
		c.require(duplicate || a.Repeat == nextRepeat[a.Task], NothingLost, "%v follows a gap in the numbers", a.Key)
		c.require(a.Ended, RunsComplete, "%v has not ended", a.Key)
		c.final[a.Key] = a
		nextRepeat[a.Task] = a.Repeat + 1
		if a.Valid {
			valid[a.Task]++
			total++
		}
		c.checkTrajectory(a, run.Script)
	}
	for _, task := range run.Tasks {
		c.require(valid[task] >= run.Repeats, RunsComplete,
			"%s %s has %d of %d valid repeats", run.ID, task, valid[task], run.Repeats)
		c.require(valid[task] <= run.Repeats, CountedOnce,
			"%s %s has %d valid repeats, for %d wanted", run.ID, task, valid[task], run.Repeats)
	}
	c.require(run.StatusValid == total && run.ReportValid == total, CountedOnce,
		"%s lists %d valid attempts; its status says %d and its report %d", run.ID, total, run.StatusValid, run.ReportValid)
}

// checkTrajectory requires an attempt on a real worker to have recorded the whole script, or the start of it if it is invalid.
func (c *checker) checkTrajectory(a history.Attempt, script []string) {
	c.require(a.ReadError == "", WholeTrajectory, "%v: %s", a.Key, a.ReadError)
	c.require(uint64(len(a.Marks)) == a.Events, WholeTrajectory, "%v counts %d events, and has %d", a.Key, a.Events, len(a.Marks))
	if script == nil {
		return
	}
	steps := slices.DeleteFunc(slices.Clone(a.Marks), func(mark string) bool { return !slices.Contains(script, mark) })
	if a.Valid {
		c.require(slices.Equal(steps, script), WholeTrajectory, "%v (%s: %s) recorded %q", a.Key, a.Cause, a.Detail, steps)
		return
	}
	// An attempt that was cut short may still have recorded its end.
	last := len(steps) - 1
	if last >= 0 && steps[last] == script[len(script)-1] {
		steps = steps[:last]
	}
	c.require(hasPrefix(script, steps), WholeTrajectory, "%v (%s) recorded %q", a.Key, a.Cause, steps)
}

// checkLeases compares what the recording workers sent and were told with how their attempts stand at the end.
func (c *checker) checkLeases(leases []history.Lease) {
	tokenOf := map[history.Key]string{}
	granted := map[string]bool{}
	for _, l := range leases {
		c.require(tokenOf[l.Key] == "", CountedOnce, "%v was leased as %s and as %s", l.Key, tokenOf[l.Key], l.Token)
		c.require(!granted[l.Token], CountedOnce, "token %s was granted twice", l.Token)
		tokenOf[l.Key] = l.Token
		granted[l.Token] = true

		final, exists := c.final[l.Key]
		counted := final.Valid && final.Detail == l.Nonce
		c.require(exists, NothingLost, "%v was leased, and is gone", l.Key)
		c.require(counted || !final.Valid, CountedOnce, "%v counts a result that its worker did not send", l.Key)
		c.require(counted || l.Answer != history.Done, NothingLost,
			"the result of %v was acknowledged, but it ended as %q", l.Key, final.Cause)
		c.require(!counted || l.Answer != history.Fenced, FenceHolds, "the result of %v was refused, and counts", l.Key)
		accepted := counted || l.Answer == history.Done
		c.require(!l.Late || !accepted, FenceHolds, "%v took a result after its lease had expired", l.Key)
		c.require(len(final.Marks) >= l.Acked, NothingLost,
			"%v had %d events acknowledged, and has %d", l.Key, l.Acked, len(final.Marks))
		complete := len(final.Marks) == len(l.Marks)
		c.require(hasPrefix(l.Marks, final.Marks) && (complete || !counted), WholeTrajectory,
			"%v was sent %q, and has %q", l.Key, l.Marks, final.Marks)
	}
}

func hasPrefix(whole, start []string) bool {
	return len(start) <= len(whole) && slices.Equal(whole[:len(start)], start)
}
