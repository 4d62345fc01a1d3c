package trajstore

import (
	"errors"
	"path/filepath"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

func TestCountIdleChunks(t *testing.T) {
	var packer trajectory.Packer
	pack := func(speaker pb.Speaker) *pb.Chunk {
		chunks, err := packer.Pack([]*pb.Event{{Body: &pb.Event_Message{Message: &pb.Message{Speaker: speaker}}}})
		disk.Must(err)
		return chunks[0]
	}
	prompt := pack(pb.Speaker_SPEAKER_USER)
	reminder := pack(pb.Speaker_SPEAKER_USER)
	reply := pack(pb.Speaker_SPEAKER_ASSISTANT)
	garbled := &pb.Chunk{Index: 1, FirstSeq: 1, Count: 1, Data: []byte("not a batch")}
	replyStart := &pb.Chunk{Index: 2, FirstSeq: 2, Count: 1, More: true, Data: reply.Data[:3]}
	replyEnd := &pb.Chunk{Index: 3, FirstSeq: 2, Count: 1, Data: reply.Data[3:]}

	cases := []struct {
		name             string
		stored, incoming []*pb.Chunk
		want             uint64
	}{
		{"nothing", nil, nil, 0},
		{"no action", []*pb.Chunk{prompt}, []*pb.Chunk{reminder}, 2},
		{"a stored action", []*pb.Chunk{prompt, reminder, reply}, nil, 2},
		{"an action among repeats", []*pb.Chunk{prompt}, []*pb.Chunk{prompt, reminder, reply}, 2},
		{"an action after a gap", []*pb.Chunk{prompt}, []*pb.Chunk{reply}, 1},
		{"an action across two deliveries", []*pb.Chunk{prompt, reminder, replyStart}, []*pb.Chunk{replyEnd}, 3},
		{"an action after an unreadable chunk", []*pb.Chunk{prompt, garbled, reply}, nil, 3},
	}
	db, err := bolt.Open(filepath.Join(t.TempDir(), "state"), 0o600, &bolt.Options{NoSync: true})
	disk.Must(err)
	defer db.Close()
	disk.Must(db.Update(func(tx *bolt.Tx) error {
		refs, refsErr := tx.CreateBucket([]byte("refs"))
		data, dataErr := tx.CreateBucket([]byte("data"))
		disk.Must(errors.Join(refsErr, dataErr))
		store := Store{Refs: disk.Bucket{Raw: refs}, Data: disk.Bucket{Raw: data}}
		for lease, c := range cases {
			for _, chunk := range c.stored {
				store.Add(uint64(lease), chunk)
			}
			got := store.CountIdleChunks(uint64(lease), c.incoming...)
			if got != c.want {
				t.Errorf("%s: %d chunks are idle, want %d", c.name, got, c.want)
			}
		}
		return nil
	}))
}
