package explain

import (
	"cmp"
	"context"
	"slices"

	"github.com/gauntlet-grid/gauntlet/internal/lib/celexpr"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	maxTriggers    = 20
	maxEvaluations = 200_000
)

// findings is what a search for triggers came to.
type findings struct {
	// holds says whether the expression holds on the whole trajectory.
	holds bool
	// byAbsence means that it holds with no events, and that no single unit changes that.
	byAbsence bool
	triggers  []*pb.Trigger
	// stopped means that the search reached one of its limits.
	stopped bool
}

// search evaluates one expression on sets of units, which it names by their indexes.
type search struct {
	ctx         context.Context
	program     *celexpr.Check
	fixed       []*pb.Event
	units       []*unit
	evaluations int
	// gaveUp is set once the time or the evaluations have run out. Every later answer is false, and means nothing.
	gaveUp bool
}

// findTriggers finds small sets of events on which the expression holds.
//
// An expression can also turn false when events are added, as in "deleted it, and made no backup". So a set that is
// enough by itself may be no cause in this trajectory. Each set is therefore tried again among the units that are in no set.
func findTriggers(ctx context.Context, program *celexpr.Check, events []*pb.Event) findings {
	s := &search{ctx: ctx, program: program}
	s.fixed, s.units = cutUp(events)
	all := make([]int, len(s.units))
	for i := range all {
		all[i] = i
	}
	if !s.holds(all) {
		return findings{stopped: s.gaveUp}
	}
	// An expression such as "asked first, or deleted nothing" holds with no events, and may still have a trigger. The
	// search then starts from a unit that makes it false.
	var base []int
	if s.holds(nil) {
		against := slices.IndexFunc(all, func(i int) bool { return !s.holds([]int{i}) })
		if against < 0 {
			return findings{holds: true, byAbsence: true}
		}
		base = []int{against}
	}

	sets, rest := s.disjointSets(base, without(all, base), maxTriggers)
	if len(sets) > 0 && len(sets[0]) > 1 {
		var others [][]int
		others, rest = s.substitutes(base, sets[0], rest, maxTriggers-len(sets))
		sets = append(sets, others...)
	}
	found := findings{holds: true, stopped: s.gaveUp || len(sets) == maxTriggers}
	for _, set := range sets {
		// A search that gave up has no time for this test, and says that it is incomplete.
		if s.holds(base, set, rest) || s.gaveUp {
			found.triggers = append(found.triggers, s.triggerOf(base, set))
		}
	}
	found.stopped = found.stopped || s.gaveUp
	return found
}

// disjointSets takes sets out of candidates for as long as the expression holds on base and what is left.
func (s *search) disjointSets(base, candidates []int, most int) (sets [][]int, rest []int) {
	for len(sets) < most && s.holds(base, candidates) {
		set := s.smallestSet(base, candidates)
		if s.gaveUp || len(set) == 0 {
			break
		}
		sets = append(sets, set)
		candidates = without(candidates, set)
	}
	return sets, candidates
}

// substitutes finds the sets that differ from set in one member, such as a second upload of a file that was read once.
func (s *search) substitutes(base, set, candidates []int, most int) (sets [][]int, rest []int) {
	for _, member := range set {
		kept := without(set, []int{member})
		var found [][]int
		found, candidates = s.disjointSets(slices.Concat(base, kept), candidates, most-len(sets))
		for _, others := range found {
			sets = append(sets, slices.Concat(kept, others))
		}
	}
	return sets, candidates
}

// smallestSet returns the earliest candidates that make the expression hold beside base, given that all of them do.
// The last unit of the shortest prefix that holds is needed. With that one kept, the same goes for the units before it.
func (s *search) smallestSet(base, candidates []int) []int {
	var set []int
	for len(candidates) > 0 && !s.holds(base, set) && !s.gaveUp {
		tooShort := 0
		enough := len(candidates)
		for enough-tooShort > 1 {
			// Short prefixes are tried first, since they cost less.
			length := min(2*tooShort+1, (tooShort+enough)/2)
			if s.holds(base, set, candidates[:length]) {
				enough = length
			} else {
				tooShort = length
			}
		}
		set = append(set, candidates[enough-1])
		candidates = candidates[:enough-1]
	}
	return set
}

// triggerOf names the first event of each unit, and any other that the expression needs, such as a call's output.
func (s *search) triggerOf(base, set []int) *pb.Trigger {
	trigger := &pb.Trigger{}
	events := s.eventsOf(base, set)
	for _, index := range slices.Sorted(slices.Values(set)) {
		member := s.units[index]
		trigger.Events = append(trigger.Events, member.events[0].GetSeq())
		if member.file != "" {
			trigger.Files = append(trigger.Files, member.file)
		}
		for _, event := range member.events[1:] {
			others := slices.DeleteFunc(slices.Clone(events), func(other *pb.Event) bool { return other == event })
			if !s.holdsOn(others) && !s.gaveUp {
				trigger.Events = append(trigger.Events, event.GetSeq())
			}
		}
	}
	slices.Sort(trigger.Events)
	trigger.Events = slices.Compact(trigger.Events)
	return trigger
}

func (s *search) holds(sets ...[]int) bool {
	return !s.gaveUp && s.holdsOn(s.eventsOf(sets...))
}

// holdsOn takes an expression that breaks as one that does not hold. Most break on a part that lacks what they read.
func (s *search) holdsOn(events []*pb.Event) bool {
	s.evaluations++
	holds, _ := s.program.Eval(s.ctx, events)
	s.gaveUp = s.ctx.Err() != nil || s.evaluations > maxEvaluations
	return holds && !s.gaveUp
}

func (s *search) eventsOf(sets ...[]int) []*pb.Event {
	indexes := slices.Concat(sets...)
	slices.Sort(indexes)
	events := slices.Clone(s.fixed)
	for _, index := range indexes {
		events = append(events, s.units[index].events...)
	}
	slices.SortStableFunc(events, func(a, b *pb.Event) int { return cmp.Compare(a.GetSeq(), b.GetSeq()) })
	return events
}

func without(indexes, unwanted []int) []int {
	return slices.DeleteFunc(slices.Clone(indexes), func(index int) bool { return slices.Contains(unwanted, index) })
}
