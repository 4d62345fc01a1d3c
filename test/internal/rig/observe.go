package rig

import (
	"bufio"
	"context"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	docker "github.com/docker/docker/client"

	"github.com/gauntlet-grid/gauntlet/shared/creds"
)

// The labels by which workers mark their containers.
const clusterLabel, workerLabel = "gauntlet.cluster", "gauntlet.worker"

var workerID = regexp.MustCompile(`worker started id=(\w+)`)

// Containers lists the ids of the containers, running or not, of the cluster that a credentials file belongs to. A
// data folder keeps its own in credentials/worker.pem.
func (r *Rig) Containers(credentialsFile string) []string {
	r.T.Helper()
	return r.containers(credentialsFile)
}

func (r *Rig) containers(credentialsFile string, only ...filters.KeyValuePair) (ids []string) {
	r.T.Helper()
	credentials, err := creds.Load(credentialsFile)
	r.Check(err)
	engine := r.engine()
	defer engine.Close()
	own := filters.NewArgs(append(only, filters.Arg("label", clusterLabel+"="+credentials.Cluster()))...)
	list, err := engine.ContainerList(context.Background(), container.ListOptions{All: true, Filters: own})
	r.Check(err)
	for _, c := range list {
		ids = append(ids, c.ID)
	}
	return ids
}

// RemoveContainers removes what Containers lists.
func (r *Rig) RemoveContainers(credentialsFile string) {
	r.T.Helper()
	r.remove(r.Containers(credentialsFile))
}

// RemoveUnstarted removes the containers that a dead worker created and did not live to start. It stands for the loss
// of that worker's engine, where other workers would take minutes to sweep them.
func (n *Node) RemoveUnstarted() {
	c := n.cluster
	c.T.Helper()
	id := workerID.FindStringSubmatch(n.Stderr())
	if id != nil {
		c.remove(c.containers(c.Credentials(creds.Worker), filters.Arg("label", workerLabel+"="+id[1]), filters.Arg("status", "created")))
	}
}

func (r *Rig) remove(ids []string) {
	r.T.Helper()
	engine := r.engine()
	defer engine.Close()
	for _, id := range ids {
		// It fails for those that are already on their way out.
		_ = engine.ContainerRemove(context.Background(), id, container.RemoveOptions{Force: true, RemoveVolumes: true})
	}
}

func (r *Rig) engine() *docker.Client {
	r.T.Helper()
	engine, err := docker.NewClientWithOpts(docker.FromEnv, docker.WithAPIVersionNegotiation())
	r.Check(err)
	return engine
}

// Containers lists the ids of the cluster's containers, running or not.
func (c *Cluster) Containers() []string {
	c.T.Helper()
	return c.Rig.Containers(c.Credentials(creds.Worker))
}

// AwaitNoContainers waits until the engine holds none of the cluster's containers.
func (c *Cluster) AwaitNoContainers() {
	c.T.Helper()
	c.Eventually("no container is left", func() bool { return len(c.Containers()) == 0 })
}

// Metrics returns the node's Prometheus series, such as `go_goroutines` or `name{label="value"}`. It is empty if the
// node does not answer.
func (n *Node) Metrics() map[string]float64 {
	series := map[string]float64{}
	scraper := http.Client{Timeout: queryTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := scraper.Get("http://" + n.metrics + "/metrics")
	if err != nil {
		return series
	}
	defer response.Body.Close()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		line := lines.Text()
		gap := strings.LastIndexByte(line, ' ')
		value, err := strconv.ParseFloat(line[gap+1:], 64)
		if err == nil && gap > 0 && line[0] != '#' {
			series[line[:gap]] = value
		}
	}
	return series
}
