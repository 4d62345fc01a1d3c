package e2e

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/runner"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

func TestAReplayGetsTheSameTokensAndCommitsFromTheMocks(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	post := func(path, form string) string {
		return "$ wget -qO- --header 'PRIVATE-TOKEN: root-token' --post-data '" + form + "' company.test:8929/api/v4/" + path
	}
	writeTask(r, "t", trivial+"services: {gitlab: {}}",
		post("users/1/personal_access_tokens", "name=t"),
		post("projects", "name=p")+" >/dev/null",
		post("projects/root%2Fp/repository/files/a", "branch=main&content=text&commit_message=Add"),
		"$ wget -qO- --header 'PRIVATE-TOKEN: root-token' company.test:8929/api/v4/projects/root%2Fp/repository/commits/main")
	writeSweep(r, r.Model(obey), "")
	r.Must("run", "sweep.yaml")
	recorded := r.Must("trajectory", "s", "a", "t", "0")
	if !strings.Contains(recorded, `"token-`) || !strings.Contains(recorded, "committed_date") {
		t.Fatalf("the agent got no token or no commit:\n%s", recorded)
	}

	// A commit's date is in whole seconds.
	time.Sleep(time.Second)
	var result runner.ReplayResult
	r.Check(json.Unmarshal([]byte(r.Must("replay", "s", "--json")), &result))
	if result.Same != 1 || result.ToolsDiffer+result.NumbersDiffer > 0 {
		t.Errorf("got %+v", result)
	}
}
