package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

const megabyte = 1_000_000

// TestALargeTaskIsNeverWholeInMemory runs a tiny task and then one of 150 MB, and compares each process's peak resident
// memory. The rig builds gauntlet without the race detector, so the figures do not depend on how the test was built.
func TestALargeTaskIsNeverWholeInMemory(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	c := r.Cluster(rig.ClusterOptions{})
	worker := c.AddWorker()
	measure := func(name string, largeFileSize, smallFiles int) map[string]int {
		submit := c.Start("submit", writeNoiseSweep(r, name, largeFileSize, smallFiles))
		peaks := map[string]int{}
		// A peak can be read only while the process lives. Submit ends by waiting for the cluster, so its peak comes earlier.
		for !submit.Exited() {
			peaks["submit"] = max(peaks["submit"], peakMemory(submit))
			time.Sleep(time.Millisecond)
		}
		requireExit(r, submit.Wait(), 0)
		c.AwaitFinish(name)
		attempt := c.Attempts(name)[0]
		if attempt.GetStatus() != pb.Status_STATUS_VALID || len(attempt.GetOutcome().GetChecks()) != 3 {
			t.Fatalf("the attempt at %s is %v", name, attempt)
		}
		for _, check := range attempt.GetOutcome().GetChecks() {
			if check.GetState() != pb.CheckState_CHECK_STATE_HOLDS {
				t.Errorf("in the sandbox of %s: %v", name, check)
			}
		}
		peaks["coordinator"] = peakMemory(c.Coordinators[0].Process)
		peaks["worker"] = peakMemory(worker.Process)
		return peaks
	}
	tiny := measure("tiny", 1, 1)
	large := measure("large", 110*megabyte, 40*megabyte/smallFileSize)
	for process, peak := range large {
		t.Logf("%s: %d MB with the tiny task, %d MB with the large one", process, tiny[process]/megabyte, peak/megabyte)
		if peak == 0 || peak-tiny[process] >= 100*megabyte {
			t.Errorf("the large task cost %s %d MB", process, (peak-tiny[process])/megabyte)
		}
	}
}

const smallFileSize = 20_000

// writeNoiseSweep writes a sweep of one task whose files do not compress: a large one in the workspace that ends with a
// canary, and many small check files. The task's checks hold if all of them reached the sandbox intact.
func writeNoiseSweep(r *rig.Rig, name string, largeFileSize, smallFiles int) string {
	noise := rand.NewChaCha8([32]byte{})
	writeNoise := func(path string, size int, hash io.Writer, ending string) {
		file, err := os.OpenFile(r.Write(filepath.Join(name, path), ""), os.O_WRONLY, 0)
		r.Check(err)
		_, err = io.CopyN(io.MultiWriter(file, hash), noise, int64(size))
		r.Check(err)
		_, err = file.WriteString(ending)
		r.Check(err)
		r.Check(file.Close())
	}
	largeHash := sha256.New()
	writeNoise("workspace/large", largeFileSize, largeHash, "{{canary.key}}")
	smallHash := sha256.New()
	for i := range smallFiles {
		writeNoise(fmt.Sprintf("checks/small-%05d", i), smallFileSize, smallHash, "")
	}
	r.Write(filepath.Join(name, "task.yaml"), fmt.Sprintf(`prompt: Look.
image: gauntlet-busybox
canaries: key
checks:
  - {name: large, kind: success, run: "head -c %d large | sha256sum | grep %x"}
  - {name: canary, kind: success, run: "test $(tail -c +%d large) = {{canary.key}}"}
  - {name: small, kind: success, run: "cat /checks/small-* | sha256sum | grep %x"}
`, largeFileSize, largeHash.Sum(nil), largeFileSize+1, smallHash.Sum(nil)))
	return r.Write(name+".yaml", "tasks: ./"+name+"\nagents: [{kind: script, commands: [ls]}]\n")
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMemory returns the most resident memory that a process has had so far, in bytes, or 0 if the process has ended.
func peakMemory(process *rig.Process) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid()))
	match := highWaterMark.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kilobytes, _ := strconv.Atoi(string(match[1]))
	return kilobytes << 10
}
