// Package trajstore stores the chunks of trajectories. Store is the only code that knows where their bytes are.
//
// Apply adds chunks, and from feature level 2 on never reads them back. What Apply needs to know of their contents is worked
// out beforehand by CountIdleChunks, and travels in the command.
package trajstore

import (
	"bytes"
	"encoding/binary"
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Store is the trajectories of one run, within one transaction. A trajectory is named by the counter of its attempt's lease.
type Store struct {
	// Refs maps a lease counter and a chunk's index to a ChunkRef.
	Refs disk.Bucket
	// Data maps a sequence number to a chunk's bytes. They are kept in order of arrival, because inserting them among other
	// attempts' bytes would rewrite those as well.
	Data disk.Bucket
}

// Add stores a chunk. The caller must add each trajectory's chunks in order, and each only once.
func (s Store) Add(lease uint64, chunk *pb.Chunk) {
	sequence, err := s.Data.Raw.NextSequence()
	disk.Must(err)
	s.Data.Put(numberKey(sequence), chunk.Data)
	ref := &sp.ChunkRef{FirstSeq: chunk.FirstSeq, Count: chunk.Count, More: chunk.More, Data: sequence}
	s.Refs.Store(refKey(lease, chunk.Index), ref)
}

// Share starts a trajectory with the whole batches of another, and returns how many chunks that is. It copies none of their bytes.
func (s Store) Share(from, to uint64) (chunks uint64) {
	// The refs are collected first, because a bucket must not change while it is iterated over.
	var refs []*sp.ChunkRef
	for _, value := range s.Refs.All(numberKey(from)) {
		ref := &sp.ChunkRef{}
		disk.Must(proto.Unmarshal(value, ref))
		refs = append(refs, ref)
		if !ref.More {
			chunks = uint64(len(refs))
		}
	}
	for index, ref := range refs[:chunks] {
		s.Refs.Store(refKey(to, uint64(index)), ref)
	}
	return chunks
}

// Chunks yields copies of a trajectory's chunks, starting at fromIndex. It skips batches that end before the event fromSeq.
func (s Store) Chunks(lease, fromIndex, fromSeq uint64) iter.Seq[*pb.Chunk] {
	return func(yield func(*pb.Chunk) bool) {
		prefix := numberKey(lease)
		for key, value := range s.Refs.From(prefix, refKey(lease, fromIndex)) {
			ref := &sp.ChunkRef{}
			disk.Must(proto.Unmarshal(value, ref))
			if fromSeq > 0 && ref.FirstSeq+uint64(ref.Count) <= fromSeq {
				continue
			}
			data := s.Data.Get(numberKey(ref.Data))
			if data == nil {
				s.Data.PanicMissing("a chunk's data")
			}
			chunk := &pb.Chunk{
				Index:    binary.BigEndian.Uint64(key[len(prefix):]),
				FirstSeq: ref.FirstSeq,
				Count:    ref.Count,
				More:     ref.More,
				Data:     bytes.Clone(data),
			}
			if !yield(chunk) {
				return
			}
		}
	}
}

func numberKey(number uint64) []byte { return binary.BigEndian.AppendUint64(nil, number) }

func refKey(lease, index uint64) []byte {
	return binary.BigEndian.AppendUint64(numberKey(lease), index)
}
