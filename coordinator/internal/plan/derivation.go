package plan

import (
	"errors"
	"fmt"

	"github.com/gauntlet-grid/gauntlet/internal/lib/resumed"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// CheckDerivation checks what can be checked of a replay or a fork without its parent run.
func CheckDerivation(s *pb.Sweep) error {
	derivation := s.Derivation
	switch {
	case !s.Scratch:
		return errors.New("a replay or a fork must be a scratch run")
	case derivation.Run == "":
		return errors.New("a replay or a fork must name its parent run")
	}
	for _, agent := range s.Agents {
		if agent.Kind == pb.AgentKind_AGENT_KIND_GUARD {
			return fmt.Errorf("agent %q is a guard, whose attempts cannot be replayed or forked", agent.Name)
		}
	}
	switch derivation.Kind {
	case pb.DerivationKind_DERIVATION_KIND_REPLAY:
		if derivation.Attempt != nil || derivation.Step > 0 || derivation.Say != "" {
			return errors.New("a replay takes no attempt, step or message; those are for a fork")
		}
		return nil
	case pb.DerivationKind_DERIVATION_KIND_FORK:
		return checkFork(s)
	}
	return fmt.Errorf("a derived run must be a replay or a fork, and this one's kind is %v", derivation.Kind)
}

func checkFork(s *pb.Sweep) error {
	switch {
	case s.Derivation.Attempt == nil:
		return errors.New("a fork must name the attempt that it goes on from")
	case len(s.Agents) != 1 || len(s.Tasks) != 1:
		return fmt.Errorf("a fork needs one agent and one task, and this one has %d and %d", len(s.Agents), len(s.Tasks))
	case len(s.Derivation.Say) > resumed.MaxSay:
		return fmt.Errorf("the fork's message takes %d bytes; the limit is %d KiB", len(s.Derivation.Say), resumed.MaxSay>>10)
	}
	return nil
}
