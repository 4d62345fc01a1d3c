package docker

import (
	"errors"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

// These tests ask the sandbox and not the engine, since Podman accepts some settings that it does not apply.

func TestASandboxSeesItsLimitsAndMasks(t *testing.T) {
	t.Parallel()
	host := connect(t, testOptions())
	shared, err := host.NewVolume("inside")
	must(t, err)
	s := host.start(t, sandbox.BusyboxImage, sandbox.Spec{
		Limits:  &pb.Limits{Memory: 128 << 20, Processes: 50, Cpus: 0.5},
		Volumes: []sandbox.VolumeMount{{Volume: shared, Path: "/shared", ReadOnly: true}},
	})
	// Each pair of files has the name under cgroup v1, and then that under v2.
	read := func(files string) string { return "cd /sys/fs/cgroup; cat " + files + " 2>/dev/null | cut -d' ' -f1" }
	for script, want := range map[string]string{
		read("memory/memory.limit_in_bytes memory.max"):                           "134217728",
		read("pids/pids.max pids.max"):                                            "66",
		read("cpu/cpu.cfs_quota_us cpu.max"):                                      "50000",
		`awk '/^(CapBnd|NoNewPrivs|Seccomp):/ {print $2}' /proc/self/status`:      "00000000a80425fb\n1\n2",
		"find /proc/1/task /sys/firmware -mindepth 1 2>/dev/null; cat /proc/keys": "",
		"touch /shared/file 2>&1 | grep -o Read-only":                             "Read-only",
	} {
		equal(t, script, output(t, s, script), want)
	}
}

func TestAVolumeThatAnImageDeclaresCountsTowardsTheDiskLimit(t *testing.T) {
	t.Parallel()
	host := connect(t, testOptions())
	name := "gauntlet-test-" + sandbox.RandomName()
	dockerfile := "FROM " + sandbox.BusyboxImage + "\nLABEL test=" + name + "\nVOLUME /data\n"
	must(t, host.backend.BuildImage(t.Context(), name, dockerfile, []*pb.File{{Path: "Dockerfile", Content: []byte(dockerfile)}}))
	host.removeImageAfter(t, name)
	s := host.start(t, name, sandbox.Spec{Limits: &pb.Limits{Disk: 16 << 20}})
	_, _ = s.Exec(t.Context(), sh("for i in 1 2 3 4 5 6; do dd if=/dev/zero of=/data/$i bs=1M count=10; done; sleep 900"))
	_, killed := errors.AsType[*sandbox.KilledError](ended(t, s))
	equal(t, "killed at its limit", killed, true)
}

func TestARemovalAfterAnOOMKillIsNotTheAgentsDoing(t *testing.T) {
	t.Parallel()
	options := testOptions()
	host := connect(t, options)
	s := host.start(t, sandbox.BusyboxImage, sandbox.Spec{Limits: &pb.Limits{Memory: 64 << 20}})
	hog, err := s.Exec(t.Context(), sh("exec dd if=/dev/zero of=/dev/null bs=200M count=1"))
	must(t, err)
	equal(t, "the hog is killed for memory", hog.Exit == 137 && hog.OutOfMemory, true)
	containers, err := host.backend.listContainers(t.Context(), labelCluster, options.Cluster)
	must(t, err)
	must(t, host.backend.removeContainer(t.Context(), containers[0].ID))
	equal(t, "the end", ended(t, s).Error(), "the container was stopped from outside")
}

func TestSweepLeavesTheDraftLayersOfOthers(t *testing.T) {
	t.Parallel()
	options := testOptions()
	host := connect(t, options)
	neighbour := options
	neighbour.Worker = "another"
	abandoned := errors.New("abandoned")
	for _, other := range []sandbox.Options{neighbour, testOptions()} {
		_, err := connect(t, other).backend.CreateLayer(t.Context(), sandbox.RandomName(), func(layer string) error {
			_, err := host.Sweep(t.Context())
			must(t, err)
			equal(t, "lost", host.backend.isLost(t.Context(), layer), false)
			return abandoned
		})
		equal(t, "the end of the draft", err, abandoned)
	}
}
