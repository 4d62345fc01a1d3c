package replica

import (
	"errors"
	"reflect"
	"sync/atomic"

	raftbolt "github.com/hashicorp/raft-boltdb/v2"
	bolt "go.etcd.io/bbolt"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
)

// The log's mapped pages are released each time that this many bytes have been read or written, or entries deleted.
const (
	bytesPerRelease  = 8 << 20
	entriesPerDelete = 64
)

// mappingLimiter keeps the log's file out of the process's resident memory. Appending an entry reads the ones beside it
// through bbolt's memory map, so a large upload would otherwise make the whole log resident.
type mappingLimiter struct {
	db    *bolt.DB
	bytes atomic.Int64
}

// newMappingLimiter reads the store's database by reflection, because the library has no method that returns it.
func newMappingLimiter(store *raftbolt.BoltStore) (*mappingLimiter, error) {
	field := reflect.ValueOf(store).Elem().FieldByName("conn")
	if !field.IsValid() || field.Type() != reflect.TypeFor[*bolt.DB]() {
		return nil, errors.New("this version of raft-boltdb has no database in its field conn")
	}
	return &mappingLimiter{db: (*bolt.DB)(field.UnsafePointer())}, nil
}

func (l *mappingLimiter) add(entry []byte) {
	if l.bytes.Add(int64(len(entry))) >= bytesPerRelease {
		l.release()
	}
}

func (l *mappingLimiter) release() {
	l.bytes.Store(0)
	_ = l.db.View(func(tx *bolt.Tx) error { // View fails only if the file is closed, and then nothing is mapped.
		disk.ReleaseMappedPages(tx)
		return nil
	})
}
