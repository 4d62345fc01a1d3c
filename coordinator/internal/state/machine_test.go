package state

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestUnknownCommandAppliesNothingOfItsBatch(t *testing.T) {
	m, err := Open(filepath.Join(t.TempDir(), "state"))
	must(err)
	defer m.Close()
	_, before, _ := m.Hash()
	revoke := &sp.Command{Body: &sp.Command_Revoke{Revoke: &pb.RevokeRequest{Serial: "1"}}}
	if _, err := m.Apply([]Entry{{Index: 1, Commands: &sp.Entry{Commands: []*sp.Command{revoke, {}}}}}); !errors.Is(err, ErrTooNew) {
		t.Fatalf("got %v", err)
	}
	if index, after, _ := m.Hash(); index != 0 || after != before || len(m.Live().Revoked) > 0 {
		t.Fatalf("the state has changed, and is at %d", index)
	}
	_, err = m.Apply([]Entry{{Index: 1, Commands: &sp.Entry{Commands: []*sp.Command{revoke}}}})
	if _, after, _ := m.Hash(); err != nil || after == before {
		t.Fatalf("a change left the hash as it was: %v", err)
	}
}

func TestFileOfALaterFormatIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	m, err := Open(path)
	must(err)
	must(m.update(func(tx *Tx) error { tx.raiseLevel(feature.Supported + 1); return nil }))
	must(m.Close())
	if _, err := Open(path); !errors.Is(err, ErrTooNew) {
		t.Fatalf("got %v", err)
	}
}
