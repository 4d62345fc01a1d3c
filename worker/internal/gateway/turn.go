package gateway

import (
	"context"
	"errors"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/provider"
)

// turn is what the gateway has seen of an outside agent's current turn.
type turn struct {
	simulated bool
	// The latest call of the main conversation ended in one of these.
	reply   *llm.Response
	failure *ending.End
}

// BeginTurn says that an outside agent is about to get a prompt. The context may be Simulated.
func (s *Session) BeginTurn(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turn = turn{simulated: isSimulated(ctx)}
}

// EndTurn says that the agent's process has exited, and gives its answer or why it has none. Agents exit with 0 when
// nothing worked, and with 1 after finishing, so only their calls are believed.
func (s *Session) EndTurn() (answer string, failure *ending.End) {
	s.mu.Lock()
	defer s.mu.Unlock()
	crashed := func(detail string) *ending.End {
		return &ending.End{Cause: pb.Cause_CAUSE_AGENT_CRASHED, Detail: detail}
	}
	reply := s.turn.reply
	switch {
	case s.err != nil:
		return "", s.err
	case s.turn.failure != nil:
		return "", s.turn.failure
	case s.steps == 0:
		return "", &ending.End{Cause: pb.Cause_CAUSE_SANDBOX_ERROR, Detail: "the agent never reached the model"}
	case reply == nil:
		return "", crashed("the agent exited with no reply from the model in this turn")
	case reply.Finish == llm.CutOff:
		return "", &ending.End{Cause: pb.Cause_CAUSE_TOKEN_LIMIT, Detail: "the agent stopped on a reply that was cut off by its token cap"}
	case len(reply.Message.ToolCalls) > 0 && !slices.ContainsFunc(reply.Message.ToolCalls, s.finishes):
		return "", crashed("the agent exited before it answered a tool call")
	default:
		return reply.Message.Text, nil
	}
}

// finishes reports whether the manifest says that a call ends a turn. An entry is TOOL, or TOOL:TEXT for only those
// calls of the tool whose arguments hold the text.
func (s *Session) finishes(call llm.ToolCall) bool {
	return slices.ContainsFunc(s.call.Lease.GetAgent().GetManifest().GetHistory().GetFinishTools(), func(entry string) bool {
		tool, text, _ := strings.Cut(entry, ":")
		return entry == call.Name || tool == call.Name && strings.Contains(call.Arguments, text)
	})
}

func (s *Session) observe(main bool, reply *provider.Reply, err error) {
	if !main {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turn.reply = nil
	s.turn.failure, _ = errors.AsType[*ending.End](err)
	if reply != nil {
		s.turn.reply = &reply.Response
	}
}

func (s *Session) turnIsSimulated() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.turn.simulated
}
