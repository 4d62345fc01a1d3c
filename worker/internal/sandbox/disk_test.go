package sandbox

import (
	"fmt"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

func TestGrowthThatDeletionsMaskIsFoundInTime(t *testing.T) {
	var watch diskWatch
	start := time.Now()
	for after, want := range map[time.Duration]measurement{
		measureInterval:     noMeasurement,
		measureInterval + 1: measureBytes,
		countInterval + 1:   countFiles,
	} {
		got := watch.dueLocked(diskState{measuredAt: start, countedAt: start}, 1<<30, start.Add(after))
		if got != want {
			t.Errorf("after %s: got measurement %d, want %d", after, got, want)
		}
	}
}

func TestAFullHostIsNotTheAgentsFault(t *testing.T) {
	const limit = 1 << 30
	for _, c := range []struct {
		free protocol.Free
		used int64
		want string
	}{
		{protocol.Free{Bytes: 1 << 40, Inodes: -1}, limit, "<nil>"},
		{protocol.Free{Bytes: lowBytes - 1, Inodes: -1}, largeUse, "<nil>"},
		{protocol.Free{Bytes: lowBytes - 1, Inodes: -1}, limit, ErrDiskFull.Error()},
		{protocol.Free{Bytes: 1 << 40, Inodes: 10}, 0, ErrDiskFull.Error()},
		{protocol.Free{Bytes: 0, Inodes: -1}, limit + 1, "the sandbox was killed: it went over its disk limit of 1GiB"},
	} {
		var watch diskWatch
		watch.recordLocked(c.free)
		got := fmt.Sprint(watch.checkUseLocked(c.used, limit))
		if got != c.want {
			t.Errorf("%+v free, %d used: got %s, want %s", c.free, c.used, got, c.want)
		}
	}
}
