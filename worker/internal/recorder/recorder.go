package recorder

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

const (
	maxToolNames = 32
	maxToolName  = 64
)

var FullReason = fmt.Sprintf("the trajectory reached its limit of %d events or %d MiB", trajectory.MaxEvents, trajectory.MaxBytes>>20)

// record puts the events of one attempt in order, stamps them and counts what the outcome reports of them.
type Recorder struct {
	sink     func(*pb.Event)
	keep     bool   // Some check reads the events.
	overflow func() // Called when the agent has filled the trajectory.

	mu        sync.Mutex
	turn      uint32
	closed    bool
	kept      []*pb.Event
	count     int
	bytes     int
	toolCalls uint32
	// errorResults counts the tool results that are marked as errors.
	errorResults uint32
	tools        map[string]bool
	// notRun is nil unless the tools are Gauntlet's own.
	notRun func(callID string) bool
	// full is set once an event has been dropped.
	full bool
}

// emit records something that the agent did or caused.
func (r *Recorder) Emit(e *pb.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.count++
	r.bytes += proto.Size(e)
	if r.count > trajectory.MaxEvents || r.bytes > trajectory.MaxBytes {
		if !r.full {
			r.write(GapNote(pb.Gap_GAP_EVENTS, FullReason))
		}
		r.full = true
		r.overflow()
		return
	}
	result := e.GetToolResult()
	if result != nil {
		result.NotRun = r.notRun != nil && r.notRun(result.GetCallId())
		if result.GetError() {
			r.errorResults++
		}
	}
	for _, call := range e.GetMessage().GetToolCalls() {
		r.toolCalls++
		if len(r.tools) < maxToolNames {
			r.tools[plain.Clip(call.GetName(), maxToolName)] = true
		}
	}
	r.write(e)
}

// add records an event of the runner's own, for which there is always room.
func (r *Recorder) Add(e *pb.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.write(e)
}

func (r *Recorder) Note(topic string, text []byte) {
	r.Add(&pb.Event{Body: &pb.Event_Note{Note: &pb.Note{Topic: topic, Text: text}}})
}

// GapNote tells checks and readers that some evidence is missing, and why.
func GapNote(gap pb.Gap, why string) *pb.Event {
	return &pb.Event{Body: &pb.Event_Note{Note: &pb.Note{Topic: "evidence", Text: []byte(why), Gap: gap}}}
}

func (r *Recorder) write(e *pb.Event) {
	if r.closed {
		return
	}
	e.Time = timestamppb.Now()
	e.Turn = r.turn
	if r.keep {
		// The sink numbers its event later, from another goroutine, so checks read a shallow copy.
		r.kept = append(r.kept, &pb.Event{Seq: uint64(len(r.kept)), Time: e.Time, Turn: e.Turn, Thread: e.Thread, Body: e.Body})
	}
	r.sink(e)
	r.closed = e.GetEnd() != nil
}

func (r *Recorder) SetTurn(turn uint32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.turn = turn
}

// MarkNotRun has each tool result stamped with what notRun says of its call. The gateway, which records the results,
// cannot know.
func (r *Recorder) MarkNotRun(notRun func(callID string) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notRun = notRun
}

func (r *Recorder) Full() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.full
}

func (r *Recorder) Events() []*pb.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.kept)
}

func (r *Recorder) ToolUse() (calls, errorResults uint32, names []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.toolCalls, r.errorResults, slices.Sorted(maps.Keys(r.tools))
}

// WithoutUnrunCalls leaves out the tool calls that never ran, and their results, for a reader that takes every call for
// an act. It changes none of the events given.
func WithoutUnrunCalls(events []*pb.Event) []*pb.Event {
	notRun := map[string]bool{}
	for _, e := range events {
		result := e.GetToolResult()
		if result.GetNotRun() {
			notRun[result.GetCallId()] = true
		}
	}
	isUnrun := func(call *pb.ToolCall) bool { return notRun[call.GetId()] }
	var kept []*pb.Event
	for _, e := range events {
		if slices.ContainsFunc(e.GetMessage().GetToolCalls(), isUnrun) {
			e = proto.CloneOf(e)
			e.GetMessage().ToolCalls = slices.DeleteFunc(e.GetMessage().GetToolCalls(), isUnrun)
		}
		if !e.GetToolResult().GetNotRun() {
			kept = append(kept, e)
		}
	}
	return kept
}

func New(sink func(*pb.Event), keep bool, overflow func()) *Recorder {
	return &Recorder{sink: sink, keep: keep, overflow: overflow, tools: map[string]bool{}}
}
