package daemon

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
)

type metrics struct {
	registry  *prometheus.Registry
	endings   *prometheus.CounterVec
	durations *prometheus.HistogramVec
	delivery  prometheus.Histogram
	connected prometheus.Gauge
}

func newMetrics(d *daemon) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(prometheus.WrapRegistererWithPrefix("gauntlet_worker_", registry))
	gauge := func(name, help string, read func() int) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	gauge("slots", "Leases that it can run at once.", func() int { slots, _ := d.host.capacity(); return slots })
	gauge("running", "Leases that are running.", func() int { running, _ := d.jobs.load(); return running })
	gauge("reserved_memory_bytes", "The sum of running attempts' memory limits.", func() int { _, memory := d.jobs.load(); return int(memory) })
	gauge("spooled_results", "Results in the spool that the cluster has not acknowledged.", d.spool.Results)
	gauge("model_calls_in_flight", "Model calls in flight.", func() int { calls, _ := d.throttle.Calls(); return calls })
	gauge("model_calls_waiting", "Model calls that wait for a share of rate or budget.", func() int { _, calls := d.throttle.Calls(); return calls })
	gauge("broken", "1 while its engine or disk keeps it from taking leases.", func() int {
		if d.problem() != nil {
			return 1
		}
		return 0
	})
	return &metrics{
		registry: registry,
		endings: with.NewCounterVec(prometheus.CounterOpts{
			Name: "leases_total", Help: "Leases that have ended, by kind and by how they ended.",
		}, []string{"kind", "ending"}),
		durations: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "lease_seconds", Help: "How long leases held their slot.", Buckets: prometheus.ExponentialBuckets(0.25, 2, 15),
		}, []string{"kind"}),
		delivery:  with.NewHistogram(prometheus.HistogramOpts{Name: "delivery_seconds", Help: "How long the cluster took to acknowledge a batch."}),
		connected: with.NewGauge(prometheus.GaugeOpts{Name: "connected", Help: "1 if a leader answered the last heartbeat."}),
	}
}

// ended counts a lease, and returns the word for how it ended.
func (m *metrics) ended(lease *pb.Lease, result *pb.Delivery, took time.Duration) string {
	ending := "released"
	switch r := result.GetResult().(type) {
	case *pb.Delivery_Outcome:
		ending = cause.Name(r.Outcome.GetCause())
	case *pb.Delivery_Verdict:
		ending = "judged"
	}
	kind := strings.ToLower(strings.TrimPrefix(lease.GetKind().String(), "LEASE_KIND_"))
	m.endings.WithLabelValues(kind, ending).Inc()
	m.durations.WithLabelValues(kind).Observe(took.Seconds())
	return ending
}

// serve does nothing for an empty address.
func (m *metrics) serve(address string) (stop func(), err error) {
	if address == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go server.Serve(listener) //nolint:errcheck // It ends only when it is closed.
	return func() { _ = server.Close() }, nil
}
