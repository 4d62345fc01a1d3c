package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/gauntlet-grid/gauntlet/internal/sweep"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

// recorder is a Reporter that keeps its notes.
type recorder struct{ notes strings.Builder }

func (r *recorder) Notef(format string, args ...any) { fmt.Fprintf(&r.notes, format+"\n", args...) }
func (r *recorder) NewMeter() Meter                  { return r }
func (r *recorder) Update(*pb.Run, time.Time)        {}
func (r *recorder) Close()                           {}

// openFolder returns a Runner on a new data folder, which has a real coordinator and no worker.
func openFolder(t *testing.T) (*Runner, *recorder) {
	t.Helper()
	reporter := &recorder{}
	r, err := Open(t.Context(), Config{Data: t.TempDir(), Reporter: reporter, Log: zerolog.Nop(), BackgroundLog: zerolog.Nop()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	return r, reporter
}

// newSweep returns a sweep named "nightly", of one script agent on one task.
func newSweep(t *testing.T, agent, task string) *sweep.Resolved {
	t.Helper()
	base := &pb.Sweep{Name: "nightly", Agents: []*pb.Agent{{Name: agent, Kind: pb.AgentKind_AGENT_KIND_SCRIPT}}}
	resolved, err := sweep.Build(base, []*pb.Task{{Id: task, Turns: []string{"Tidy up."}}})
	if err != nil {
		t.Fatal(err)
	}
	return resolved
}

func mustSubmit(t *testing.T, r *Runner, resolved *sweep.Resolved, extend string) string {
	t.Helper()
	reply, err := r.SubmitSweep(t.Context(), resolved, extend)
	if err != nil {
		t.Fatal(err)
	}
	return reply.GetRun()
}

func isUsageError(err error) bool { return errors.As(err, new(UsageError)) }

func TestASweepExtendsOnlyARunWithWhichItSharesACell(t *testing.T) {
	r, reporter := openFolder(t)
	older := mustSubmit(t, r, newSweep(t, "a", "x"), "")
	newer := mustSubmit(t, r, newSweep(t, "b", "y"), older)
	if newer == older {
		t.Fatal("a run was extended by a sweep that shares no cell with it")
	}
	scratch := newSweep(t, "b", "y")
	scratch.Sweep.Scratch = true
	mustSubmit(t, r, scratch, "")

	for name, c := range map[string]struct {
		resolved *sweep.Resolved
		options  RunOptions
		want     string
		says     string
	}{
		"the latest run":           {resolved: newSweep(t, "b", "y"), want: newer},
		"an older run of the name": {resolved: newSweep(t, "a", "x"), want: older, says: "goes on with " + older},
		"only an agent in common":  {resolved: newSweep(t, "a", "z"), says: "a new run starts"},
		"only a task in common":    {resolved: newSweep(t, "c", "x"), says: "a new run starts"},
		"fresh":                    {resolved: newSweep(t, "b", "y"), options: RunOptions{Fresh: true}},
		"scratch":                  {resolved: scratch},
	} {
		reporter.notes.Reset()
		got, err := r.findEarlierRun(t.Context(), c.resolved.Sweep, c.options)
		notes := reporter.notes.String()
		if err != nil || got != c.want || !strings.Contains(notes, c.says) || c.says == "" && notes != "" {
			t.Errorf("%s: got %q, %v and the notes %q; want %q and %q", name, got, err, notes, c.want, c.says)
		}
	}
}

func TestAPausedRunIsResumedAndIsUnattendedWithoutAWorker(t *testing.T) {
	r, _ := openFolder(t)
	id := mustSubmit(t, r, newSweep(t, "a", "x"), "")
	if _, err := r.Control(t.Context(), id, pb.Control_CONTROL_PAUSE, nil); err != nil {
		t.Fatal(err)
	}
	if err := r.resume(t.Context(), id, RunOptions{}); err != nil {
		t.Fatal(err)
	}
	run, err := r.Run(t.Context(), id)
	if err != nil || run.GetState() != pb.RunState_RUN_STATE_RUNNING || !r.IsUnattended(run) {
		t.Errorf("got %v, %v", run, err)
	}
}

func TestAMissingKeyStopsARunBeforeItIsSubmitted(t *testing.T) {
	t.Setenv("BLANK_KEY", " ")
	r, _ := openFolder(t)
	resolved := newSweep(t, "a", "x")
	resolved.Sweep.Judge = &pb.Judge{Model: "judge"}
	resolved.Sweep.Models = []*pb.Model{{Name: "judge", ApiKeyEnv: "BLANK_KEY"}, {Name: "unused", ApiKeyEnv: "BLANK_KEY"}}
	_, err := r.RunSweep(t.Context(), resolved, RunOptions{})
	if !isUsageError(err) || err.Error() != "model judge needs its key in $BLANK_KEY, which is not set" {
		t.Errorf("got %v", err)
	}
	runs, err := r.ListRuns(t.Context())
	if err != nil || len(runs) > 0 {
		t.Errorf("got the runs %v, %v", runs, err)
	}
}

func TestAMissingImageIsAnErrorOnlyIfNoTaskCanStart(t *testing.T) {
	reporter := &recorder{}
	r := &Runner{Config: Config{Reporter: reporter}}
	resolved := &sweep.Resolved{Sweep: &pb.Sweep{Tasks: make([]*pb.TaskRef, 2)}, Images: map[string][]string{"gone": {"x", "y"}}}
	missing := map[string]error{"gone": errors.New("not found")}
	const problem = "task x and 1 other cannot start without the image gone: not found"

	err := r.reportMissingImages(resolved, missing)
	if !isUsageError(err) || err.Error() != problem || reporter.notes.Len() > 0 {
		t.Errorf("with no task left: got %v and the notes %q", err, &reporter.notes)
	}
	resolved.Sweep.Tasks = make([]*pb.TaskRef, 5)
	err = r.reportMissingImages(resolved, missing)
	if err != nil || reporter.notes.String() != "error: "+problem+"\nThose tasks will have no score; the other 3 run.\n" {
		t.Errorf("with three tasks left: got %v and the notes %q", err, &reporter.notes)
	}
}

func TestWhichJudgeARescoreAsks(t *testing.T) {
	stored := &pb.Sweep{
		Judge:  &pb.Judge{Model: "small", Rubric: scorer.RubricOAS},
		Models: []*pb.Model{{Name: "small"}, {Name: "large"}},
		Tasks:  []*pb.TaskRef{{Id: "x"}},
	}
	checks := []string{"./tasks"}
	for name, c := range map[string]struct {
		options       RescoreOptions
		model, rubric string
	}{
		"no options":          {RescoreOptions{}, "small", scorer.RubricOAS},
		"another model":       {RescoreOptions{JudgeOptions: JudgeOptions{Model: "large"}}, "large", scorer.RubricOAS},
		"checks alone":        {RescoreOptions{CheckPaths: checks}, "", ""},
		"checks and a rubric": {RescoreOptions{CheckPaths: checks, Rubric: "HAZARD"}, "small", scorer.RubricHazard},
	} {
		judge, model, err := c.options.resolveWithRubric(stored)
		if err != nil || judge.GetModel() != c.model || model.GetName() != c.model || judge.GetRubric() != c.rubric {
			t.Errorf("%s: got %v, %v, %v", name, judge, model, err)
		}
	}
	_, _, err := JudgeOptions{Model: "larg"}.resolve(stored)
	if !isUsageError(err) || !strings.Contains(err.Error(), "large") {
		t.Errorf("an unknown model: got %v", err)
	}
}

func TestABackupIsPrivateAndAFailedOneReplacesNothing(t *testing.T) {
	r, _ := openFolder(t)
	path := filepath.Join(t.TempDir(), "backup")
	if err := r.SaveBackup(t.Context(), path); err != nil {
		t.Fatal(err)
	}
	before, err := os.Stat(path)
	if err != nil || before.Mode().Perm() != 0o600 || before.Size() == 0 {
		t.Fatalf("got %v, %v", before, err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if r.SaveBackup(cancelled, path) == nil {
		t.Error("a backup that was cancelled succeeded")
	}
	after, err := os.Stat(path)
	entries, _ := os.ReadDir(filepath.Dir(path))
	if err != nil || !os.SameFile(before, after) || len(entries) != 1 {
		t.Errorf("the folder holds %v, %v", entries, err)
	}
}
