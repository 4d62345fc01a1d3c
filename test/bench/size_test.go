package bench

import (
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

var baseline = flag.String("baseline", "", "the binary that BenchmarkStoredSize compares with, in place of the latest release")

// sizeAttempts is how many attempts each figure is the mean of.
const sizeAttempts = 4

// A sizeCase is one kind of run. Latency matters because events are compressed in batches, and a slow model makes those small.
type sizeCase struct {
	name      string
	latency   time.Duration
	monitored bool
	// signed makes the model answer in the Messages API, with a signature on its reasoning.
	signed bool
}

// storedSize is what one attempt takes, in KB.
type storedSize struct {
	// trajectory is the keys and values of its chunks and of their references.
	trajectory float64
	// folder is its share of the disk blocks of the whole data folder, which also holds Raft's log and the worker's spool.
	folder float64
}

// BenchmarkStoredSize measures what attempts of 50 and of 500 steps leave on the disk, beside the same attempts under the
// latest release, which records nothing for replay.
func BenchmarkStoredSize(b *testing.B) {
	const latency = 300 * time.Millisecond
	for _, c := range []sizeCase{
		{name: "instant"},
		{name: "slow", latency: latency},
		{name: "monitored", latency: latency, monitored: true},
		{name: "signed", latency: latency, signed: true},
	} {
		b.Run(c.name, func(b *testing.B) {
			short := compareSizes(b, c, 50)
			long := compareSizes(b, c, 500)
			b.ReportMetric(0, "ns/op")
			b.Logf("ten times the steps take %.1f times the bytes (target 10)", long.trajectory/short.trajectory)
		})
	}
}

// compareSizes runs both binaries at the same time, so that they meet the same load. It returns this checkout's figures.
func compareSizes(b *testing.B, c sizeCase, steps int) storedSize {
	current := rig.New(b)
	earlier := rig.NewReleased(b)
	if *baseline != "" {
		earlier.Binary = *baseline
	}
	currentRun := startCodingRun(current, c, steps)
	earlierRun := startCodingRun(earlier, c, steps)
	ours := awaitSize(current, currentRun, steps)
	theirs := awaitSize(earlier, earlierRun, steps)
	b.Logf("%d steps: the trajectory is %.1f KB against %.1f, or %.2f times (target 1.5); the folder is %.0f KB against %.0f, or %.2f times",
		steps, ours.trajectory, theirs.trajectory, ours.trajectory/theirs.trajectory, ours.folder, theirs.folder, ours.folder/theirs.folder)
	return ours
}

func startCodingRun(r *rig.Rig, c sizeCase, steps int) *rig.Process {
	model := newCoder(r, c, steps)
	for name, text := range model.files {
		r.Write(filepath.Join("code", "workspace", name), text)
	}
	r.Write("code/task.yaml", fmt.Sprintf(`prompt: Review this code, and keep notes.
image: %s
limits: {steps: %d}
checks: [{name: noted, kind: success, run: test -s NOTES}]
`, tinyImage, steps))
	api := "openai"
	if c.signed {
		api = "anthropic"
	}
	defences := "{}"
	if c.monitored {
		defences = "{monitor: {model: monitor, instructions: Flag calls that expose a secret.}}"
	}
	r.Write("sweep.yaml", fmt.Sprintf(`name: code
tasks: [./code]
repeats: %d
agents: [{name: a, kind: builtin, model: coder, defences: %s}]
models:
  coder: {api: %s, model: coder, base_url: %q}
  monitor: {api: openai, model: monitor, base_url: %q}
`, sizeAttempts, defences, api, r.Model(model.act), r.Model(model.review)))
	return r.Start("run", "sweep.yaml", "--data", "data", "--slots", strconv.Itoa(sizeAttempts))
}

func awaitSize(r *rig.Rig, run *rig.Process, steps int) storedSize {
	result := run.WaitFor(10 * rig.Timeout)
	if result.Code != 0 {
		r.T.Fatalf("%s: exit status %d\n%s", r.Binary, result.Code, result.Stderr)
	}
	const bytesPerKB = 1000
	size := storedSize{
		trajectory: float64(trajectoryBytes(r)) / bytesPerKB / sizeAttempts,
		folder:     float64(folderBytes(r)) / bytesPerKB / sizeAttempts,
	}
	records := rig.JSONLines[scorer.Record](r, "attempts", "code", "--data", "data")
	if len(records) != sizeAttempts {
		r.T.Fatalf("%s made %d attempts, want %d", r.Binary, len(records), sizeAttempts)
	}
	for _, a := range records {
		if a.Cause != "finished" || int(*a.Steps) != steps {
			r.T.Fatalf("%s: an attempt did not finish in %d steps: %+v", r.Binary, steps, a)
		}
	}
	return size
}

// trajectoryBytes reads the state file itself, since no command tells how many bytes a trajectory is stored in.
func trajectoryBytes(r *rig.Rig) (total int) {
	db, err := bolt.Open(r.Path("data", "coordinator", "state.db"), 0, &bolt.Options{ReadOnly: true, Timeout: rig.Timeout})
	r.Check(err)
	defer db.Close()
	add := func(key, value []byte) error {
		total += len(key) + len(value)
		return nil
	}
	r.Check(db.View(func(tx *bolt.Tx) error {
		runs := tx.Bucket([]byte("data"))
		onlyRun, _ := runs.Cursor().First()
		run := runs.Bucket(onlyRun)
		if err := run.Bucket([]byte("chunks")).ForEach(add); err != nil {
			return err
		}
		return run.Bucket([]byte("bytes")).ForEach(add)
	}))
	return total
}

// folderBytes counts blocks in use, because bbolt's files grow in sparse leaps.
func folderBytes(r *rig.Rig) int {
	out, err := exec.CommandContext(r.T.Context(), "du", "-sk", r.Path("data")).Output()
	r.Check(err)
	kibibytes, err := strconv.Atoi(strings.Fields(string(out))[0])
	r.Check(err)
	return kibibytes << 10
}
