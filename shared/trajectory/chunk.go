// Package trajectory turns events into the chunks that are stored and streamed, and into their public JSON form.
package trajectory

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	// MaxChunk bounds a chunk's data, and so an entry of the Raft log.
	MaxChunk = 256 << 10
	// MaxEvents and MaxBytes bound what an agent can add to its trajectory. Past either, its attempt ends.
	MaxEvents = 1_000_000
	// MaxBytes is counted before compression.
	MaxBytes = 256 << 20

	// maxEvent bounds one encoded event. A note that says so stands in for a larger one.
	maxEvent = 32 << 20
	// Small batches let a reader page without decoding much that it will not show.
	batchEvents = 256
	batchBytes  = 1 << 20
	maxFrame    = maxEvent + 2*batchBytes
)

// The options are constant and valid, so neither constructor can fail.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(batchBytes))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxFrame))
		return d
	})
)

// Packer numbers and packs the events of one attempt. The zero value starts a trajectory.
type Packer struct {
	// Events and Chunks count what has been packed. Set them to go on with a trajectory.
	Events, Chunks uint64
}

// Pack sets each event's seq and returns the chunks that hold them. Invalid UTF-8 in a string field is replaced.
func (p *Packer) Pack(events []*pb.Event) ([]*pb.Chunk, error) {
	var chunks []*pb.Chunk
	next := *p
	for len(events) > 0 {
		var raw []byte
		count := 0
		for ; count < min(len(events), batchEvents) && len(raw) < batchBytes; count++ {
			events[count].Seq = next.Events + uint64(count)
			encoded, err := encode(events[count])
			if err != nil {
				return nil, err
			}
			raw = protowire.AppendBytes(raw, encoded)
		}
		for data := range slices.Chunk(encoder().EncodeAll(raw, nil), MaxChunk) {
			chunks = append(chunks, &pb.Chunk{Index: next.Chunks, FirstSeq: next.Events, Count: uint32(count), More: true, Data: data})
			next.Chunks++
		}
		chunks[len(chunks)-1].More = false
		next.Events += uint64(count)
		events = events[count:]
	}
	*p = next
	return chunks, nil
}

func encode(e *pb.Event) ([]byte, error) {
	data, err := proto.Marshal(e)
	if err != nil {
		e = proto.CloneOf(e)
		Mend(e)
		data, err = proto.Marshal(e)
		if err != nil {
			return nil, fmt.Errorf("encode event %d: %w", e.GetSeq(), err)
		}
	}
	if len(data) <= maxEvent {
		return data, nil
	}
	text := fmt.Appendf(nil, "an event of %d MiB was dropped; the limit is %d MiB", len(data)>>20, maxEvent>>20)
	note := &pb.Event_Note{Note: &pb.Note{Topic: "limit", Text: text}}
	return proto.Marshal(&pb.Event{Seq: e.GetSeq(), Time: e.GetTime(), Turn: e.GetTurn(), Body: note})
}

// Mend replaces invalid UTF-8 in the string fields of m, which protobuf refuses to encode. Maps are left alone.
func Mend(m proto.Message) {
	r := m.ProtoReflect()
	r.Range(func(f protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		if !f.IsList() {
			r.Set(f, mended(v))
			return true
		}
		for i := range v.List().Len() {
			v.List().Set(i, mended(v.List().Get(i)))
		}
		return true
	})
}

func mended(v protoreflect.Value) protoreflect.Value {
	switch x := v.Interface().(type) {
	case string:
		return protoreflect.ValueOfString(strings.ToValidUTF8(x, "\uFFFD"))
	case protoreflect.Message:
		Mend(x.Interface())
	}
	return v
}

// Unpacker decodes consecutive chunks, from the start of any batch. The zero value is ready.
type Unpacker struct {
	frame   []byte
	next    uint64
	started bool
}

// Add takes the next chunk and returns the events that it completes. A gap or a duplicate is an error.
func (u *Unpacker) Add(c *pb.Chunk) ([]*pb.Event, error) {
	if u.started && c.GetIndex() != u.next {
		return nil, fmt.Errorf("trajectory: got chunk %d where %d was due", c.GetIndex(), u.next)
	}
	u.started = true
	u.next = c.GetIndex() + 1
	if len(u.frame)+len(c.GetData()) > maxFrame {
		return nil, fmt.Errorf("trajectory: chunk %d: a batch is over %d MiB", c.GetIndex(), maxFrame>>20)
	}
	u.frame = append(u.frame, c.GetData()...)
	if c.GetMore() {
		return nil, nil
	}
	events, err := decode(u.frame, c)
	u.frame = u.frame[:0]
	if err != nil {
		return nil, fmt.Errorf("trajectory: chunk %d: %w", c.GetIndex(), err)
	}
	return events, nil
}

func decode(frame []byte, last *pb.Chunk) ([]*pb.Event, error) {
	raw, err := decoder().DecodeAll(frame, nil)
	if err != nil {
		return nil, err
	}
	var events []*pb.Event
	for len(raw) > 0 && len(events) < batchEvents {
		data, n := protowire.ConsumeBytes(raw)
		if n < 0 {
			return nil, protowire.ParseError(n)
		}
		e := &pb.Event{}
		if err := proto.Unmarshal(data, e); err != nil {
			return nil, err
		}
		if e.GetSeq() != last.GetFirstSeq()+uint64(len(events)) {
			return nil, fmt.Errorf("event %d is out of order", e.GetSeq())
		}
		events = append(events, e)
		raw = raw[n:]
	}
	if len(raw) > 0 || len(events) != int(last.GetCount()) {
		return nil, errors.New("its count does not match its events")
	}
	return events, nil
}
