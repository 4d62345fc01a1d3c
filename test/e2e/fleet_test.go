package e2e

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/backendtest"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// awaitProbe waits until a probe gives an answer that starts with want.
func awaitProbe(r *rig.Rig, url, want string) {
	r.T.Helper()
	r.Eventually(url+" says "+want, func() bool {
		response, err := http.Get(url)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return strings.HasPrefix(string(body), want) && (response.StatusCode == http.StatusOK) == (want == "ok")
	})
}

// startSlurmJob runs the example's script as Slurm would. Its data folder is made in the rig's folder "node".
func startSlurmJob(c *rig.Cluster, flags ...string) *rig.Process {
	script, err := filepath.Abs("../../deploy/slurm/workers.sbatch")
	c.Check(err)
	job := *c.Rig
	job.Binary, err = exec.LookPath("bash")
	c.Check(err)
	c.Check(os.MkdirAll(c.Path("node"), 0o755))
	c.Check(os.MkdirAll(c.Path("bin"), 0o755))
	c.Check(os.Symlink(c.Binary, c.Path("bin", "gauntlet")))
	job.Env = append([]string{}, c.Env...)
	job.Env = append(job.Env, "PATH="+c.Path("bin")+":"+os.Getenv("PATH"), "TMPDIR="+c.Path("node"),
		"GAUNTLET_CREDENTIALS="+c.Credentials(creds.Worker),
		"SLURM_JOB_ID=41", "SLURMD_NODENAME=n7", "SLURM_CPUS_PER_TASK=2", "SLURM_MEM_PER_NODE=4096")
	process := job.Start(append([]string{script}, flags...)...)
	// To kill the script would leave its worker running.
	c.T.Cleanup(func() {
		process.Signal(syscall.SIGTERM)
		process.Wait()
	})
	return process
}

func TestAnAttemptOutlivesASlurmJobAndTheNextWorkerLeavesWhenIdle(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	// With leases this long, the attempt can go on only if the worker hands it back.
	c := rig.New(t).Cluster(rig.ClusterOptions{Flags: []string{"--lease-ttl", "1h"}})
	model := newStallingModel(c.Rig, obey)
	writeTask(c.Rig, "t", trivial, "$ echo a >> log", "$ echo CUT-drain", "$ cat log")
	run := c.Submit(c.Write("s.yaml", "tasks: [./tasks]\n"+plainAgent+model.settings()))

	probes := rig.FreeAddress()
	job := startSlurmJob(c, "--drain-timeout", "1s", "--exit-when-idle", "1h", "--metrics", probes)
	model.awaitStall(run, "CUT-drain")
	awaitProbe(c.Rig, "http://"+probes+"/readyz", "ok")
	slots := c.AwaitWorker("n7-41", "ready").GetInfo().GetSlots()
	job.Signal(syscall.SIGTERM)
	requireExit(c.Rig, job.Wait(), 0, "the time to drain is over")
	left, err := filepath.Glob(c.Path("node", "gauntlet-41*"))
	c.Check(err)
	status := statusOfRun(c.Rig, run)
	if slots != 8 || len(left) > 0 || status.Causes["interrupted"] != 1 {
		t.Fatalf("the job had %d slots, left %q behind, and left the run as %+v", slots, left, status)
	}
	c.Eventually("the cluster knows that the worker has left", func() bool {
		seen := c.Status()
		return seen != nil && len(seen.GetWorkers()) == 0
	})

	requireExit(c.Rig, c.AddWorker("--exit-when-idle", "1ms").Wait(), 0, "there is no work")
	results := resultsOf(c.Rig, run, model.requireResumed(run, 1))
	if results[len(results)-1] != "a" {
		t.Errorf("the results are %q", results)
	}
	c.AwaitNoContainers()
}

func TestAnIdleWorkerThatCannotAskForWorkFails(t *testing.T) {
	rig.NeedContainers(t) // The rig asks the engine for what the workers left.
	t.Parallel()
	c := rig.NewOn(t, backendtest.Docker).Cluster(rig.ClusterOptions{})
	start := func(flags ...string) (worker *rig.Node, probes string) {
		address := rig.FreeAddress()
		worker = c.NewWorker(append(flags, "--exit-when-idle", "1s", "--metrics", address)...)
		worker.Env = []string{"DOCKER_HOST=unix://" + c.Path("no-engine.sock")}
		worker.Start()
		return worker, "http://" + address
	}
	broken, brokenProbes := start()
	alone, aloneProbes := start("--coordinator", rig.FreeAddress())
	awaitProbe(c.Rig, brokenProbes+"/readyz", "the back end or the disk is broken")
	awaitProbe(c.Rig, aloneProbes+"/readyz", "no leader has admitted")
	awaitProbe(c.Rig, aloneProbes+"/livez", "ok")
	requireExit(c.Rig, broken.Wait(), 1, "could not ask for work", "no-engine.sock")
	requireExit(c.Rig, alone.Wait(), 1, "could not ask for work")
}
