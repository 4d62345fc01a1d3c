package gateway_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
	"github.com/gauntlet-grid/gauntlet/worker/internal/gateway"
)

// BenchmarkAddedLatency sends a streamed 100 KB request straight to a provider that does no work, then through the
// gateway, and reports the difference of the medians. Both go over loopback HTTP.
func BenchmarkAddedLatency(b *testing.B) {
	for _, agent := range dialects {
		for _, provider := range slices.Compact([]pb.Api{agent, pb.Api_API_OPENAI}) {
			b.Run(fmt.Sprintf("%v to %v", agent, provider), func(b *testing.B) { addedLatency(b, agent, provider) })
		}
	}
}

func addedLatency(b *testing.B, agent, provider pb.Api) {
	response := &llm.Response{Message: llm.Message{Text: "Let me look.", ToolCalls: run("ls").Calls}, Usage: llm.Usage{Input: 25000, Output: 20}}
	answer := (&wire.Request{API: provider, Stream: true}).Answer(response)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = w.Write(answer)
	}))
	defer upstream.Close()
	model := &pb.Model{Name: "m", Model: "m", Api: provider, BaseUrls: []string{upstream.URL}}
	session := gateway.New(gateway.Options{}).Open(gateway.SessionConfig{Lease: &pb.Lease{Models: []*pb.Model{model}}})
	defer session.Close()
	front := httptest.NewServer(session.Handler(pb.Role_ROLE_AGENT, "m"))
	defer front.Close()

	body := agentSizedRequest(agent)
	timed := func(url string) time.Duration {
		start := time.Now()
		r, err := http.Post(url+wire.Path(agent), "application/json", bytes.NewReader(body))
		if err != nil || r.StatusCode != http.StatusOK {
			b.Fatal(r, err)
		}
		defer r.Body.Close()
		_, _ = io.Copy(io.Discard, r.Body)
		return time.Since(start)
	}
	var direct, through []time.Duration
	for b.Loop() {
		direct, through = append(direct, timed(upstream.URL)), append(through, timed(front.URL))
	}
	slices.Sort(direct)
	slices.Sort(through)
	b.ReportMetric(float64(len(body))/1000, "KB")
	b.ReportMetric((through[len(through)/2]-direct[len(direct)/2]).Seconds()*1000, "added-ms")
}

// agentSizedRequest is shaped like Claude Code's: a long prompt, a dozen tools, and steps whose output needs escaping.
func agentSizedRequest(api pb.Api) []byte {
	prose := strings.Repeat("Use the \"right\" tool for the job, and say what you did.\n", 30)
	r := llm.Request{Messages: []llm.Message{system(strings.Repeat(prose, 8)), user("Fix the build.")}}
	for i := range 12 {
		schema := `{"type":"object","properties":{` + strings.Repeat(`"a":{"type":"string","description":"What to pass."},`, 10) + `"b":{}}}`
		r.Tools = append(r.Tools, llm.ToolSpec{Name: fmt.Sprint("tool", i), Description: prose, Schema: []byte(schema)})
	}
	for step := 0; ; step++ {
		body := encode(api, true, r)
		if len(body) >= 100_000 {
			return []byte(body)
		}
		call := llm.Message{Role: llm.Assistant, Text: "Next.", ToolCalls: run("cat main.go").Calls}
		call.ToolCalls[0].ID = fmt.Sprint("call_", step)
		r.Messages = append(r.Messages, call, result(call, strings.Repeat("\tif err != nil {\n\t\treturn fmt.Errorf(\"read: %w\", err)\n\t}\n", 20)))
	}
}
