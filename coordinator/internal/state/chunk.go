package state

import (
	"bytes"
	"iter"

	"google.golang.org/protobuf/proto"

	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

// addChunks stores the chunks that come next, and passes over repeats and those after a gap. Their data goes at the end
// of its bucket: putting it among other attempts' data would rewrite that as well.
func (r *Run) addChunks(l Lease, chunks []*pb.Chunk) {
	for _, chunk := range chunks {
		if chunk.Index != l.Chunks {
			continue
		}
		data := r.bucket(bytesBucket)
		sequence, err := data.raw.NextSequence()
		must(err)
		data.put(key64(sequence), chunk.Data)
		r.bucket(chunksBucket).store(key64(l.Counter, l.Chunks), &sp.ChunkRef{FirstSeq: chunk.FirstSeq, Count: chunk.Count, More: chunk.More, Data: sequence})
		l.Chunks++
		if !chunk.More {
			l.Events = chunk.FirstSeq + uint64(chunk.Count)
		}
	}
}

// Chunks yields copies of a lease's chunks from an index on, leaving out batches that end before the event fromSeq.
func (r *Run) Chunks(lease, index, fromSeq uint64) iter.Seq[*pb.Chunk] {
	return func(yield func(*pb.Chunk) bool) {
		ref := &sp.ChunkRef{}
		for k, value := range r.bucket(chunksBucket).from(key64(lease), key64(lease, index)) {
			must(proto.Unmarshal(value, ref))
			if fromSeq > 0 && ref.FirstSeq+uint64(ref.Count) <= fromSeq {
				continue
			}
			data := r.bucket(bytesBucket).get(key64(ref.Data))
			if data == nil {
				r.bucket(bytesBucket).panicMissing("a chunk's data")
			}
			if !yield(&pb.Chunk{Index: k.u64(1), FirstSeq: ref.FirstSeq, Count: ref.Count, More: ref.More, Data: bytes.Clone(data)}) {
				return
			}
		}
	}
}

// agentActed reports whether the agent got to say or do anything. It is for attempts whose worker could not tell us.
func (r *Run) agentActed(lease uint64) bool {
	var unpacker trajectory.Unpacker
	for chunk := range r.Chunks(lease, 0, 0) {
		events, err := unpacker.Add(chunk)
		if err != nil {
			return false
		}
		for _, event := range events {
			if event.GetMessage().GetSpeaker() == pb.Speaker_SPEAKER_ASSISTANT || event.GetToolResult() != nil {
				return true
			}
		}
	}
	return false
}
