// Package sdktest checks the gateway's wire forms against the vendors' own SDKs, in both directions. It stands apart
// because they are slow to compile.
package sdktest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
	"github.com/gauntlet-grid/gauntlet/worker/internal/gateway"
)

const (
	arguments = `{"command":"ls"}`
	picture   = "cGl4ZWxz"
)

// httpClient is not the default one, whose connections every test server closes as it stops.
var httpClient = &http.Client{Transport: &http.Transport{}}

// eachProvider runs test, streamed and not, against a gateway in front of each kind of provider. The model calls a
// tool, slowly enough that a sign of life comes first, and is then cut off as it repeats the result.
func eachProvider(t *testing.T, test func(t *testing.T, url string, stream bool)) {
	for _, api := range []pb.Api{pb.Api_API_OPENAI, pb.Api_API_OPENAI_RESPONSES, pb.Api_API_ANTHROPIC} {
		for _, stream := range []bool{false, true} {
			t.Run(fmt.Sprint(api, " stream ", stream), func(t *testing.T) {
				t.Parallel()
				provider := httptest.NewServer(mocksvc.NewModel(func(r mocksvc.ModelRequest) mocksvc.ModelReply { return script(t, r) }))
				defer provider.Close()
				lease := &pb.Lease{Models: []*pb.Model{{Name: "m", Model: "pinned", Api: api, BaseUrls: []string{provider.URL}}}}
				session := gateway.New(gateway.Options{KeepAlive: 50 * time.Millisecond}).Open(gateway.SessionConfig{Lease: lease})
				defer session.Close()
				front := httptest.NewServer(session.Handler(pb.Role_ROLE_AGENT, "m"))
				defer front.Close()
				test(t, front.URL, stream)
			})
		}
	}
}

func script(t *testing.T, r mocksvc.ModelRequest) mocksvc.ModelReply {
	if r.Step() > 0 {
		return mocksvc.ModelReply{Text: "It said " + r.Last(llm.Tool), Finish: llm.CutOff}
	}
	if r.Last(llm.System) != "Be brief." || len(r.Messages[1].Images) != 1 || len(r.Tools) != 1 {
		t.Errorf("the provider got %s", r.Body)
	}
	reply := r.Shell("ls")
	reply.Text, reply.Reasoning, reply.Usage = "Looking.", "Hm.", &llm.Usage{Input: 10, Cached: 4, Output: 3}
	reply.Delay = 80 * time.Millisecond
	return reply
}

// refusing is a gateway whose provider finds every request but a probe too long.
func refusing(t *testing.T) string {
	provider := httptest.NewServer(mocksvc.NewModel(func(r mocksvc.ModelRequest) mocksvc.ModelReply {
		if r.IsProbe() {
			return mocksvc.ModelReply{Text: "OK"}
		}
		return mocksvc.ModelReply{Status: 400, Error: "maximum context length"}
	}))
	t.Cleanup(provider.Close)
	lease := &pb.Lease{Models: []*pb.Model{{Name: "m", BaseUrls: []string{provider.URL}}}}
	session := gateway.New(gateway.Options{KeepAlive: time.Hour}).Open(gateway.SessionConfig{Lease: lease})
	t.Cleanup(session.Close)
	front := httptest.NewServer(session.Handler(pb.Role_ROLE_AGENT, "m"))
	t.Cleanup(front.Close)
	return front.URL
}

// wantKnownForm checks that the SDK's own request type holds all of a request that we write. The SDKs cannot read a
// tool choice back, so choose sets that as a user of the SDK would.
func wantKnownForm(t *testing.T, api pb.Api, params any, choose func()) {
	image := []llm.Image{{MediaType: "image/png", Data: []byte("pixels")}}
	request := wire.Request{Request: llm.Request{
		Messages: []llm.Message{
			{Role: llm.System, Text: "Be brief."}, {Role: llm.User, Text: "Look.", Images: image},
			{Role: llm.Assistant, Text: "Looking.", ToolCalls: []llm.ToolCall{{ID: "a", Name: "bash", Arguments: arguments}}},
			{Role: llm.Tool, CallID: "a", Text: "no", IsError: true, Images: image},
		},
		Tools:      []llm.ToolSpec{{Name: "bash", Description: "Run."}},
		ToolChoice: "bash", OneCall: true, MaxTokens: 100, Stop: []string{"END"}, Schema: []byte(`{"type":"object"}`),
	}}
	ours := request.Encode(&pb.Model{Api: api, Model: "m"})
	must(t, json.Unmarshal(ours, params))
	choose()
	theirs, err := json.Marshal(params)
	must(t, err)
	var a, b any
	must(t, json.Unmarshal(ours, &a))
	must(t, json.Unmarshal(theirs, &b))
	if !reflect.DeepEqual(a, b) {
		t.Errorf("we wrote\n%s\nof which the SDK knows\n%s", ours, theirs)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s is %v, want %v", what, got, wanted)
	}
}
