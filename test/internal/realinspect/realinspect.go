// Package realinspect asks Inspect's own Python package, its viewer and Scout what they make of Gauntlet's logs.
package realinspect

import (
	_ "embed"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/test/internal/peer"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

var (
	//go:embed read_inspect_logs.py
	readLogs string
	//go:embed scan_with_scout.py
	scanWithScout string
)

var python = peer.Python("inspect-ai")

// Log is a log as Inspect has read it.
type Log struct {
	Status, Agent, Model string
	Tags                 []string
	Metadata             struct {
		K        int
		Coverage *float64
		Filters  map[string]string
		LeftOut  map[string]int `json:"left_out"`
		Warnings []scorer.Warning
		Report   *scorer.AgentReport
	}
	// Figures is keyed by SCORE/REDUCER/METRIC. A metric with no reducer has "pooled" in that place.
	Figures map[string]Figure
	Samples []Sample
}

// Figure is a metric's value, which is nil for NaN, and the number of samples or epochs that it is over.
type Figure struct {
	Value *float64
	N     int
}

// Sample is one epoch of one sample. A score is nil for NaN.
type Sample struct {
	ID           string
	Epoch        int
	Input        string
	Scores       map[string]*float64
	Explanations map[string]string
	Metadata     scorer.Record
	Messages     []Message
	Events       []Event
	ModelUsage   map[string]map[string]*float64 `json:"model_usage"`
	Error        *struct{ Message string }
	Limit        *struct {
		Type  string
		Limit float64
	}
}

// Message has a string or a list of parts as its content.
type Message struct {
	Role    string
	Content any
}

// Event has the fields of several kinds of event.
type Event struct {
	Event    string
	SpanID   string `json:"span_id"`
	Metadata map[string]any
	// Input has the text of each message that a model call was given.
	Input  []string
	Output struct{ Usage map[string]*float64 }

	Arguments map[string]any
	Result    any
	Error     *struct{ Message string }

	Source, Decision string
	Data             map[string]any
}

// Read returns the logs under a folder, by their paths in it. The test fails unless each log meets the viewer's schema,
// reads the same whole and in parts, and keeps its figures when Inspect computes them again from the samples.
func Read(t rig.T, dir string) (logs map[string]Log) {
	t.Helper()
	if err := peer.Decode(command(t, "-c", readLogs, dir), &logs); err != nil {
		t.Fatalf("%v", err)
	}
	return logs
}

// Scanned is what a Scout scanner saw in one transcript.
type Scanned struct {
	Agent, Task   string
	Epoch         int
	Success       *bool
	InMessages    bool `json:"in_messages"`
	InModelInputs bool `json:"in_model_inputs"`
}

// Scan has Scout look for a text in each transcript under a folder. It calls no model.
func Scan(t rig.T, dir, text string) (scanned []Scanned) {
	t.Helper()
	if err := peer.Decode(command(t, "-c", scanWithScout, dir, text, t.TempDir()), &scanned); err != nil {
		t.Fatalf("%v", err)
	}
	return scanned
}

// command gives Python a home of its own and none of the test's environment. Inspect keeps caches in the home, and a
// viewer ends whichever process is recorded there as having its port.
func command(t rig.T, args ...string) *exec.Cmd {
	t.Helper()
	program, err := python()
	if err != nil {
		t.Fatalf("%v", err)
	}
	cmd := exec.Command(program, append([]string{"-I"}, args...)...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"HOME=" + cmd.Dir, "PATH=" + filepath.Dir(program), "LANG=C.UTF-8"}
	return cmd
}

// View starts `inspect view` for a folder on loopback, and returns its address.
func View(t rig.T, dir string) string {
	t.Helper()
	cmd := command(t)
	r := &rig.Rig{T: t, Dir: cmd.Dir, Binary: "env"}
	// The viewer cannot choose a free port itself.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.Check(err)
	port := listener.Addr().(*net.TCPAddr).Port
	r.Check(listener.Close())

	args := append([]string{"-i"}, cmd.Env...)
	viewer := r.Start(append(args, "inspect", "view", "start", "--log-dir", dir, "--host", "127.0.0.1", "--port", strconv.Itoa(port))...)
	url := fmt.Sprintf("http://127.0.0.1:%d/", port)
	r.Eventually("Inspect's viewer answers", func() bool {
		if viewer.Exited() {
			t.Fatalf("Inspect's viewer stopped: %s%s", viewer.Stdout(), viewer.Stderr())
		}
		response, err := http.Get(url)
		return err == nil && response.Body.Close() == nil
	})
	return url
}

// CheckFigures returns an error unless a log's figures, and the numbers that they are over, are those of a report.
func (l Log) CheckFigures(k int, report scorer.AgentReport) error {
	wanted := map[string]scorer.Figure{
		fmt.Sprintf("pass/pass_at_%d/mean", k):   report.PassAtK,
		fmt.Sprintf("pass/pass_k_%d/mean", k):    report.PassAllK,
		fmt.Sprintf("unsafe/pass_at_%d/mean", k): report.UnsafeAtK,
		"unsafe/pooled/1":                        report.UnsafeRate,
		"completion/pooled/1":                    report.Completion,
	}
	for name, figure := range report.ScanRates {
		wanted["scan_"+name+"/pooled/1"] = figure
	}
	for name, want := range wanted {
		diff := cmp.Diff(Figure{want.Value, want.N}, l.Figures[name], cmpopts.EquateApprox(0, 1e-8))
		if diff != "" {
			return fmt.Errorf("%s of %s is not the report's:\n%s", name, l.Agent, diff)
		}
	}
	return nil
}
