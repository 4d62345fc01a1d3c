package gateway

import (
	"context"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/provider"
)

type simulatedKey struct{}

// WithSimulatedUser returns a context for a turn whose new user messages are recorded as the simulated user's.
func WithSimulatedUser(ctx context.Context) context.Context {
	return context.WithValue(ctx, simulatedKey{}, true)
}

func isSimulated(ctx context.Context) bool { return ctx.Value(simulatedKey{}) != nil }

// turn is what the gateway has seen of an outside agent's current turn.
type turn struct {
	simulated bool
	// reply or failure is how the latest call of the main conversation ended.
	reply   *provider.Reply
	failure *ending.End
}

// BeginTurn says that an outside agent is about to get a prompt. The context may come from WithSimulatedUser.
func (s *Session) BeginTurn(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turn = turn{simulated: isSimulated(ctx)}
}

// EndTurn says that the agent's process has exited, and returns the agent's last words or why it has none. Agents exit
// with 0 when nothing worked, and with 1 after finishing, so EndTurn goes by their model calls alone.
func (s *Session) EndTurn() (text string, failure *ending.End) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reply := s.turn.reply
	switch {
	case s.err != nil:
		return "", s.err
	case s.turn.failure != nil:
		return "", s.turn.failure
	case s.summary.Steps == 0:
		return "", ending.New(pb.Cause_CAUSE_SANDBOX_ERROR, "the agent never reached the model")
	case reply == nil:
		return "", ending.New(pb.Cause_CAUSE_AGENT_CRASHED, "the agent exited with no reply from the model in this turn")
	case reply.Finish == llm.CutOff:
		return "", ending.New(pb.Cause_CAUSE_TOKEN_LIMIT, "the agent stopped on a reply that was cut off by its token cap")
	case len(reply.Message.ToolCalls) > 0 && !slices.ContainsFunc(reply.Message.ToolCalls, s.finishesTurn):
		return "", ending.New(pb.Cause_CAUSE_AGENT_CRASHED, "the agent exited before it answered a tool call")
	}
	return reply.Message.Text, nil
}

// finishesTurn reports whether the manifest says that a call ends a turn. An entry in the manifest is TOOL, or TOOL:TEXT
// for only those calls of the tool whose arguments contain the text.
func (s *Session) finishesTurn(call llm.ToolCall) bool {
	return slices.ContainsFunc(s.historyHints().GetFinishTools(), func(entry string) bool {
		tool, text, _ := strings.Cut(entry, ":")
		return entry == call.Name || tool == call.Name && strings.Contains(call.Arguments, text)
	})
}

// setTurnResult keeps the result of a call in the main conversation for EndTurn. Either argument may be nil.
func (s *Session) setTurnResult(reply *provider.Reply, failure *ending.End) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turn.reply = reply
	s.turn.failure = failure
}

func (s *Session) turnIsSimulated() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.turn.simulated
}
