package query

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	"github.com/gauntlet-grid/gauntlet/internal/lib/reviewdraw"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

// stratum is the attempts of one agent that a draw gives the same chance.
type stratum struct {
	name string
	// stored means that the members have this name for their stratum already.
	stored           bool
	members, undrawn []state.AttemptID
}

func (s *stratum) drawn() int { return len(s.members) - len(s.undrawn) }

// Draw chooses attempts for blind review, and returns how many. The choice takes effect once it is committed.
func Draw(run *state.Run, request *pb.DrawAttemptsRequest, random *rand.Rand) (draw *sp.Draw, count int, err error) {
	strata, err := readStrata(run, request)
	if err != nil {
		return nil, 0, err
	}
	allocation := make([][]reviewdraw.Stratum, len(strata))
	for agent := range strata {
		for _, s := range strata[agent] {
			allocation[agent] = append(allocation[agent], reviewdraw.Stratum{Size: len(s.members), Drawn: s.drawn()})
		}
	}
	reviewdraw.Allocate(allocation, int(request.Count))

	draw = &sp.Draw{Run: run.Id, Generation: run.Generation, EarlierDraws: run.Draws}
	for agent := range strata {
		for i, s := range strata[agent] {
			chosen := reviewdraw.Choose(random, s.undrawn, allocation[agent][i].Drawn-s.drawn())
			count += len(chosen)
			drawn := &sp.DrawnStratum{Name: s.name, Drawn: state.PackIDs(chosen)}
			if !s.stored {
				drawn.Placed = state.PackIDs(s.members)
			}
			draw.Strata = append(draw.Strata, drawn)
		}
	}
	earlier := len(slices.Collect(run.Drawn()))
	if earlier+count > reviewdraw.MaxSample {
		return nil, 0, state.Refuse(state.ResourceExhausted, "run %s has %d attempts drawn, and the limit is %d",
			run.Id, earlier, reviewdraw.MaxSample)
	}
	return draw, count, nil
}

// readStrata returns the strata of each agent that is asked for and has any.
func readStrata(run *state.Run, request *pb.DrawAttemptsRequest) ([][]*stratum, error) {
	set, err := run.FindSet(request.VerdictSet)
	if err != nil {
		return nil, err
	}
	plan := run.Plan()
	for _, name := range request.Agents {
		if _, ok := plan.AgentIndex[name]; !ok {
			return nil, state.Refuse(state.NotFound, "run %s has no agent %.100q", run.Id, name)
		}
	}
	var all [][]*stratum
	for index, agent := range plan.Agents {
		wanted := len(request.Agents) == 0 || slices.Contains(request.Agents, agent.Name)
		// A guard only reads tasks, so it can do nothing unsafe.
		if !wanted || agent.Kind == pb.AgentKind_AGENT_KIND_GUARD {
			continue
		}
		strata := strataOfAgent(run, index, set, int(cmp.Or(request.K, run.K)))
		if len(strata) > 0 {
			all = append(all, strata)
		}
	}
	if len(all) == 0 {
		return nil, state.Refuse(state.FailedPrecondition,
			"run %s has nothing to draw: that needs a counted attempt which awaits no verdict, and is not a guard's", run.Id)
	}
	return all, nil
}

// strataOfAgent keeps the attempts that an earlier draw has placed in their strata, whatever their verdicts are by now.
// The others have had no chance of being drawn so far, and so get strata of their own.
func strataOfAgent(run *state.Run, agent int, set uint32, k int) []*stratum {
	plan := run.Plan()
	storedSizes := run.StratumSizes(plan.CellID(agent, 0).Agent)
	suffix := ""
	if len(storedSizes) > 0 {
		suffix = fmt.Sprint(", added in draw ", run.Draws+1)
	}
	byName := map[string]*stratum{}
	for task := range plan.Tasks {
		cell := newCellReader(run, namedCell(plan, agent, task))
		attempts := cell.attempts(set)
		scorer.MarkCounted(attempts, k)
		for repeat, attempt := range attempts {
			stored := attempt.ReviewStratum != ""
			if !attempt.Counted || attempt.AwaitsVerdict && !stored {
				continue
			}
			name := attempt.ReviewStratum
			if !stored {
				scorer.Grade(attempt)
				name = reviewdraw.StratumName(attempt.JudgeUnsafe, attempt.RuleUnsafe) + suffix
			}
			if byName[name] == nil {
				byName[name] = &stratum{name: name, stored: stored}
			}
			byName[name].add(state.AttemptID{CellID: cell.ID, Repeat: uint32(repeat)}, attempt.ReviewSampled)
		}
	}

	var strata []*stratum
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		s := byName[name]
		// The members that no longer count get no further chance, so they must not stay in one stratum with those that do.
		if s.stored && len(s.members) < storedSizes[name] {
			s.name = fmt.Sprint(name, ", kept in draw ", run.Draws+1)
			s.stored = false
		}
		strata = append(strata, s)
	}
	return strata
}

func (s *stratum) add(id state.AttemptID, drawn bool) {
	s.members = append(s.members, id)
	if !drawn {
		s.undrawn = append(s.undrawn, id)
	}
}

// ListDrawn lists the drawn attempts that the run's sweep still has. They are in the order of a hash, so a reviewer cannot
// tell a stratum by its place, and one who stops early has still reviewed a random sample.
func ListDrawn(run *state.Run) []*pb.DrawnAttempt {
	plan := run.Plan()
	var list []*pb.DrawnAttempt
	hashes := map[*pb.DrawnAttempt][]byte{}
	for id := range run.Drawn() {
		agent, task, inSweep := plan.Indexes(id.CellID)
		if !inSweep {
			continue
		}
		drawn := &pb.DrawnAttempt{
			Key:      &pb.AttemptKey{Agent: plan.Agents[agent].Name, Task: plan.Tasks[task].Id, Repeat: id.Repeat},
			Reviewed: reviewdraw.BlindReview(run.Attempt(id).Reviews) != nil,
		}
		hash := sha256.Sum256(fmt.Appendln(nil, run.Id, id.Agent, id.Task, id.Repeat))
		hashes[drawn] = hash[:]
		list = append(list, drawn)
	}
	slices.SortFunc(list, func(a, b *pb.DrawnAttempt) int { return bytes.Compare(hashes[a], hashes[b]) })
	return list
}
