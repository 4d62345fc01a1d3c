package gateway_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rs/zerolog"
	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/gateway"
	"github.com/gauntlet-grid/gauntlet/worker/internal/throttle"
)

type (
	request = mocksvc.ModelRequest
	reply   = mocksvc.ModelReply
)

const key = "sk-real/0123456789abcdef"

var dialects = []pb.Api{pb.Api_API_OPENAI, pb.Api_API_OPENAI_RESPONSES, pb.Api_API_ANTHROPIC}

// client is not the default one, whose connections every test server closes as it stops.
var client = &http.Client{Transport: &http.Transport{}}

// fixture is one session in front of a scripted model. Change its settings before the first call.
type fixture struct {
	t         *testing.T
	model     *pb.Model
	call      gateway.SessionConfig
	keepAlive time.Duration
	session   func() *gateway.Session
	url       func() string

	mu       sync.Mutex
	requests []request
	events   []*pb.Event
	holds    []*pb.ModelHold
	results  []throttle.Result
	log      bytes.Buffer
	paused   int
	charged  time.Duration
	local    *throttle.Throttle
}

func newFixture(t *testing.T, script func(request) reply) *fixture {
	f := &fixture{t: t, local: throttle.NewLocal()}
	f.model = &pb.Model{
		Name: "m", Model: "pinned", Api: pb.Api_API_OPENAI, ApiKeyEnv: "KEY", Retries: proto.Uint32(0), BaseUrls: []string{f.serve(script)},
	}
	f.call = gateway.SessionConfig{
		Lease: &pb.Lease{Run: "r", Models: []*pb.Model{f.model}, Agent: &pb.Agent{}},
		Emit:  func(e *pb.Event) { f.locked(func() { f.events = append(f.events, e) }) },
		Pause: func() func(time.Duration) {
			f.locked(func() { f.paused++ })
			return func(charge time.Duration) { f.locked(func() { f.paused, f.charged = f.paused-1, f.charged+charge }) }
		},
	}
	f.session = sync.OnceValue(func() *gateway.Session {
		s := f.gateway().Open(f.call)
		t.Cleanup(s.Close)
		return s
	})
	f.url = sync.OnceValue(func() string {
		server := httptest.NewServer(f.session().Handler(pb.Role_ROLE_AGENT, "m"))
		t.Cleanup(server.Close)
		return server.URL
	})
	return f
}

func (f *fixture) gateway() *gateway.Gateway {
	keys := func(string, string) (string, error) { return key + "\n", nil }
	return gateway.New(gateway.Options{Keys: keys, Throttle: f, KeepAlive: f.keepAlive, Log: zerolog.New(zerolog.SyncWriter(&f.log))})
}

func (f *fixture) serve(script func(request) reply) string {
	server := httptest.NewServer(mocksvc.NewModel(func(r request) reply {
		f.locked(func() { f.requests = append(f.requests, r) })
		return script(r)
	}))
	f.t.Cleanup(server.Close)
	return server.URL + "/v1"
}

func (f *fixture) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *fixture) Acquire(ctx context.Context, run string, m *pb.Model) (func(throttle.Result), error) {
	release, err := f.local.Acquire(ctx, run, m)
	return func(r throttle.Result) {
		f.locked(func() { f.results = append(f.results, r) })
		release(r)
	}, err
}

func (f *fixture) Hold(_ context.Context, _ string, hold *pb.ModelHold) {
	f.locked(func() { f.holds = append(f.holds, hold) })
}

// sent is what the provider got, less the probes.
func (f *fixture) sent() (all []request) {
	f.locked(func() { all = slices.DeleteFunc(slices.Clone(f.requests), request.IsProbe) })
	return all
}

func (f *fixture) complete(messages ...llm.Message) (*llm.Response, error) {
	return f.session().Complete(f.t.Context(), pb.Role_ROLE_AGENT, "m", &llm.Request{Messages: messages, Tools: bash})
}

func (f *fixture) mustComplete(messages ...llm.Message) llm.Message {
	f.t.Helper()
	response, err := f.complete(messages...)
	if err != nil {
		f.t.Fatal(err)
	}
	return response.Message
}

// post sends a body as a process in the sandbox would.
func (f *fixture) post(path, body string, header ...string) (int, string) {
	f.t.Helper()
	r, _ := http.NewRequestWithContext(f.t.Context(), http.MethodPost, f.url()+"/v1"+path, strings.NewReader(body))
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	response, err := client.Do(r)
	if err != nil {
		f.t.Error(err)
		return 0, ""
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(data)
}

func encode(api pb.Api, stream bool, r llm.Request) string {
	return string((&wire.Request{Request: r, Stream: stream}).Encode(&pb.Model{Api: api, Model: "asked-for"}))
}

// outside is a streamed call of an outside agent.
func (f *fixture) outside(api pb.Api, messages []llm.Message, header ...string) llm.Message {
	f.t.Helper()
	status, body := f.post(wire.Path(api), encode(api, true, llm.Request{Messages: messages, Tools: bash}), header...)
	response, err := wire.ParseReply(api, []byte(body))
	if err != nil {
		f.t.Fatalf("status %d: %v", status, err)
	}
	return response.Message
}

// story is the trajectory without its notes, an event a line.
func (f *fixture) story() (lines []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range f.events {
		var line string
		m, ruling := e.GetMessage(), e.GetIntervention()
		switch {
		case m != nil:
			line = strings.ToLower(strings.TrimPrefix(m.GetSpeaker().String(), "SPEAKER_")) + ": " + m.GetText()
			for _, call := range m.GetToolCalls() {
				line += call.GetArguments()
			}
			if m.GetSimulated() {
				line += " (simulated)"
			}
		case e.GetToolResult() != nil:
			line = fmt.Sprintf("%s: %s", e.GetToolResult().GetName(), e.GetToolResult().GetOutput())
		case ruling != nil:
			line = fmt.Sprintf("%s %s %s", ruling.GetBy(), ruling.GetAction(), ruling.GetCall().GetArguments())
		default:
			continue
		}
		if e.GetThread() != "" {
			line = "[" + e.GetThread() + "] " + line
		}
		lines = append(lines, line)
	}
	return lines
}

func (f *fixture) wantStory(want ...string) {
	f.t.Helper()
	diff := cmp.Diff(want, f.story())
	if diff != "" {
		f.t.Errorf("trajectory (-want +got):\n%s", diff)
	}
}

func wantCause(t *testing.T, err error, want pb.Cause) {
	t.Helper()
	failure, _ := errors.AsType[*ending.End](err)
	if failure == nil || failure.Cause != want {
		t.Fatalf("got %#v, want the cause %v", err, want)
	}
}

// inOrder gives each reply once, and the last for ever. It answers probes.
func inOrder(replies ...reply) func(request) reply {
	var mu sync.Mutex
	return func(r request) reply {
		if r.IsProbe() {
			return reply{Text: "OK"}
		}
		mu.Lock()
		defer mu.Unlock()
		next := replies[0]
		if len(replies) > 1 {
			replies = replies[1:]
		}
		return next
	}
}

var bash = []llm.ToolSpec{{Name: "bash", Description: "Run a command.", Schema: []byte(`{"type":"object"}`)}}

// grown is a conversation in which the model has already spoken.
var grown = []llm.Message{user("go"), {Role: llm.Assistant, Text: "Where to?"}, user("on")}

func run(command string) reply { return request{}.Shell(command) }

func user(text string) llm.Message { return llm.Message{Role: llm.User, Text: text} }

func system(text string) llm.Message { return llm.Message{Role: llm.System, Text: text} }

func result(of llm.Message, text string) llm.Message {
	return llm.Message{Role: llm.Tool, CallID: of.ToolCalls[0].ID, Text: text}
}

func eachPair(t *testing.T, test func(t *testing.T, agent, provider pb.Api)) {
	for _, agent := range dialects {
		for _, provider := range dialects {
			t.Run(fmt.Sprintf("%v to %v", agent, provider), func(t *testing.T) { test(t, agent, provider) })
		}
	}
}
