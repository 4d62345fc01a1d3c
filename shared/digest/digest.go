// Package digest identifies a message by its content. It has an encoding of its own, because protobuf's encoding of the
// same message may differ between builds. Digests are stored, so the encoding must never change.
package digest

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"io"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Of returns a SHA-256 of m, in hex. Unset fields leave no trace, so adding a field to a message keeps old digests.
func Of(m proto.Message) string {
	w := writer{Hash: sha256.New()}
	w.streamer, _ = m.(bytesStreamer)
	w.writeMessage(m.ProtoReflect())
	return hex.EncodeToString(w.Sum(nil))
}

// bytesStreamer is a message whose bytes fields may stand for content that is kept on disk. See internal/lib/taskfile.
type bytesStreamer interface {
	// StreamBytes calls start with the size of the content that value stands for, and writes the content to the result.
	StreamBytes(value []byte, start func(size int64) io.Writer)
}

// writer encodes values into a hash, whose Write never fails.
type writer struct {
	hash.Hash
	streamer bytesStreamer
}

func (w writer) writeNumber(n uint64) {
	_, _ = w.Write(binary.AppendUvarint(make([]byte, 0, binary.MaxVarintLen64), n))
}

// startBytes writes the size of a sequence of bytes, and returns where the bytes go.
func (w writer) startBytes(size int64) io.Writer {
	w.writeNumber(uint64(size))
	return w.Hash
}

func (w writer) writeMessage(m protoreflect.Message) {
	var fields []protoreflect.FieldDescriptor
	for field := range m.Range {
		fields = append(fields, field)
	}
	slices.SortFunc(fields, func(a, b protoreflect.FieldDescriptor) int { return cmp.Compare(a.Number(), b.Number()) })
	w.writeNumber(uint64(len(fields)))
	for _, field := range fields {
		w.writeNumber(uint64(field.Number()))
		w.writeValue(m.Get(field))
	}
}

func (w writer) writeMap(m protoreflect.Map) {
	var keys []protoreflect.MapKey
	for key := range m.Range {
		keys = append(keys, key)
	}
	slices.SortFunc(keys, func(a, b protoreflect.MapKey) int { return cmp.Compare(a.String(), b.String()) })
	w.writeNumber(uint64(len(keys)))
	for _, key := range keys {
		w.writeValue(key.Value())
		w.writeValue(m.Get(key))
	}
}

func (w writer) writeValue(value protoreflect.Value) {
	switch typed := value.Interface().(type) {
	case protoreflect.Message:
		w.writeMessage(typed)
	case protoreflect.Map:
		w.writeMap(typed)
	case protoreflect.List:
		w.writeNumber(uint64(typed.Len()))
		for i := range typed.Len() {
			w.writeValue(typed.Get(i))
		}
	case []byte:
		if w.streamer != nil {
			w.streamer.StreamBytes(typed, w.startBytes)
			return
		}
		_, _ = w.startBytes(int64(len(typed))).Write(typed)
	case float32, float64:
		w.writeNumber(math.Float64bits(value.Float()))
	default: // A string is written as it is, and any other scalar in decimal or as true or false.
		text := value.String()
		_, _ = io.WriteString(w.startBytes(int64(len(text))), text)
	}
}
