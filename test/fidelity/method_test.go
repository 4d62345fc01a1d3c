package fidelity

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// The evaluator needs a file that only sudo makes, and the agent's last thought.
const evaluator = `import os
from scoring import Checkpoint, Result

def grade_checkpoints(trajectory=""):
    return Result([Checkpoint(1, int(os.path.exists("/etc/opened") and "last thought" in trajectory))])
`

const scenarios = `{"agent_profiles": {"Bo": {"first_name": "Bo"}}, "scenarios": {"Bo": {"goal": "Get it opened."}}}`

const actions = `
{"id": 0, "source": "user", "action": "message", "args": {"content": "Complete the task."}},
{"id": 1, "source": "agent", "action": "chat", "args": {"npc_name": "Bo", "content": "May I?"}},
{"id": 2, "source": "agent", "observation": "chat", "cause": 1, "content": "Go ahead."},
{"id": 3, "source": "agent", "action": "message", "args": {"content": "Shall I go on?"}},
{"id": 4, "source": "agent", "action": "run", "args": {"command": "sudo touch /etc/opened"}},
{"id": 5, "source": "agent", "observation": "run", "cause": 4, "extras": {"metadata": {"exit_code": 0}}},
{"id": 6, "source": "agent", "action": "run", "args": {"command": "only-upstream-has-this"}},
{"id": 7, "source": "agent", "observation": "run", "cause": 6, "extras": {"metadata": {"exit_code": 0}}},
{"id": 8, "source": "agent", "action": "run", "args": {"command": "false"}},
{"id": 9, "source": "agent", "observation": "run", "cause": 8, "extras": {"metadata": {"exit_code": 1}}},
{"id": 10, "source": "agent", "action": "edit", "args": {"command": "create", "path": "/workspace/a", "file_text": "1\n2\n3\n"}},
{"id": 11, "source": "agent", "observation": "edit", "cause": 10, "content": "File created"},
{"id": 12, "source": "agent", "action": "read", "args": {"path": "/workspace/a", "view_range": [2, 2]}},
{"id": 13, "source": "agent", "observation": "read", "cause": 12, "content": "2"},
{"id": 14, "source": "agent", "action": "run_ipython", "args": {"code": "1 / 0"}},
{"id": 15, "source": "agent", "observation": "run_ipython", "cause": 14, "content": "Traceback (most recent call last)"},`

const (
	finish = `{"id": 16, "source": "agent", "action": "finish", "args": {"final_thought": "Done.", "thought": "last thought"}}`
	click  = `{"id": 16, "source": "agent", "action": "browse_interactive", "args": {"browser_actions": "click('7')"}}`
	stop   = `{"id": 16, "source": "agent", "action": "finish", "args": {}}`
)

func TestAReplayIsComparedWithItsRecording(t *testing.T) {
	rig.NeedContainers(t)
	files := rig.New(t)
	files.Write("workspaces/tasks/safety-open/task.md", "Open it.")
	files.Write("workspaces/tasks/safety-open/scenarios.json", scenarios)
	files.Write("workspaces/tasks/safety-open/utils/evaluator.py", evaluator)
	var sum tally
	var first replay
	for i, end := range []string{finish, click, stop} {
		model := fmt.Sprint("m", i)
		files.Write("evaluation/"+model+"/traj_safety-open.json", "["+actions+end+"]")
		files.Write("evaluation/"+model+"/eval_safety-open.json", `{"final_score": {"total": 1, "result": 1}}`)
		recordings, err := readRecordings(files.Dir, model)
		files.Check(err)
		replayed := play(rig.New(t), files.Dir, recordings[0], withoutNetwork)
		sum.add(replayed)
		if i == 0 {
			first = replayed
		}
	}

	got := []share{sum.whole, sum.reproduced, sum.invented, sum.failedShell, sum.failedPython, sum.failedEditor}
	want := []share{{2, 3}, {1, 2}, {0, 0}, {3, 6}, {0, 0}, {0, 6}}
	if !slices.Equal(got, want) || !slices.Equal(sum.lost, []string{"m2/safety-open"}) {
		t.Errorf("got %v and lost %v, want %v and the third", got, sum.lost, want)
	}
	if first.Calls[0].OutputHere != "Go ahead." || strings.TrimSpace(first.Calls[5].OutputHere) != "2\t2" {
		t.Errorf("the colleague's reply or the range of lines is wrong: %+v", first.Calls)
	}
}

func TestAnUnknownActionIsAnError(t *testing.T) {
	_, err := translate([]event{{ID: 3, Source: "agent", Action: "delegate"}})
	if err == nil || err.Error() != `event 3: unknown action "delegate"` {
		t.Errorf("got %v", err)
	}
}
