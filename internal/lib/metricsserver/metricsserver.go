// Package metricsserver serves the Prometheus metrics of a coordinator or a worker over plain HTTP.
package metricsserver

import (
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Start adds the metrics of the Go runtime and of the process to the registry, and the route /metrics to mux. It then serves mux
// in the background, until the caller closes the server.
func Start(address string, registry *prometheus.Registry, mux *http.ServeMux) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go server.Serve(listener) //nolint:errcheck // Serve returns only when the server is closed.
	return server, nil
}
