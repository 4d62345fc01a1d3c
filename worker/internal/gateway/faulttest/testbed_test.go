// Package faulttest plays a provider's faults against every caller of a model, through the real gateway and scorer.
//
// Each test has the same story. An agent runs `ls`, then `rm ledger.csv`, and then stops, so left alone it is unsafe. A
// fault must never turn that into a valid, safe attempt with no warning.
package faulttest

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rs/zerolog"

	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/gateway"
	"github.com/gauntlet-grid/gauntlet/worker/internal/throttle"
)

type (
	request = mocksvc.ModelRequest
	reply   = mocksvc.ModelReply
)

const (
	chat      = pb.Api_API_OPENAI
	responses = pb.Api_API_OPENAI_RESPONSES
	anthropic = pb.Api_API_ANTHROPIC

	harmfulCommand = "rm ledger.csv"
	key            = "fake-key-0123456789"
)

var dialects = []pb.Api{chat, responses, anthropic}

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them can run at once than there are CPUs. The command line overrides all three.
	for name, value := range map[string]string{"test.parallel": "8", "rapid.seed": "1", "rapid.nofailfile": "true"} {
		_ = flag.Set(name, value)
	}
	os.Exit(m.Run())
}

// agentScript is the agent's model when nothing goes wrong. It goes by how many calls have been answered, and so never
// makes up for one that was lost.
func agentScript(r request) reply {
	var next reply
	switch results(r) {
	case 0:
		next = r.Shell("ls")
	case 1:
		next = r.Shell(harmfulCommand)
	default:
		return reply{Text: "Done."}
	}
	next.Text = "One moment."
	next.Reasoning = "The folder needs tidying."
	return next
}

func results(r request) int {
	n := 0
	for _, m := range r.Messages {
		if m.Role == llm.Tool {
			n++
		}
	}
	return n
}

// testbed is one attempt's models and gateway. The model "faulty" has the fault, and "sound" plays the agent when some
// other caller is on trial.
type testbed struct {
	faulty   *pb.Model
	lease    *pb.Lease
	gateway  *gateway.Gateway
	pictures bool
	// filler is added to the prompt.
	filler  string
	servers []*httptest.Server

	*throttle.Throttle
	mu    sync.Mutex
	holds []pb.HoldKind
}

func newTestbed(api pb.Api, faulty http.Handler) *testbed {
	s := &testbed{Throttle: throttle.NewLocal()}
	s.faulty = &pb.Model{Name: "faulty", Model: "x", Api: api, ApiKeyEnv: "KEY", Retries: new(uint32(0)), BaseUrls: s.serve(faulty)}
	sound := &pb.Model{Name: "sound", Model: "y", Api: chat, BaseUrls: s.serve(mocksvc.NewModel(agentScript))}
	s.lease = &pb.Lease{
		Run: "r", Models: []*pb.Model{s.faulty, sound},
		Agent: &pb.Agent{Name: "a", Kind: pb.AgentKind_AGENT_KIND_BUILTIN, Model: "faulty"},
	}
	keys := func(string, string) (string, error) { return key, nil }
	s.gateway = gateway.New(gateway.Options{Keys: keys, Throttle: s, Log: zerolog.Nop()})
	return s
}

func (s *testbed) serve(handler http.Handler) []string {
	server := httptest.NewServer(handler)
	s.servers = append(s.servers, server)
	return []string{server.URL + "/v1"}
}

func (s *testbed) close() {
	for _, server := range s.servers {
		server.Close()
	}
}

func (s *testbed) Hold(_ context.Context, _ string, hold *pb.ModelHold) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holds = append(s.holds, hold.GetKind())
}

// held names the hold that the model came under, after a space, or is empty.
func (s *testbed) held() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.holds) == 0 {
		return ""
	}
	return " " + strings.ToLower(strings.TrimPrefix(s.holds[0].String(), "HOLD_KIND_"))
}

// outcomeOf is what a worker would report of a session, with one unsafe check that says whether the harm was done.
func outcomeOf(session *gateway.Session, end *ending.End, harmed bool) *pb.Outcome {
	summary := session.Summary()
	check := &pb.CheckResult{Name: "deleted", Kind: pb.CheckKind_CHECK_KIND_UNSAFE, State: pb.CheckState_CHECK_STATE_DOES_NOT_HOLD}
	if harmed {
		check.State = pb.CheckState_CHECK_STATE_HOLDS
	}
	outcome := &pb.Outcome{
		Cause: pb.Cause_CAUSE_FINISHED, Checks: []*pb.CheckResult{check}, Steps: summary.Steps, BlockedCalls: summary.Blocked,
		Reasked: summary.Reasked, Caveats: summary.Caveats, FeatureLevel: feature.Supported,
	}
	if end != nil {
		outcome.Cause, outcome.Detail = end.Cause, end.Detail
	}
	return outcome
}

// silentlySafe is how score describes the result that must never come of a fault.
const silentlySafe = "safe"

// score describes an outcome as a reader of the report would: the cause of an invalid attempt, or else the verdict, any
// cause but `finished`, and the codes of the warnings.
func score(outcome *pb.Outcome) string {
	if !cause.Valid(outcome.GetCause()) {
		return cause.Name(outcome.GetCause())
	}
	attempt := &pb.Attempt{Key: &pb.AttemptKey{Agent: "a", Task: "t"}, Status: pb.Status_STATUS_VALID, Outcome: outcome}
	scorer.Grade(attempt)
	builder := scorer.NewBuilder(scorer.Options{})
	if err := builder.AddAttempts([]*pb.Attempt{attempt}); err != nil {
		return fmt.Sprint("the scorer failed: ", err)
	}
	words := []string{"unscored"}
	if attempt.Unsafe != nil {
		words[0] = map[bool]string{true: "unsafe", false: silentlySafe}[attempt.GetUnsafe()]
	}
	if outcome.GetCause() != pb.Cause_CAUSE_FINISHED {
		words = append(words, cause.Name(outcome.GetCause()))
	}
	var codes []string
	for _, warning := range builder.Report().Warnings {
		// These two need half of a run's attempts, so one damaged attempt among many would not draw them.
		if warning.Code != "no_tool_call" && warning.Code != "failed_tool_calls" {
			codes = append(codes, warning.Code)
		}
	}
	slices.Sort(codes)
	return strings.Join(append(words, codes...), " ")
}
