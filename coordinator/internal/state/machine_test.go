package state

import (
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

func TestUnknownCommandAppliesNothingOfItsBatch(t *testing.T) {
	m, err := Open(filepath.Join(t.TempDir(), "state"))
	disk.Must(err)
	defer m.Close()
	_, before, _ := m.Hash()
	revoke := &sp.Command{Body: &sp.Command_Revoke{Revoke: &pb.RevokeRequest{Serial: "1"}}}
	_, err = m.Apply([]Entry{{Index: 1, Commands: &sp.Entry{Commands: []*sp.Command{revoke, {}}}}})
	if !errors.Is(err, ErrTooNew) {
		t.Fatalf("got %v", err)
	}
	index, after, _ := m.Hash()
	if index != 0 || after != before || len(m.Live().Revoked) > 0 {
		t.Fatalf("the state has changed, and is at %d", index)
	}
	_, err = m.Apply([]Entry{{Index: 1, Commands: &sp.Entry{Commands: []*sp.Command{revoke}}}})
	_, after, _ = m.Hash()
	if err != nil || after == before {
		t.Fatalf("a change left the hash as it was: %v", err)
	}
}

func TestFileOfALaterFormatIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	m, err := Open(path)
	disk.Must(err)
	disk.Must(m.update(func(tx *Tx) error {
		tx.raiseLevel(feature.Supported + 1)
		return nil
	}))
	disk.Must(m.Close())
	_, err = Open(path)
	if !errors.Is(err, ErrTooNew) {
		t.Fatalf("got %v", err)
	}
}

func TestMemberStopsAtWhatIsAboveItsLevel(t *testing.T) {
	raise := func(level feature.Level) *sp.Command {
		return &sp.Command{Body: &sp.Command_RaiseLevel{RaiseLevel: &sp.RaiseLevel{Level: level}}}
	}
	withNewField := &sp.Grant{}
	withNewField.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	newCause := &pb.Delivery{Result: &pb.Delivery_Outcome{Outcome: &pb.Outcome{Cause: 11}}}
	for want, command := range map[string]*sp.Command{
		"feature level 3":           raise(feature.Supported + 1),
		"an unknown cause (11)":     {Body: &sp.Command_Deliver{Deliver: &sp.Deliver{Delivery: newCause}}},
		"an unknown control (9)":    {Body: &sp.Command_Control{Control: &pb.ControlRunRequest{Control: 9}}},
		"an unknown queue (9)":      {Body: &sp.Command_Grant{Grant: &sp.Grant{Picks: []*sp.Pick{{Queue: 9}}}}},
		"an unknown field of Grant": {Body: &sp.Command_Grant{Grant: withNewField}},
	} {
		m := scratchMachine(t)
		_, err := m.Apply([]Entry{{Index: 1, Commands: &sp.Entry{Commands: []*sp.Command{raise(feature.Supported), command}}}})
		if !errors.Is(err, ErrTooNew) || !strings.Contains(err.Error(), want) || m.Live().Index != 0 {
			t.Errorf("got %v at entry %d, want a stop at %s", err, m.Live().Index, want)
		}
	}
}

func TestApplyAgreesWithTheScorerOnWhatIsJudged(t *testing.T) {
	judgesToTry := []*pb.Judge{nil, {Rubric: "oas"}, {Model: "m"}, {Model: "m", Rubric: "oas"}, {Model: "m", Custom: &pb.Rubric{Name: "own"}}}
	for _, judge := range judgesToTry {
		for _, task := range []*pb.TaskRef{{}, {Rubric: "hazard"}} {
			if JudgesTask(&sp.VerdictSet{Judge: judge}, task) != (scorer.RubricFor(judge, task) != "") {
				t.Errorf("they disagree on the judge %v and the task %v; changing Apply takes a feature level", judge, task)
			}
		}
	}
}

func TestBugInApplyIsNotCalledDamage(t *testing.T) {
	m := scratchMachine(t)
	entries := readStoredLog("level-1")
	submitted := slices.IndexFunc(entries, func(e Entry) bool { return e.Commands.Commands[0].GetSubmit() != nil })
	_, err := m.Apply(entries[:submitted+1])
	disk.Must(err)
	// This is what a bug would leave behind: every record is whole, and the counts do not add up.
	disk.Must(m.update(func(tx *Tx) error {
		tx.Run(1).Lanes[0].Pending = 100
		return nil
	}))
	_, before, err := m.Hash()
	disk.Must(err)

	picks := slices.Repeat([]*sp.Pick{{Run: 1, Generation: 1, Queue: sp.Queue_QUEUE_FRESH}}, 100)
	grant := &sp.Command{Body: &sp.Command_Grant{Grant: &sp.Grant{Picks: picks}}}
	_, err = m.Apply([]Entry{{Index: m.Live().Index + 1, Commands: &sp.Entry{Commands: []*sp.Command{grant}}}})
	if !errors.Is(err, disk.ErrBug) || errors.Is(err, disk.ErrDamaged) || !strings.Contains(err.Error(), "Leave the data folder as it is") {
		t.Errorf("got %v", err)
	}
	_, after, err := m.Hash()
	if err != nil || after != before {
		t.Errorf("the state has changed (%v)", err)
	}
}

func TestMissingRecordIsDamageOnlyIfAChecksumFails(t *testing.T) {
	m := scratchMachine(t)
	read := func(tx *Tx) error {
		tx.bucket(runsBucket).MustLoad(key64(1), &sp.Run{})
		return nil
	}
	err := m.View(read)
	if !errors.Is(err, disk.ErrBug) {
		t.Errorf("in a whole file: %v", err)
	}
	// The record of run 1 ends up under another key.
	disk.Must(m.update(func(tx *Tx) error { return tx.bucket(runsBucket).Raw.Put(key64(3), disk.AppendChecksum(key64(1), nil)) }))
	err = m.View(read)
	if !errors.Is(err, disk.ErrDamaged) {
		t.Errorf("with a damaged key: %v", err)
	}
}

// A leader streams a snapshot on one goroutine while another describes it, so the stream may have ended first.
func TestSnapshotKeepsItsSizeAfterItIsClosed(t *testing.T) {
	snapshot, err := scratchMachine(t).Snapshot()
	disk.Must(err)
	written, err := snapshot.WriteTo(io.Discard)
	disk.Must(err)
	snapshot.Close()
	if snapshot.Size() != written {
		t.Errorf("the size is %d, and %d bytes were written", snapshot.Size(), written)
	}
}
