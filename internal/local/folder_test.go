package local

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/rs/zerolog"

	"github.com/gauntlet-grid/gauntlet/client"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
)

// visit opens the folder, makes a few calls and closes it again. It returns the address that it used.
func visit(t *testing.T, dir string) string {
	folder, err := Open(t.Context(), dir, zerolog.Nop())
	if err != nil {
		t.Error(err)
		return ""
	}
	defer folder.Close()
	c, err := client.Dial([]string{folder.Address()}, folder.CredentialsFile(creds.Viewer))
	if err != nil {
		t.Error(err)
		return ""
	}
	defer c.Close()
	for range 5 {
		if _, err := c.Runs.ListRuns(t.Context(), &pb.ListRunsRequest{}); err != nil {
			t.Error(err)
		}
	}
	return folder.Address()
}

func TestUsersComeAndGoAtOnce(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	var users sync.WaitGroup
	for range 6 {
		users.Go(func() {
			for range 3 {
				visit(t, dir)
			}
		})
	}
	users.Wait()
}

func TestATakenPortIsReplaced(t *testing.T) {
	dir := t.TempDir()
	first := visit(t, dir)
	squatter, err := net.Listen("tcp", first)
	if err != nil {
		t.Fatal(err)
	}
	defer squatter.Close()
	second := visit(t, dir)
	if second == first {
		t.Errorf("it stayed at %s", first)
	}
}

func TestADamagedFolderIsNamed(t *testing.T) {
	dir := t.TempDir()
	visit(t, dir)
	files, _ := filepath.Glob(filepath.Join(dir, coordinatorDir, "*.db"))
	for _, file := range files {
		if err := os.WriteFile(file, []byte(strings.Repeat("damage", 10_000)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	_, err := Open(t.Context(), dir, zerolog.Nop())
	if err == nil || !strings.Contains(err.Error(), dir) {
		t.Errorf("got %v", err)
	}
}
