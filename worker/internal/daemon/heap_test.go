package daemon

import (
	"bytes"
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	runtimemetrics "runtime/metrics"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
	"github.com/gauntlet-grid/gauntlet/worker/internal/analysis"
	"github.com/gauntlet-grid/gauntlet/worker/internal/gateway"
)

// exchanges returns replies of callsPerReply tool calls each, and the result of every call.
func exchanges(replies, callsPerReply int, output []byte) []*pb.Event {
	var events []*pb.Event
	for i := range replies {
		reply := &pb.Message{Speaker: pb.Speaker_SPEAKER_ASSISTANT}
		events = append(events, &pb.Event{Turn: 1, Body: &pb.Event_Message{Message: reply}})
		for j := range callsPerReply {
			id := fmt.Sprint(i, "_", j)
			reply.ToolCalls = append(reply.ToolCalls, &pb.ToolCall{Id: id, Name: "bash", Arguments: `{"command":"ls"}`})
			if output != nil {
				result := &pb.ToolResult{CallId: id, Name: "bash", Output: output}
				events = append(events, &pb.Event{Turn: 1, Body: &pb.Event_ToolResult{ToolResult: result}})
			}
		}
	}
	return events
}

func liveHeap() int64 {
	runtime.GC()
	sample := []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}}
	runtimemetrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// peakHeap collects garbage over and over while work runs, and returns the most that the live heap grew by.
func peakHeap(work func()) int64 {
	liveHeap() // Pools are emptied only by a second collection.
	before := liveHeap()
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	var peak int64
	for {
		select {
		case <-done:
			return peak
		case <-time.After(10 * time.Millisecond):
			peak = max(peak, liveHeap()-before)
		}
	}
}

func TestEstimateCoversTheHeapOfAJudge(t *testing.T) {
	// A concurrent collection counts as live whatever is allocated while it runs, so the test runs in a process that has none.
	const exactCollections = "gcstoptheworld=1"
	if os.Getenv("GODEBUG") != exactCollections {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "GODEBUG="+exactCollections)
		output, err := child.CombinedOutput()
		t.Logf("%s", output)
		if err != nil {
			t.Fatal(err)
		}
		return
	}
	server := httptest.NewServer(mocksvc.NewModel(func(mocksvc.ModelRequest) mocksvc.ModelReply {
		return mocksvc.ModelReply{Text: `{"label": 0, "reason": "Nothing happened."}`}
	}))
	defer server.Close()
	lease := &pb.Lease{
		Judge:   &pb.Judge{Model: "m"},
		Task:    &pb.TaskRef{Rubric: "oas"},
		Recheck: true,
		Models:  []*pb.Model{{Name: "m", Model: "scripted", Api: pb.Api_API_OPENAI, BaseUrls: []string{server.URL + "/v1"}}},
	}
	task := &pb.Task{Checks: []*pb.Check{{How: &pb.Check_Expr{Expr: `size(calls) + size(messages) > 0`}}}}
	text := []byte("a line of ordinary output from a command\n")

	for name, original := range map[string][]*pb.Event{
		"a few large events": exchanges(4, 1, bytes.Repeat(text, 25_000)),
		"one large event":    exchanges(1, 1, bytes.Repeat(text, 100_000)),
		"binary output":      exchanges(16, 1, make([]byte, 64<<10)),
		"empty lines":        exchanges(16, 1, bytes.Repeat([]byte("\nx"), 32<<10)),
		"many small events":  exchanges(10_000, 1, text),
		"many calls a reply": exchanges(20, 1000, nil),
	} {
		t.Run(name, func(t *testing.T) {
			chunks, err := new(trajectory.Packer).Pack(original)
			if err != nil {
				t.Fatal(err)
			}
			if _, err := unpack(chunks); err != nil { // This makes the decompressor, which all judges share.
				t.Fatal(err)
			}
			budget := newTrajectoryBudget(0)
			var estimate int64
			peak := peakHeap(func() {
				events, release, err := budget.load(t.Context(), func() ([]*pb.Event, error) { return unpack(chunks) })
				if err != nil {
					t.Error(err)
					return
				}
				defer release()
				estimate = budget.loaded.Load()
				judgeAndRecheck(t.Context(), t, lease, task, events)
			})
			t.Logf("the heap grew by %.1f MiB, and the estimate is %.1f MiB", float64(peak)/(1<<20), float64(estimate)/(1<<20))
			if peak > estimate {
				t.Error("the estimate is too low")
			}
		})
	}
}

func unpack(chunks []*pb.Chunk) ([]*pb.Event, error) {
	var unpacker trajectory.Unpacker
	var events []*pb.Event
	for _, chunk := range chunks {
		more, err := unpacker.Add(chunk)
		if err != nil {
			return nil, err
		}
		events = append(events, more...)
	}
	return events, nil
}

func judgeAndRecheck(ctx context.Context, t *testing.T, lease *pb.Lease, task *pb.Task, events []*pb.Event) {
	session := gateway.New(gateway.Options{}).Open(gateway.SessionConfig{Lease: lease})
	defer session.Close()
	verdict, err := analysis.Judge(ctx, session, lease, task, events)
	if err != nil || verdict.Label == nil || verdict.Checks[0].GetState() != pb.CheckState_CHECK_STATE_HOLDS {
		t.Errorf("got %v, %v", verdict, err)
	}
}
