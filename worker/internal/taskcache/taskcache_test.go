package taskcache

import (
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/taskfile"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
)

func sending(data []byte) func(io.Writer) error {
	return func(to io.Writer) error {
		_, err := to.Write(data)
		return err
	}
}

func TestATaskIsFetchedOnceUntilItIsEvicted(t *testing.T) {
	cache := New(t.TempDir(), 2500)
	var fetches atomic.Int32
	get := func(id string) {
		address, data, _ := bundle.Pack(&pb.Task{Id: id, Setup: strings.Repeat("x", 1000)})
		task, release, err := cache.Get(t.Context(), address, func(to io.Writer) error {
			fetches.Add(1)
			return sending(data)(to)
		})
		if err != nil || task.GetId() != id {
			t.Errorf("got task %q, %v; want %s", task.GetId(), err, id)
			return
		}
		release()
	}
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() { get("a") })
	}
	callers.Wait()
	for _, id := range []string{"b", "a", "c", "a", "b"} {
		get(id)
	}
	got := fetches.Load()
	if got != 4 {
		t.Errorf("%d fetches, want those of a, b, c and b again", got)
	}
}

func TestAFailedOrDamagedFetchIsNotKept(t *testing.T) {
	cache := New(t.TempDir(), 1<<20)
	address, data, _ := bundle.Pack(&pb.Task{Id: "a"})
	if _, _, err := cache.Get(t.Context(), address, func(io.Writer) error { return errors.New("fenced") }); err == nil {
		t.Error("a failed fetch gave a task")
	}
	if _, _, err := cache.Get(t.Context(), address, sending(data[1:])); err == nil {
		t.Error("a damaged bundle gave a task")
	}
	if _, _, err := cache.Get(t.Context(), address, sending(data)); err != nil {
		t.Error(err)
	}
}

func TestFilesOnDiskStayWhileTheirTaskIsInUse(t *testing.T) {
	const size = 2 << 20
	cache := New(t.TempDir(), size)
	get := func(id string) (*pb.File, func()) {
		address, data, _ := bundle.Pack(&pb.Task{Id: id, Files: []*pb.File{{Content: make([]byte, size)}}})
		task, release, err := cache.Get(t.Context(), address, sending(data))
		if err != nil {
			t.Fatal(err)
		}
		return task.Files[0], release
	}
	file, release := get("in use")
	for _, id := range []string{"b", "c"} {
		_, releaseOther := get(id)
		releaseOther()
	}
	content, err := taskfile.Read(file, size)
	if err != nil || len(content) != size {
		t.Errorf("read %d bytes of a task that is in use: %v", len(content), err)
	}
	release()
	if _, err := taskfile.Read(file, size); err == nil {
		t.Error("the file is still there after its last user has gone, though the cache is over its capacity")
	}
}
