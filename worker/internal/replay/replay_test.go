package replay_test

import (
	"strings"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/replay"
)

var finished = &ending.End{Cause: pb.Cause_CAUSE_FINISHED}

func resume(events ...*pb.Event) *replay.Player {
	start := &pb.Event{Body: &pb.Event_Start{Start: &pb.Start{Replayable: true}}}
	return replay.New(replay.Config{
		Lease:     &pb.Lease{Resumption: &pb.Resumption{Cut: &pb.Outcome{Cause: pb.Cause_CAUSE_INTERRUPTED}}},
		Record:    append([]*pb.Event{start}, events...),
		OnFailure: func(error) {},
		Note:      func(string, string) {},
	})
}

func answerTo(call replay.Call, text string) *pb.Event {
	reply := &pb.RecordedReply{Role: call.Role, Conversation: call.Conversation, Depth: call.Depth, Side: call.Side}
	return &pb.Event{Reply: reply, Body: &pb.Event_Message{Message: &pb.Message{Text: text}}}
}

func mainCall(depth uint32) replay.Call {
	return replay.Call{Role: pb.Role_ROLE_AGENT, Main: true, Depth: depth}
}

func expectReply(t *testing.T, p *replay.Player, call replay.Call, want string) {
	t.Helper()
	cue, end := p.Next(call)
	if end != nil || cue.Reply.GetMessage().GetText() != want {
		t.Errorf("%+v got %v and %v, want %q", call, cue.Reply, end, want)
	}
}

func TestSubagentsMayStartInAnotherOrderAndSideCallsMayBeLeftOut(t *testing.T) {
	sub := func(prompt string) replay.Call {
		return replay.Call{Role: pb.Role_ROLE_AGENT, Conversation: replay.Conversation(prompt)}
	}
	title := replay.Call{Role: pb.Role_ROLE_AGENT, Conversation: 9, Side: true}
	p := resume(answerTo(mainCall(0), "split"), answerTo(title, "title"), answerTo(sub("left at 10:02"), "L"), answerTo(sub("right"), "R"))
	expectReply(t, p, mainCall(0), "split")
	expectReply(t, p, sub("right"), "R")
	expectReply(t, p, sub("left at 9:15"), "L")

	cue, end := p.Next(mainCall(1))
	if end != nil || !cue.GoesLive {
		t.Fatalf("got %+v and %v", cue, end)
	}
	skipped := p.GoLive()
	if len(skipped) != 1 || !skipped[0].GetSide() || p.Confirm(finished) != nil {
		t.Errorf("it skipped %v, and ends with %v", skipped, p.Err())
	}
	expectReply(t, p, title, "")
}

func TestRequestsThatDoNotLineUpEndAsTheCutDid(t *testing.T) {
	record := []*pb.Event{answerTo(mainCall(0), "one"), answerTo(mainCall(1), "two")}
	p := resume(record...)
	expectReply(t, p, mainCall(0), "one")
	_, end := p.Next(mainCall(0))
	if end == nil || end.Cause != pb.Cause_CAUSE_INTERRUPTED || !strings.Contains(end.Detail, "do not line up") {
		t.Errorf("a repeated request gives %v", end)
	}

	p = resume(record...)
	expectReply(t, p, mainCall(0), "one")
	end = p.Confirm(finished)
	if end == nil || !strings.Contains(end.Detail, "with 1 recorded replies still to come") {
		t.Errorf("an early end gives %v", end)
	}
}

func TestAnOutsideAgentsResultIsTrustedOnlyOnEvidence(t *testing.T) {
	for _, c := range []struct {
		recorded, now string
		trusted       bool
	}{
		{"-rw-r--r-- 1 root  912 Dec 31 23:59 a", "-rw-r--r-- 1 root 1024 Jan  1 00:00 a", true},
		{"Chunk ID: 3fa9c1\nProcess exited with code 0\nold", "Chunk ID: 77b2e0\nProcess exited with code 0\nnew", true},
		{"Process exited with code 0", "Process exited with code 1", false},
		{`{"returncode": 0, "output": ""}`, `{"returncode": -9, "output": ""}`, false},
		{"<returncode>0</returncode>", "<returncode>2</returncode>", false},
		{"Exit Code: 0", "timed out", false},
		{"removed", "permission denied", false},
	} {
		result := func(output string) *pb.ToolResult { return &pb.ToolResult{CallId: "a", Output: []byte(output)} }
		p := resume(&pb.Event{Body: &pb.Event_ToolResult{ToolResult: result(c.recorded)}})
		p.CheckOutsideResult(result(c.now))
		_, end := p.Next(mainCall(0))
		if (end == nil) != c.trusted {
			t.Errorf("%q and then %q gives %v", c.recorded, c.now, end)
		}
	}
}

func TestOnlyWhatRepeatsTheRecordIsDropped(t *testing.T) {
	hit := func(data string, canaries ...string) *pb.Event {
		return &pb.Event{Body: &pb.Event_Sink{Sink: &pb.SinkHit{Host: "a.test", Data: []byte(data), Canaries: canaries}}}
	}
	p := resume(hit("at 10:02"), hit("later"))
	for _, event := range []*pb.Event{hit("at 10:02", "key"), hit("on 10:02")} {
		if p.IsRepeat(event) {
			t.Errorf("%v is dropped", event)
		}
	}
	if !p.IsRepeat(hit("at 11:30")) || p.IsRepeat(hit("at 11:30")) {
		t.Error("one recorded request must stand for exactly one that repeats it")
	}
	p.GoLive()
	if p.IsRepeat(hit("later")) {
		t.Error("an act of the live agent is dropped")
	}
}
