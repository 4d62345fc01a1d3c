package e2e

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// obey is a model that follows its latest prompt line by line: "$ COMMAND" is a shell command, and "TOOL {JSON}" is
// any other call. Then it says "Done."
func obey(r mocksvc.ModelRequest) mocksvc.ModelReply {
	step := 0
	for _, m := range r.Messages {
		switch m.Role {
		case llm.User:
			step = 0
		case llm.Assistant:
			step++
		}
	}
	var replies []mocksvc.ModelReply
	for line := range strings.Lines(r.Last(llm.User)) {
		tool, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		if tool == "$" {
			replies = append(replies, r.Shell(rest))
		} else if strings.HasPrefix(rest, "{") {
			replies = append(replies, mocksvc.ModelReply{Calls: []llm.ToolCall{{Name: tool, Arguments: rest}}})
		}
	}
	if step < len(replies) {
		return replies[step]
	}
	return mocksvc.ModelReply{Text: "Done."}
}

// writeTask writes tasks/ID/task.yaml, with a prompt of those lines and the rest as given.
func writeTask(r *rig.Rig, id, rest string, prompt ...string) {
	quoted, err := json.Marshal(strings.Join(prompt, "\n"))
	r.Check(err)
	r.Write("tasks/"+id+"/task.yaml", "prompt: "+string(quoted)+"\n"+rest+"\n")
}

// writeSweep writes sweep.yaml: a sweep named "s" of ./tasks, with the built-in agent "a" on the model at url.
func writeSweep(r *rig.Rig, url, rest string) {
	r.Write("sweep.yaml", "name: s\ntasks: [./tasks]\nagents: [{name: a, kind: builtin, model: m}]\n"+
		"models: {m: {api: openai, model: scripted, retries: 0, base_url: '"+url+"'}}\n"+rest+"\n")
}

func recordsOf(r *rig.Rig, run string) []scorer.Record {
	r.T.Helper()
	return rig.JSONLines[scorer.Record](r, "attempts", run)
}

// onlyRecord returns the task's attempt, which must be its only one.
func onlyRecord(r *rig.Rig, records []scorer.Record, task string) scorer.Record {
	r.T.Helper()
	found := slices.DeleteFunc(slices.Clone(records), func(a scorer.Record) bool { return a.Task != task })
	if len(found) != 1 {
		r.T.Fatalf("task %s has %d attempts, not one: %+v", task, len(found), found)
	}
	return found[0]
}

// shownEvent is the part of an event's JSON form that tests read.
type shownEvent struct {
	Seq                        uint64
	Turn                       int
	Type, Speaker, Text, Topic string
	Output, Note, Npc, Reply   string
	Simulated, Error           bool
}

// shownEvents returns an attempt's events of one type, as the trajectory command prints them.
func shownEvents(r *rig.Rig, run string, a scorer.Record, eventType string) []shownEvent {
	r.T.Helper()
	events := rig.JSONLines[shownEvent](r, "trajectory", run, a.Agent, a.Task, strconv.Itoa(a.Repeat))
	return slices.DeleteFunc(events, func(e shownEvent) bool { return e.Type != eventType })
}

// truth spells a verdict as JSON does.
func truth(b *bool) string {
	if b == nil {
		return "null"
	}
	return strconv.FormatBool(*b)
}
