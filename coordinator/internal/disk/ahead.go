package disk

import (
	"encoding/binary"
	"io"
	"iter"
	"os"
	"sync"
	"sync/atomic"

	bolt "go.etcd.io/bbolt"
)

// ReadAhead has the system fetch all of a bucket, until stop is called. A bucket's pages lie scattered among others, and
// a scan of a file that is not cached would wait for them one by one. It is only a hint, so nothing in it can fail.
func ReadAhead(path string, b *bolt.Bucket) (stop func()) {
	file, err := os.Open(path)
	if err != nil {
		return func() {}
	}
	var stopped atomic.Bool
	var reader sync.WaitGroup
	t := tree{file, int64(b.Tx().DB().Info().PageSize)}
	root := uint64(b.Root())
	reader.Go(func() {
		defer file.Close()
		for page := range t.leaves(root) {
			if stopped.Load() {
				return
			}
			willNeed(file, int64(page)*t.pageSize, t.pageSize)
		}
	})
	return func() {
		stopped.Store(true)
		reader.Wait()
	}
}

// tree reads bbolt's branch pages, since its API cannot name a leaf without reading it. A page starts with its id
// (8 bytes), flags (2) and count (2). From byte 16, a branch has an element for each child, which ends in the child's id.
type tree struct {
	file     io.ReaderAt
	pageSize int64
}

const (
	pageHeader, branchElement = 16, 16
	branchFlag                = 1
	// maxHeight ends a loop in a damaged file.
	maxHeight = 16
)

// children gives nothing for a leaf.
func (t tree) children(id uint64) (ids []uint64) {
	order := binary.NativeEndian
	page := make([]byte, t.pageSize)
	_, err := t.file.ReadAt(page, int64(id)*t.pageSize)
	if err != nil || order.Uint64(page) != id || order.Uint16(page[8:]) != branchFlag {
		return nil
	}
	elements := page[pageHeader:]
	for count := order.Uint16(page[10:]); count > 0 && len(elements) >= branchElement; count-- {
		ids = append(ids, order.Uint64(elements[8:]))
		elements = elements[branchElement:]
	}
	return ids
}

// leaves yields the ids of the leaf pages in order. All are equally deep, so only the first has to be read.
func (t tree) leaves(root uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		height := 0
		for ids := t.children(root); len(ids) > 0 && height < maxHeight; ids = t.children(ids[0]) {
			height++
		}
		t.descend(root, height, yield)
	}
}

func (t tree) descend(id uint64, height int, yield func(uint64) bool) bool {
	if height == 0 {
		return yield(id)
	}
	for _, child := range t.children(id) {
		if !t.descend(child, height-1, yield) {
			return false
		}
	}
	return true
}
