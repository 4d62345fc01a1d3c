package replica

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"
)

func TestDeleteRangeDeletesExactlyItsRange(t *testing.T) {
	store, err := openLog(filepath.Join(t.TempDir(), logFile), func(err error) error { return err })
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	var logs []*raft.Log
	for index := uint64(10); index <= 300; index++ {
		logs = append(logs, &raft.Log{Index: index})
	}
	if err := store.StoreLogs(logs); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct{ first, last, wantOldest, wantNewest uint64 }{
		{10, 10 + 2*entriesPerDelete, 11 + 2*entriesPerDelete, 300},
		{200, 300, 11 + 2*entriesPerDelete, 199},
		{11 + 2*entriesPerDelete, 199, 0, 0},
	} {
		deleteErr := store.DeleteRange(step.first, step.last)
		oldest, newest, err := store.bounds()
		if deleteErr != nil || err != nil || oldest != step.wantOldest || newest != step.wantNewest {
			t.Fatalf("after %+v the log is %d to %d: %v", step, oldest, newest, errors.Join(deleteErr, err))
		}
	}
}
