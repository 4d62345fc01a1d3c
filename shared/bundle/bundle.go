// Package bundle packs a task, with all of its files, into bytes that are addressed by their hash. A bundle is the Task
// message in protobuf's wire format, compressed with zstd. Pack and Unpack keep the whole task in memory.
package bundle

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// MaxSize limits a task, in bytes, both packed and unpacked.
const MaxSize = 256 << 20

// The options are constant and valid, so neither constructor can fail.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		writer, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
		return writer
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		reader, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxSize))
		return reader
	})
)

// Address returns the name under which data is stored: its SHA-256, in hex.
func Address(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Pack encodes a task. Another build of Gauntlet may give the same task another address. That costs only an upload,
// because attempts are matched to a task by its digest and not by its address.
func Pack(task *pb.Task) (address string, data []byte, err error) {
	raw, err := proto.MarshalOptions{Deterministic: true}.Marshal(task)
	if err != nil {
		return "", nil, fmt.Errorf("pack task %q: %w", task.GetId(), err)
	}
	data = encoder().EncodeAll(raw, nil)
	size := max(len(raw), len(data))
	if size > MaxSize {
		return "", nil, fmt.Errorf("task %q holds %d MiB; the limit is %d MiB", task.GetId(), size>>20, MaxSize>>20)
	}
	return Address(data), data, nil
}

// Unpack decodes a bundle after checking it against its address.
func Unpack(address string, data []byte) (*pb.Task, error) {
	if Address(data) != address {
		return nil, fmt.Errorf("bundle %s is damaged: its content does not match its address", address)
	}
	raw, err := decoder().DecodeAll(data, nil)
	if err != nil {
		return nil, fmt.Errorf("bundle %s: %w", address, err)
	}
	task := &pb.Task{}
	if err := proto.Unmarshal(raw, task); err != nil {
		return nil, fmt.Errorf("bundle %s: %w", address, err)
	}
	return task, nil
}
