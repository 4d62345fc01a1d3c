// Package bundle packs a task, with all of its files, into bytes that are addressed by their hash.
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

// MaxSize bounds a task, packed or not.
const MaxSize = 256 << 20

// The options are constant and valid, so neither constructor can fail.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxSize))
		return d
	})
)

// Address returns the name under which data is stored.
func Address(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Pack encodes a task. Another build may give the same task another address, which costs only an upload: a task's
// identity is its digest.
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
