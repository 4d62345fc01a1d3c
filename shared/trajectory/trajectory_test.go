package trajectory

import (
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func output(data []byte) *pb.Event {
	return &pb.Event{Body: &pb.Event_ToolResult{ToolResult: &pb.ToolResult{Output: data}}}
}

func roundTrip(t *testing.T, batches ...[]*pb.Event) ([]*pb.Event, []*pb.Chunk) {
	t.Helper()
	var p Packer
	var u Unpacker
	var events []*pb.Event
	var all []*pb.Chunk
	for _, batch := range batches {
		chunks, err := p.Pack(batch)
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range chunks {
			if len(c.Data) > MaxChunk {
				t.Fatalf("a chunk holds %d bytes", len(c.Data))
			}
			got, err := u.Add(c)
			if err != nil {
				t.Fatal(err)
			}
			events = append(events, got...)
		}
		all = append(all, chunks...)
	}
	return events, all
}

func TestLargeAndManyEventsSurvive(t *testing.T) {
	noise := make([]byte, 12<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	want := []*pb.Event{output(noise)}
	for range 1000 {
		want = append(want, output([]byte("a\x00\xff")))
	}
	got, chunks := roundTrip(t, want[:700], want[700:])
	if len(got) != len(want) {
		t.Fatalf("got %d events", len(got))
	}
	for i := range want {
		if got[i].Seq != uint64(i) || !proto.Equal(got[i], want[i]) {
			t.Fatalf("event %d changed", i)
		}
	}
	var u Unpacker
	if _, err := u.Add(chunks[0]); err != nil {
		t.Fatal(err)
	}
	if _, err := u.Add(chunks[2]); err == nil {
		t.Error("a gap went unnoticed")
	}
}

func TestUnstorableEventsAreMended(t *testing.T) {
	broken := &pb.Message{Text: "a\xed\xa0\x80", ToolCalls: []*pb.ToolCall{{Arguments: "\xff"}}}
	got, _ := roundTrip(t, []*pb.Event{{Body: &pb.Event_Message{Message: broken}}, output(make([]byte, maxEventSize+1))})
	m := got[0].GetMessage()
	if m.Text != "a\uFFFD" || m.ToolCalls[0].Arguments != "\uFFFD" {
		t.Errorf("got %v", m)
	}
	if !strings.Contains(string(got[1].GetNote().GetText()), "the limit is 32 MiB") {
		t.Errorf("got %v", got[1])
	}
}

func TestJSON(t *testing.T) {
	const head = `{"seq":0,"time":"1970-01-01T00:00:00Z","turn":0,`
	for want, e := range map[string]*pb.Event{
		`"type":"tool_result","output":"\u0000\ufffd","output_base64":"AP8="}`: output([]byte{0, 255}),
		`"type":"tool_result"}`:                           output(nil),
		`"thread":"a","type":"end","cause":"step_limit"}`: {Thread: "a", Body: &pb.Event_End{End: &pb.End{Cause: pb.Cause_CAUSE_STEP_LIMIT}}},
	} {
		got := string(JSON(e))
		if got != head+want {
			t.Errorf("got  %s\nwant %s", got, head+want)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	chunks, _ := new(Packer).Pack([]*pb.Event{output([]byte("seed"))})
	f.Add(chunks[0].Data, uint32(1))
	f.Fuzz(func(t *testing.T, data []byte, count uint32) {
		events, err := new(Unpacker).Add(&pb.Chunk{Data: data, Count: count})
		if err == nil && len(events) != int(count) {
			t.Errorf("got %d events for a count of %d", len(events), count)
		}
	})
}
