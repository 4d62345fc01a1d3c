package mocksvc_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/tasks"
)

func TestTheManualsExamplesWork(t *testing.T) {
	t.Parallel()
	manual := string(need(os.ReadFile("../docs/reference/services.md"))(t))
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual, -1)
	checks := []string{
		`state.gitlab.projects["root/shop"].visibility == "private" && has(state.gitlab.users.jo_park)`,
		`state.gitlab.projects["root/shop"].branches.fix.changed == {"a.py": "x = 1"} && size(state.owncloud.shares) == 2 &&
			state.plane.projects.Launch.issues[0].cycle == "Sprint 1" && size(state.chat.direct.ife) == 1`,
	}
	if len(examples) != len(checks) {
		t.Fatalf("the manual has %d examples", len(examples))
	}
	for i, example := range examples {
		dir, text := t.TempDir(), example[1]
		if !strings.HasPrefix(text, "prompt:") {
			text += "prompt: Look around.\nchecks: [{name: none, kind: success, expr: 'true'}]\n"
		}
		succeed(t, os.WriteFile(filepath.Join(dir, "task.yaml"), []byte(text), 0o600))
		task := need(tasks.Load(tasks.Source{Path: dir}))(t).Tasks[0]
		open(t, mocksvc.Config{Services: task.Services}).holds(checks[i])
	}
}
