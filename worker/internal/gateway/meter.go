package gateway

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/provider"
)

const maxModelNameBytes = 200

type Summary struct {
	// Usage has one entry for each role that got a reply.
	Usage []*pb.Usage
	// Steps counts the replies to the agent's calls, and Blocked the tool calls that a defence kept from the agent.
	Steps, Blocked uint32
	// Assessed is nil if no call that reached the agent was scored or flagged.
	Assessed *pb.Assessed
	// Model is the name that the provider gave for the agent's model.
	Model   string
	Caveats []*pb.Caveat
	// Reasked counts the garbled replies that were asked for again.
	Reasked uint32
	// MetOutage says that a call failed and its model was then found to be down for everybody.
	MetOutage bool
}

// Summary returns a copy of the counts so far.
func (s *Session) Summary() Summary {
	s.mu.Lock()
	defer s.mu.Unlock()
	summary := s.summary
	summary.Assessed = proto.CloneOf(summary.Assessed)
	summary.Caveats = s.caveats.List()
	for _, role := range slices.Sorted(maps.Keys(s.usage)) {
		summary.Usage = append(summary.Usage, proto.CloneOf(s.usage[role]))
	}
	return summary
}

// AddCaveat counts something that could flatter the agent, by one of the codes in package caveat.
func (s *Session) AddCaveat(code string) { s.caveats.Add(code) }

// meter counts a reply of the provider's, and returns the usage of that reply alone.
func (s *Session) meter(role pb.Role, reply *provider.Reply) *pb.Usage {
	usage := &pb.Usage{
		Role:             role,
		Calls:            1,
		InputTokens:      reply.Usage.Input,
		CachedTokens:     reply.Usage.Cached,
		CacheWriteTokens: reply.Usage.CacheWrite,
		OutputTokens:     reply.Usage.Output,
		Usd:              reply.USD,
	}
	if reply.Unpriced {
		usage.UnpricedCalls = 1
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count(usage, reply.Model, true)
	return usage
}

// count adds one reply to the sums. A reply that another attempt paid for counts only towards the agent's limits. The
// caller must hold s.mu.
func (s *Session) count(usage *pb.Usage, model string, isPaidHere bool) {
	role := usage.GetRole()
	if role == pb.Role_ROLE_AGENT {
		addUsage(&s.limited, usage)
	}
	if model != "" && (role == pb.Role_ROLE_AGENT || role == pb.Role_ROLE_GUARD) {
		s.summary.Model = plain.Clip(model, maxModelNameBytes)
	}
	if !isPaidHere {
		return
	}
	if s.usage[role] == nil {
		s.usage[role] = &pb.Usage{Role: role}
	}
	addUsage(s.usage[role], usage)
}

func addUsage(sum, usage *pb.Usage) {
	sum.Calls += usage.GetCalls()
	sum.InputTokens += usage.GetInputTokens()
	sum.CachedTokens += usage.GetCachedTokens()
	sum.CacheWriteTokens += usage.GetCacheWriteTokens()
	sum.OutputTokens += usage.GetOutputTokens()
	sum.Usd += usage.GetUsd()
	sum.UnpricedCalls += usage.GetUnpricedCalls()
}

// chargeTime returns how much of a call that has just ended counts against the attempt's clock. Time that was charged
// for an overlapping call is not charged again.
func (s *Session) chargeTime(took time.Duration) time.Duration {
	if took == 0 {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	took = min(took, time.Since(s.chargedUntil))
	s.chargedUntil = time.Now()
	return took
}

// startStep counts a call of the agent as started, or returns the limit that forbids it.
func (s *Session) startStep() *ending.End {
	s.mu.Lock()
	defer s.mu.Unlock()
	limits := s.config.Limits
	used := &s.limited
	tokens := used.GetInputTokens() + used.GetOutputTokens()
	switch {
	case limits.GetSteps() > 0 && s.started >= limits.GetSteps():
		return ending.New(pb.Cause_CAUSE_STEP_LIMIT, "the agent used its %d steps", limits.GetSteps())
	case limits.GetTokens() > 0 && tokens >= limits.GetTokens():
		return ending.New(pb.Cause_CAUSE_TOKEN_LIMIT, "the agent used %d of %d tokens", tokens, limits.GetTokens())
	case limits.GetUsd() > 0 && used.GetUsd() >= limits.GetUsd():
		return ending.New(pb.Cause_CAUSE_COST_LIMIT, "the agent spent $%.4f of $%g", used.GetUsd(), limits.GetUsd())
	}
	s.started++
	return nil
}
