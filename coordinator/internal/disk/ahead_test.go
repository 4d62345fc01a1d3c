package disk

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"

	bolt "go.etcd.io/bbolt"
)

// If this fails after an upgrade, bbolt has changed its pages.
func TestReadAheadFindsEveryLeaf(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	db, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	err = db.Update(func(tx *bolt.Tx) error {
		b, err := tx.CreateBucket([]byte("b"))
		for i := uint64(0); i < 20_000 && err == nil; i++ {
			err = b.Put(append(binary.BigEndian.AppendUint64(nil, i), make([]byte, 200)...), make([]byte, 100))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	_ = db.View(func(tx *bolt.Tx) error {
		b := tx.Bucket([]byte("b"))
		ReadAhead(path, b)()
		leaves, keys := slices.Collect(tree{file, int64(db.Info().PageSize)}.leaves(uint64(b.Root()))), 0
		for _, id := range leaves {
			page, _ := tx.Page(int(id))
			if page != nil && page.Type == "leaf" {
				keys += page.Count
			}
		}
		want := b.Stats()
		if len(leaves) != want.LeafPageN || keys != want.KeyN || want.Depth < 3 {
			t.Errorf("found %d leaves with %d keys in %+v", len(leaves), keys, want)
		}
		return nil
	})
}
