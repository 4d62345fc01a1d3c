// Package trajectory turns events into the chunks that are stored and streamed, and into their public JSON form.
//
// A [Packer] compresses each batch of events as one zstd frame, and cuts the frame into chunks. An [Unpacker] reverses that.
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

	// maxEventSize bounds one encoded event. A larger event is replaced by a note that says it was dropped.
	maxEventSize = 32 << 20
	// Batches are small, to let a reader page without decoding much that it will not show.
	maxBatchEvents = 256
	maxBatchBytes  = 1 << 20
	maxFrameSize   = maxEventSize + 2*maxBatchBytes
)

// The options are constant and valid, so neither constructor can fail.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(maxBatchBytes))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxFrameSize))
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
	next := *p // The counts change only if every event is packed.
	for len(events) > 0 {
		batch, count, err := encodeBatch(events, next.Events)
		if err != nil {
			return nil, err
		}
		frame := compressor().EncodeAll(batch, nil)
		for data := range slices.Chunk(frame, MaxChunk) {
			chunks = append(chunks, &pb.Chunk{
				Index:    next.Chunks,
				FirstSeq: next.Events,
				Count:    uint32(count),
				More:     true,
				Data:     data,
			})
			next.Chunks++
		}
		chunks[len(chunks)-1].More = false
		next.Events += uint64(count)
		events = events[count:]
	}
	*p = next
	return chunks, nil
}

// encodeBatch numbers and encodes as many of the first events as make one batch, and returns how many that is.
func encodeBatch(events []*pb.Event, firstSeq uint64) (batch []byte, count int, err error) {
	for count < min(len(events), maxBatchEvents) && len(batch) < maxBatchBytes {
		events[count].Seq = firstSeq + uint64(count)
		encoded, err := encodeEvent(events[count])
		if err != nil {
			return nil, 0, err
		}
		batch = protowire.AppendBytes(batch, encoded)
		count++
	}
	return batch, count, nil
}

func encodeEvent(e *pb.Event) ([]byte, error) {
	data, err := proto.Marshal(e)
	if err != nil {
		// The cause is nearly always invalid UTF-8, which is too rare to look for beforehand.
		e = proto.CloneOf(e)
		Mend(e)
		data, err = proto.Marshal(e)
		if err != nil {
			return nil, fmt.Errorf("encode event %d: %w", e.GetSeq(), err)
		}
	}
	if len(data) <= maxEventSize {
		return data, nil
	}
	text := fmt.Appendf(nil, "an event of %d MiB was dropped; the limit is %d MiB", len(data)>>20, maxEventSize>>20)
	note := &pb.Event_Note{Note: &pb.Note{Topic: "limit", Text: text}}
	return proto.Marshal(&pb.Event{Seq: e.GetSeq(), Time: e.GetTime(), Turn: e.GetTurn(), Body: note})
}

// Mend replaces invalid UTF-8 in the string fields of m, which protobuf refuses to encode. Maps are left alone.
func Mend(m proto.Message) {
	message := m.ProtoReflect()
	for field, value := range message.Range {
		if !field.IsList() {
			message.Set(field, withValidUTF8(value))
			continue
		}
		list := value.List()
		for i := range list.Len() {
			list.Set(i, withValidUTF8(list.Get(i)))
		}
	}
}

func withValidUTF8(v protoreflect.Value) protoreflect.Value {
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
	// frame collects the chunks of the current batch.
	frame []byte
	// batch is the buffer into which frames are decompressed. Decoded events do not refer to it.
	batch     []byte
	nextIndex uint64
	started   bool
}

// Add takes the next chunk and returns the events that it completes. A gap or a duplicate is an error.
func (u *Unpacker) Add(c *pb.Chunk) ([]*pb.Event, error) {
	if u.started && c.GetIndex() != u.nextIndex {
		return nil, fmt.Errorf("trajectory: got chunk %d where %d was due", c.GetIndex(), u.nextIndex)
	}
	u.started = true
	u.nextIndex = c.GetIndex() + 1
	if len(u.frame)+len(c.GetData()) > maxFrameSize {
		return nil, fmt.Errorf("trajectory: chunk %d: a batch is over %d MiB", c.GetIndex(), maxFrameSize>>20)
	}
	u.frame = append(u.frame, c.GetData()...)
	if c.GetMore() {
		return nil, nil
	}
	events, err := u.decodeBatch(c)
	u.frame = u.frame[:0]
	if err != nil {
		return nil, fmt.Errorf("trajectory: chunk %d: %w", c.GetIndex(), err)
	}
	return events, nil
}

// decodeBatch decodes the frame, and checks its events against what its last chunk says of them.
func (u *Unpacker) decodeBatch(last *pb.Chunk) ([]*pb.Event, error) {
	raw, err := decompressor().DecodeAll(u.frame, u.batch[:0])
	if err != nil {
		return nil, err
	}
	u.batch = raw
	var events []*pb.Event
	for len(raw) > 0 && len(events) < maxBatchEvents {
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
