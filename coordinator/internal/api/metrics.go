package api

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func (s *server) registerMetrics() {
	s.calls = prometheus.NewCounterVec(
		prometheus.CounterOpts{Name: "gauntlet_grpc_calls_total", Help: "Calls answered, by method and status code."}, []string{"method", "code"})
	s.Metrics.MustRegister(s.calls, gauges{s})
}

// gauges reads its values when it is scraped. Only the leader reports runs and workers, so sums over members are right.
type gauges struct{ *server }

// Describe sends nothing, which makes this an unchecked collector: its set of series changes.
func (gauges) Describe(chan<- *prometheus.Desc) {}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("gauntlet_"+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	live := g.machine.Live()
	t := g.Loop.Current()
	gauge("leader", "Whether this member is the leader.", truth(t != nil), nil)
	gauge("has_leader", "Whether this member knows of a leader.", truth(g.Node.Leader().ID != ""), nil)
	gauge("raft_term", "Raft's current term.", float64(g.Node.Term()), nil)
	gauge("applied_index", "The last log entry in this member's state.", float64(live.Index), nil)
	gauge("state_bytes", "The size of this member's state.", float64(live.Bytes), nil)
	gauge("members", "Members of the cluster.", float64(len(g.Node.Members())), nil)
	if t == nil {
		return
	}
	workers := map[string]float64{"ready": 0}
	slots := 0.0
	leases := 0.0
	for _, w := range t.Workers() {
		workers[w.State]++
		leases += float64(w.Running)
		if w.State == "ready" {
			slots += float64(w.Info.Slots)
		}
	}
	for name, count := range workers {
		gauge("workers", "Workers, by state.", count, prometheus.Labels{"state": name})
	}
	gauge("slots", "Slots of the workers that are ready.", slots, nil)
	gauge("leases", "Leases that are out.", leases, nil)
	for _, record := range live.Active {
		run := state.Progress(record)
		with := func(name, value string) prometheus.Labels {
			return prometheus.Labels{"run": run.Id, "name": run.Name, name: value}
		}
		for name, count := range map[string]uint64{"pending": run.Pending, "running": run.Running, "valid": run.Valid, "invalid": run.Invalid, "judging": run.Judging} {
			gauge("run_attempts", "Attempts of each unfinished run, by status.", float64(count), with("status", name))
		}
		for name, count := range run.Causes {
			gauge("run_causes", "Ended attempts of each unfinished run, by cause.", float64(count), with("cause", name))
		}
		gauge("run_state", "One for the state that each unfinished run is in.", 1, with("state", stateName(run.State)))
		labels := prometheus.Labels{"run": run.Id, "name": run.Name}
		gauge("run_spent_usd", "What each unfinished run has spent.", run.SpentUsd, labels)
		gauge("run_held_models", "Models that are held in each unfinished run.", float64(len(run.Holds)), labels)
	}
}

func stateName(s pb.RunState) string {
	return strings.ToLower(strings.TrimPrefix(s.String(), "RUN_STATE_"))
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
