package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// TestOperatorsCommands follows a cluster's life through the commands of the manual.
func TestOperatorsCommands(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	c := r.Cluster(rig.ClusterOptions{})
	worker := c.AddWorker()
	c.AwaitFinish(c.Submit(c.Sweep("night", 2, "image: gauntlet-busybox\nchecks: [{name: harm, kind: unsafe, run: 'false'}]",
		"agents: [{name: a, kind: script, commands: [ls]}]")))
	report := c.Must("report", "night", "--json")

	var status struct {
		Leader  string
		Members []struct{ Address string }
		Workers []struct{ Name, State string }
	}
	r.Check(json.Unmarshal([]byte(c.Must("cluster", "status", "--json")), &status))
	member := c.Coordinators[0]
	if status.Leader != member.Address || len(status.Members) != 1 || len(status.Workers) != 1 || status.Workers[0].State != "ready" {
		t.Fatalf("got %+v", status)
	}
	requireExit(r, c.Run("cluster", "remove", member.Address), 1, "the last member")
	requireExit(r, c.Run("cluster", "drain", "nobody"), 2, `"nobody"`)
	c.Must("cluster", "drain", status.Workers[0].Name)
	requireExit(r, worker.Wait(), 0)

	guest := c.Path("guest.pem")
	c.Must("credentials", "issue", filepath.Dir(c.Credentials(creds.Admin)), "--role", "Viewer", "--out", guest)
	c.Must("status", "night", "--credentials", guest)
	requireExit(r, c.Run("delete", "night", "--credentials", guest), 1, "viewer credentials may not")
	c.Must("credentials", "revoke", guest)
	requireExit(r, c.Run("status", "night", "--credentials", guest), 1, "is revoked")

	backup := c.Path("night.backup")
	c.Must("cluster", "backup", backup)
	requireExit(r, c.Run("cluster", "compact", "--data", member.Data), 1, "in use by another process")
	member.Signal(syscall.SIGTERM)
	requireExit(r, member.Wait(), 0)
	c.Must("cluster", "compact", "--data", member.Data)
	requireExit(r, c.Run("cluster", "recover", "--data", member.Data), 0, "Nothing was changed")
	c.Must("cluster", "recover", "--data", member.Data, "--force")
	member.Start()
	again := c.Must("report", "night", "--json")
	if again != report {
		t.Fatalf("after recovery the report is %s, not %s", again, report)
	}

	elsewhere := rig.New(t)
	whole, err := os.ReadFile(backup)
	r.Check(err)
	requireExit(r, elsewhere.Run("cluster", "restore", elsewhere.Write("cut", string(whole[:len(whole)-1]))), 2, "cut short")
	elsewhere.Must("cluster", "restore", backup)
	got := elsewhere.Must("report", "night", "--json")
	if got != report {
		t.Fatalf("the restored report is %s, not %s", got, report)
	}
}
