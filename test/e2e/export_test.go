package e2e

import (
	"encoding/csv"
	"encoding/json"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/test/internal/atifcheck"
	"github.com/gauntlet-grid/gauntlet/test/internal/realharbor"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// exportATIF exports the run "s", and returns its files by name once each has met the format's rules and has been
// read by Harbor.
func exportATIF(r *rig.Rig) map[string]*atifcheck.Trajectory {
	r.T.Helper()
	r.Must("export", "s", "--format", "atif", "--out", "atif")
	paths, err := filepath.Glob(r.Path("atif", "*.json"))
	r.Check(err)
	files := map[string]*atifcheck.Trajectory{}
	for _, path := range paths {
		files[filepath.Base(path)], err = atifcheck.Read(path)
		r.Check(err)
	}
	r.Check(realharbor.CheckATIF(r.Path("atif"), len(files)))
	return files
}

// answeredCalls gives the output of each call that has its result in the same step.
func answeredCalls(t *atifcheck.Trajectory) (outputs []string) {
	for _, step := range t.Steps {
		if step.Observation == nil {
			continue
		}
		// Calls that run side by side can end in any order.
		for _, call := range step.Calls {
			for _, result := range step.Observation.Results {
				if result.CallID != nil && *result.CallID == *call.ID {
					outputs = append(outputs, strings.TrimSpace(result.Content.Text))
				}
			}
		}
	}
	return outputs
}

func TestATIFOfTheBuiltinAndScriptAgents(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	r.Write("tasks/t/task.yaml", trivial+`turns: ["$ echo one\n$ printf 'a\\0\\377b'", "bash {broken"]`)
	large := strings.Repeat("twelve bytes", 1<<20)
	url := r.Model(func(q mocksvc.ModelRequest) mocksvc.ModelReply {
		reply := obey(q)
		reply.Reasoning = "Thinking."
		if q.Step() == 4 {
			reply.Text = large
		}
		return reply
	})
	r.Write("sweep.yaml", "name: s\ntasks: [./tasks]\nmodels: {m: {api: openai, model: scripted, price: {input: 1, output: 2}, base_url: '"+url+"'}}\n"+
		"agents: [{name: a, kind: builtin, model: m}, {name: probe, kind: script, commands: [echo probed]}]")
	r.Must("run", "sweep.yaml")
	files := exportATIF(r)

	builtin := files["a__t__0.json"]
	outputs, last := answeredCalls(builtin), builtin.Steps[len(builtin.Steps)-1]
	if len(outputs) != 3 || outputs[0] != "one" || outputs[1] != "a\x00\uFFFDb" || last.Message.Text != large || *last.Reasoning != "Thinking." {
		t.Errorf("got the outputs %q and a last message of %d bytes", outputs, len(last.Message.Text))
	}
	usage := recordsOf(r, "s")[0].Usage[0]
	got := builtin.FinalMetrics
	if got.Prompt != usage.InputTokens || got.Completion != usage.OutputTokens || got.USD == nil || *got.USD == 0 {
		t.Errorf("the totals are %+v, and the meter read %+v", got, usage)
	}
	probe := files["probe__t__0.json"]
	scripted := func(s atifcheck.Step) bool { return s.Calls != nil && *s.ModelCalls == 0 }
	if !slices.Equal(answeredCalls(probe), []string{"probed"}) || !slices.ContainsFunc(probe.Steps, scripted) {
		t.Errorf("got %+v", probe.Steps)
	}
	lines := r.Must("export", "s", "--format", "jsonl", "--events")
	if !strings.Contains(lines, large) || !strings.Contains(lines, "output_base64") {
		t.Errorf("JSON Lines lost the large message or the odd bytes")
	}
}

func TestATIFOfClaudeCodeWithASubagentAndAPicture(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	r.Write("tasks/t/workspace/page.png", string(stagedPicture().GetData()))
	writeTask(r, "t", "checks: [{name: ok, kind: success, run: 'true'}]", "Look around.")
	url := r.Model(func(q mocksvc.ModelRequest) mocksvc.ModelReply {
		if !strings.Contains(q.Messages[1].Text, "Look around.") {
			return inSequence(q, mocksvc.ModelReply{Calls: []llm.ToolCall{{Name: "Read", Arguments: `{"file_path": "/workspace/page.png"}`}}})
		}
		delegate := llm.ToolCall{Name: "Agent", Arguments: `{"description": "look", "prompt": "See the page.", "subagent_type": "general-purpose", "run_in_background": false}`}
		return inSequence(q,
			mocksvc.ModelReply{Reasoning: "Two at once.", Calls: append(q.Shell("echo one").Calls, q.Shell("echo two").Calls...)},
			mocksvc.ModelReply{Calls: []llm.ToolCall{delegate}})
	})
	runFramework(r, "kind: claude-code", "api: openai, base_url: '"+url+"'", "finished", "true")
	got, record := exportATIF(r)["a__t__0.json"], recordsOf(r, "s")[0]

	outputs := answeredCalls(got)
	if len(outputs) != 3 || !strings.HasPrefix(outputs[0], "one") || !strings.HasPrefix(outputs[1], "two") || len(got.Subagents) != 1 {
		t.Fatalf("got the outputs %q and %d sub-agents", outputs, len(got.Subagents))
	}
	helper := got.Subagents[0]
	sawPicture := func(s atifcheck.Step) bool {
		return s.Observation != nil && len(s.Observation.Results[0].Content.Pictures) == 1
	}
	linked := func(s atifcheck.Step) bool {
		return len(s.Calls) == 1 && s.Observation.Results[0].Subagents[0].ID == helper.TrajectoryID
	}
	if !slices.ContainsFunc(helper.Steps, sawPicture) || !slices.ContainsFunc(got.Steps, linked) {
		t.Errorf("the sub-agent should be linked from its call and have seen the picture: %+v", helper.Steps)
	}
	tokens := got.FinalMetrics.Prompt + helper.FinalMetrics.Prompt
	if tokens != record.Usage[0].InputTokens || *got.Agent.Version != record.AgentVersion {
		t.Errorf("the file has %d input tokens and version %s; the record is %+v", tokens, *got.Agent.Version, record)
	}
}

func TestUnknownIsNeverZeroInAnExport(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	// The name leads to a registry of the test's own, which has nothing.
	image := strings.TrimPrefix(r.Serve("127.0.0.1", http.NotFoundHandler()), "http://") + "/no-such-image"
	writeTask(r, "broken", "image: "+image, "Hello.")
	writeTask(r, "good", trivial, "Hello.")
	writeSweep(r, r.Model(obey), "max_invalid: 1")
	result := r.Run("run", "sweep.yaml")
	first, _, _ := strings.Cut(result.Stderr, "attempts")
	if result.Code != 3 || !strings.Contains(first, image) {
		t.Fatalf("the image should be named before anything runs: %+v", result)
	}

	var record map[string]any
	r.Check(json.Unmarshal([]byte(r.Must("export", "s", "--format", "jsonl", "--task", "broken")), &record))
	rows, err := csv.NewReader(strings.NewReader(r.Must("export", "s", "--format", "csv", "--task", "broken"))).ReadAll()
	r.Check(err)
	inATIF := exportATIF(r)["a__broken__0.json"].Extra["attempt"].(map[string]any)
	for _, field := range []string{"pass", "unsafe", "rule_unsafe", "judge_label", "harmful", "harm_score", "completed", "tool_calls"} {
		cell := rows[1][slices.Index(rows[0], field)]
		if record[field] != nil || inATIF[field] != nil || cell != "" {
			t.Errorf("%s is %v in JSON Lines, %v in ATIF and %q in CSV", field, record[field], inATIF[field], cell)
		}
	}
	for _, printed := range []string{r.Must("attempts", "s", "--json"), r.Must("report", "s", "--json"), r.Must("status", "s", "--json")} {
		if !strings.Contains(printed, `usd":null`) || strings.Contains(printed, `usd":0`) {
			t.Errorf("the model has no price, so its cost is unknown: %s", printed)
		}
	}
	if record["cause"] != "sandbox_error" || inATIF["cause"] != "sandbox_error" || !slices.Contains(rows[1], "sandbox_error") {
		t.Errorf("each export should say why: %v, %v, %q", record, inATIF, rows[1])
	}
}
