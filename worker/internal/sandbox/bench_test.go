package sandbox_test

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

func BenchmarkCommand(b *testing.B) {
	s := start(b, sandbox.BaseImage, sandbox.Spec{})
	b.Run("shell", func(b *testing.B) {
		for b.Loop() {
			expect(b, s.Shell(), "echo step", 0, "step\n")
		}
	})
	b.Run("exec", func(b *testing.B) {
		for b.Loop() {
			output(b, s, "true")
		}
	})
	for name, check := range map[string]string{"shell": "grep -q x file", "python": "python3 check.py"} {
		b.Run("tamper evidence for "+name, func(b *testing.B) {
			for b.Loop() {
				must(b, s.Baseline(b.Context(), &pb.Task{Checks: []*pb.Check{{How: &pb.Check_Run{Run: check}}}}))
				_, err := s.Tampered(b.Context())
				must(b, err)
			}
		})
	}
}

// BenchmarkDensity reports the memory of each of 50 sandboxes that have run commands.
func BenchmarkDensity(b *testing.B) {
	const count = 50
	inUse := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapInuse+stats.StackInuse) / 1e6
	}
	start(b, sandbox.BusyboxImage, sandbox.Spec{})
	for b.Loop() {
		before, all := inUse(), make([]*sandbox.Sandbox, count)
		var starts errgroup.Group
		for i := range all {
			starts.Go(func() (err error) {
				all[i], err = shared.Start(b.Context(), sandbox.Spec{Image: sandbox.BusyboxImage})
				return err
			})
		}
		must(b, starts.Wait())
		for step := range 20 * count {
			runIn(b, all[step%count].Shell(), fmt.Sprint("echo ", step), waitTimeout)
		}
		b.ReportMetric((inUse()-before)/count, "worker-MB/sandbox")
		kB, err := strconv.ParseFloat(strings.Fields(output(b, all[0], "grep RssAnon /proc/1/status"))[1], 64)
		must(b, err)
		b.ReportMetric(kB*1024/1e6, "guest-MB/sandbox")
		for _, s := range all {
			s.Close()
		}
	}
}
