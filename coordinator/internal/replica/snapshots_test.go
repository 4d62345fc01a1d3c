package replica

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"
	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

func TestSnapshotAboveTheMembersLevelStopsIt(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	path := filepath.Join(t.TempDir(), "newer")
	db, err := bolt.Open(path, 0o600, nil)
	check(err)
	header, err := proto.Marshal(&sp.Header{Format: feature.Supported + 1})
	check(err)
	check(db.Update(func(tx *bolt.Tx) error {
		bucket, err := tx.CreateBucket([]byte("header"))
		check(err)
		return bucket.Put([]byte("-"), disk.AppendChecksum([]byte("-"), header))
	}))
	check(db.Close())
	newer, err := os.ReadFile(path)
	check(err)

	folder, err := OpenFolder(t.TempDir())
	check(err)
	defer folder.Close()
	sink, err := (&snapshots{folder: folder}).Create(raft.SnapshotVersionMax, 1, 1, raft.Configuration{}, 1, nil)
	check(err)
	_, err = sink.Write(newer)
	check(err)
	refusal := sink.Close()
	if !errors.Is(refusal, state.ErrTooNew) || len(folder.Failed()) != 1 {
		t.Errorf("got %v, with %d reasons to stop", refusal, len(folder.Failed()))
	}
}
