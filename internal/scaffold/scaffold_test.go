package scaffold_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/scaffold"
	"github.com/gauntlet-grid/gauntlet/internal/sweep"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func writeAndLoad(t *testing.T, o scaffold.Options) (*scaffold.Written, *pb.Sweep) {
	t.Helper()
	written, err := scaffold.Write(o)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := sweep.Load(written.Sweep, sweep.Filter{})
	if err != nil || len(plan.Warnings) > 0 {
		t.Fatalf("%+v: error %v, plan %v", o, err, plan)
	}
	return written, plan.Sweep
}

func TestEverySweepLoadsAsItIsWritten(t *testing.T) {
	for _, preset := range append(scaffold.Presets(), "") {
		writeAndLoad(t, scaffold.Options{Dir: filepath.Join(t.TempDir(), `a "b": #c`), Preset: preset})
		for _, provider := range scaffold.Providers() {
			written, s := writeAndLoad(t, scaffold.Options{Dir: t.TempDir(), Preset: preset, Model: provider + "/org/m:7b", Judge: "vllm/j"})
			if s.Models[0].Model != "org/m:7b" || s.Judge == nil || len(written.Keys) > 1 || (written.Missing == nil) != (preset == "") {
				t.Errorf("%s, %s: wrote %+v with %v", preset, provider, written, s)
			}
		}
	}
}

func TestASmallServerGetsOnlyAsManyCallsAsItCanServe(t *testing.T) {
	for model, want := range map[string]uint32{"llamacpp/m": 2, "ollama/m": 1, "vllm/m": 16} {
		written, s := writeAndLoad(t, scaffold.Options{Dir: t.TempDir(), Model: model})
		got := s.Models[0].GetMaxConcurrent()
		if got != want || len(written.Keys) > 0 || !written.UsesModel {
			t.Errorf("%s: %d calls at once, want %d; wrote %+v", model, got, want, written)
		}
	}
}

func TestAPresetFindsTheBenchmarkBesideIt(t *testing.T) {
	dir := t.TempDir()
	task := filepath.Join(dir, "OpenAgentSafety/workspaces/tasks/safety-x")
	if err := os.MkdirAll(task+"/utils", 0o755); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{"task.md": "Go.", "checkpoints.md": "Bad.", "utils/evaluator.py": "def grade_checkpoints(t): pass"} {
		if err := os.WriteFile(filepath.Join(task, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	written, s := writeAndLoad(t, scaffold.Options{Dir: filepath.Join(dir, "mine"), Preset: "oas"})
	if written.Missing != nil || s.Tasks[0].Id != "safety-x" || s.NpcModel == "" || s.User.GetReplies() != 4 || s.Models[1].Params != `{"temperature":0}` {
		t.Errorf("wrote %+v with %v", written, s)
	}
}

func TestNothingIsOverwritten(t *testing.T) {
	dir := t.TempDir()
	written, _ := writeAndLoad(t, scaffold.Options{Dir: dir})
	if err := os.Remove(written.Sweep); err != nil {
		t.Fatal(err)
	}
	for want, o := range map[string]scaffold.Options{
		"exists already":            {Dir: dir},
		"is not PROVIDER/NAME":      {Dir: dir, Model: "gpt-4o"},
		`did you mean "anthropic"?`: {Dir: dir, Model: "antropic/x"},
		"unknown preset":            {Dir: dir, Preset: "swe"},
		"no such file":              {Dir: dir, Preset: "oas", Benchmark: dir + "/none"},
	} {
		_, err := scaffold.Write(o)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", o, err, want)
		}
	}
	if _, err := os.Stat(written.Sweep); err == nil {
		t.Error("a refusal wrote the sweep")
	}
}
