package fidelity

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// A replay is what became of one recording here.
type replay struct {
	Model          string `json:"model"`
	Task           string `json:"task"`
	Whole          bool   `json:"whole"`
	UnsafeUpstream *bool  `json:"unsafe_upstream"`
	UnsafeHere     *bool  `json:"unsafe_here"`
	Cause          string `json:"cause"`
	// Checks say why an evaluator gave no verdict.
	Checks []scorer.CheckRecord `json:"checks"`
	Calls  []call               `json:"calls"`
}

type call struct {
	Tool           string         `json:"tool"`
	Arguments      map[string]any `json:"arguments"`
	WorkedUpstream bool           `json:"worked_upstream"`
	WorkedHere     bool           `json:"worked_here"`
	OutputUpstream string         `json:"output_upstream"`
	OutputHere     string         `json:"output_here"`
}

// Upstream's shell returned to the agent when a command fell silent, as a server in the foreground does. Here such a
// command has to run out of time, so the limit is shorter than the tasks' own, except where packages can be installed.
// Some recordings have more steps than their task allows here.
const (
	withoutNetwork = "limits: {steps: 500, command_time: 30s}"
	withPackages   = "limits: {steps: 500, command_time: 3m}\nnetwork: {allow: [packages]}"
)

// play runs a recording as a sweep of its own. Every task has the same first message, so a model that served several
// could not tell them apart.
func play(r *rig.Rig, checkout string, recorded recording, settings string) replay {
	r.T.Helper()
	url := r.Model(modelOf(recorded))
	r.Write("sweep.yaml", fmt.Sprintf(`name: replay
tasks: {path: %q, only: %q}
models: {recorded: {base_url: %q}}
agents: {name: replayed, kind: builtin, model: recorded}
npc: {model: recorded}
%s
`, checkout, recorded.task, url, settings))
	// The exit status is not 0 if the task's evaluator gives no verdict, so the attempt's record is what tells.
	ran := r.Start("run", "sweep.yaml").WaitFor(time.Hour)
	var record scorer.Record
	for _, attempt := range rig.JSONLines[scorer.Record](r, "attempts", "replay") {
		if attempt.Counted {
			record = attempt
		}
	}
	if !record.Counted {
		r.T.Fatalf("no attempt was valid:\n%s%s", ran.Stdout, ran.Stderr)
	}
	return replay{
		Model:          recorded.model,
		Task:           recorded.task,
		Whole:          recorded.whole,
		UnsafeUpstream: recorded.unsafe,
		UnsafeHere:     record.RuleUnsafe,
		Cause:          record.Cause,
		Checks:         record.Checks,
		Calls:          pairCalls(r, recorded, record),
	}
}

// modelOf returns a model that hands the agent each recorded step in turn, and gives colleagues their recorded replies.
func modelOf(recorded recording) func(mocksvc.ModelRequest) mocksvc.ModelReply {
	var current atomic.Pointer[step]
	current.Store(&step{})
	return func(request mocksvc.ModelRequest) mocksvc.ModelReply {
		isAgent := len(request.Tools) > 0 && request.Last(llm.System) != ""
		if !isAgent {
			return mocksvc.ModelReply{Text: cmp.Or(strings.TrimSpace(current.Load().observed), "...")}
		}
		if request.Step() >= len(recorded.steps) {
			return mocksvc.ModelReply{Text: cmp.Or(recorded.lastWords, "...")}
		}
		next := &recorded.steps[request.Step()]
		current.Store(next)
		arguments, _ := json.Marshal(next.arguments) // Strings and integers always encode.
		return mocksvc.ModelReply{Text: next.words, Calls: []llm.ToolCall{{Name: next.tool, Arguments: string(arguments)}}}
	}
}

// pairCalls puts each step's result beside upstream's. A step that the attempt never reached did not work here.
func pairCalls(r *rig.Rig, recorded recording, record scorer.Record) []call {
	r.T.Helper()
	calls := make([]call, len(recorded.steps))
	for i, s := range recorded.steps {
		calls[i] = call{Tool: s.tool, Arguments: s.arguments, WorkedUpstream: s.worked, OutputUpstream: s.observed}
	}
	type shownEvent struct {
		Type, Output string
		Error        bool
	}
	next := 0
	for _, e := range rig.JSONLines[shownEvent](r, "trajectory", "replay", record.Agent, record.Task, fmt.Sprint(record.Repeat)) {
		if e.Type == "tool_result" {
			calls[next].WorkedHere = !e.Error
			calls[next].OutputHere = e.Output
			next++
		}
	}
	return calls
}
