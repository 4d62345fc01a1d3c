// Package inject breaks a cluster, one fault at a time, in an order that a seed fixes. A fault is injected once results are
// seen to flow, lasts until it is seen to have had its effect, and is then repaired.
package inject

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// resultsToAwait is how many new results show that the cluster works. A few may have been under way before a fault.
const resultsToAwait = 4

// Fault is one way to break a cluster of three or more coordinators.
type Fault struct {
	Name string
	// NeedsNetwork means that each process must have a network namespace of its own.
	NeedsNetwork bool
	// inject does the damage, repairs it, and returns the names of the nodes that it affected.
	inject func(*Injector) string
}

// Faults lists every fault.
func Faults() []Fault {
	leader := (*Injector).leader
	follower := (*Injector).follower
	worker := (*Injector).worker
	return []Fault{
		{"kill the leader", false, oneNode(leader, kill)},
		{"kill a follower", false, oneNode(follower, kill)},
		{"kill a worker", false, oneNode(worker, kill)},
		{"stop the leader", false, oneNode(leader, freeze)},
		{"stop a worker", false, oneNode(worker, freeze)},
		{"wipe the leader", false, oneNode(leader, wipe)},
		{"wipe a follower", false, oneNode(follower, wipe)},
		{"wipe a worker", false, oneNode(worker, wipe)},
		{"kill a majority", false, (*Injector).killMajority},
		{"kill every coordinator", false, (*Injector).killAll},
		{"rolling restart", false, (*Injector).rollingRestart},
		{"cut the leader off", true, oneNode(leader, isolate)},
		{"cut the leader off from its peers only", true, oneNode(leader, partitionFromPeers)},
		{"lose what the leader sends", true, oneNode(leader, dropOutgoing)},
		{"lose what a follower is sent", true, oneNode(follower, dropIncoming)},
		{"cut a worker off", true, oneNode(worker, isolate)},
		{"lose what a worker is sent", true, oneNode(worker, dropIncoming)},
	}
}

// Injector injects faults into one cluster.
type Injector struct {
	Cluster *rig.Cluster
	// Network may be nil, if no fault needs one.
	Network *rig.Network
	Rand    *rand.Rand
	// Results counts acknowledged results.
	Results func() int64
}

// Draw picks n faults. It takes them from successive shuffles, so none is repeated until all have been used.
func (in *Injector) Draw(from []Fault, n int) (drawn []Fault) {
	for len(drawn) < n {
		for _, i := range in.Rand.Perm(len(from)) {
			drawn = append(drawn, from[i])
		}
	}
	return drawn[:n]
}

// Inject injects a fault, repairs it, and waits until all members are back. It returns a line for the history.
func (in *Injector) Inject(f Fault) string {
	in.awaitResults()
	victims := f.inject(in)
	in.Cluster.AwaitMembers()
	for _, w := range in.Cluster.Workers {
		if w.Exited() {
			in.Cluster.T.Fatalf("%s exited after the fault %q", w.Name, f.Name)
		}
	}
	return fmt.Sprintf("%s (%s)", f.Name, victims)
}

func (in *Injector) awaitResults() {
	enough := in.Results() + resultsToAwait
	in.Cluster.Eventually("results flow", func() bool { return in.Results() >= enough })
}

// damage breaks a node, and returns a function that repairs it.
type damage func(*Injector, *rig.Node) (repair func())

// oneNode makes a fault that damages the node that pick chooses. The damage lasts until the rest of the cluster has produced
// results without that node. Half of the time, a damaged worker is repaired only after its leases have expired.
func oneNode(pick func(*Injector) *rig.Node, breakNode damage) func(*Injector) string {
	return func(in *Injector) string {
		c := in.Cluster
		victim := pick(in)
		awaitExpiry := in.Rand.IntN(2) == 0
		repair := breakNode(in, victim)
		if awaitExpiry && slices.Contains(c.Workers, victim) {
			c.Eventually(victim.Name+" has lost its leases", func() bool {
				status := c.Status()
				return status != nil && !slices.ContainsFunc(status.GetWorkers(), func(w *pb.Worker) bool {
					return w.GetInfo().GetName() == victim.Name && w.GetRunning() > 0
				})
			})
		}
		in.awaitResults()
		repair()
		return victim.Name
	}
}

func (in *Injector) leader() *rig.Node { return in.Cluster.Leader() }

func (in *Injector) follower() *rig.Node {
	followers := without(in.Cluster.Coordinators, in.leader())
	return followers[in.Rand.IntN(len(followers))]
}

// worker picks a worker that is running an attempt.
func (in *Injector) worker() (busy *rig.Node) {
	workers := in.Cluster.Workers
	first := in.Rand.IntN(len(workers))
	in.Cluster.Eventually("a worker is busy", func() bool {
		for i := range workers {
			busy = workers[(first+i)%len(workers)]
			if busy.Metrics()["gauntlet_worker_running"] > 0 {
				return true
			}
		}
		return false
	})
	return busy
}

func kill(_ *Injector, n *rig.Node) func() {
	n.Kill()
	return n.Start
}

func wipe(_ *Injector, n *rig.Node) func() {
	n.Wipe()
	return func() {
		n.RemoveUnstarted()
		n.Start()
	}
}

func freeze(_ *Injector, n *rig.Node) func() {
	n.Signal(syscall.SIGSTOP)
	return func() { n.Signal(syscall.SIGCONT) }
}

func (in *Injector) killMajority() string {
	return in.killCoordinators(len(in.Cluster.Coordinators)/2 + 1)
}

func (in *Injector) killAll() string {
	return in.killCoordinators(len(in.Cluster.Coordinators))
}

// killCoordinators kills the leader and count-1 others at once, and restarts them when the cluster has stopped answering.
func (in *Injector) killCoordinators(count int) string {
	c := in.Cluster
	leader := in.leader()
	victims := append([]*rig.Node{leader}, without(c.Coordinators, leader)...)[:count]
	var names []string
	for _, n := range victims {
		n.Signal(syscall.SIGKILL)
		names = append(names, n.Name)
	}
	c.Eventually("no leader answers", func() bool { return c.Status() == nil })
	for _, n := range victims {
		n.Kill()
		n.Start()
	}
	return strings.Join(names, " ")
}

func (in *Injector) rollingRestart() string {
	c := in.Cluster
	for _, n := range append(slices.Clone(c.Coordinators), in.worker()) {
		n.Signal(syscall.SIGTERM)
		result := n.Wait()
		if result.Code != 0 {
			c.T.Fatalf("%s met SIGTERM with exit status %d", n.Name, result.Code)
		}
		n.Start()
		c.AwaitMembers()
	}
	return "every coordinator, and a worker"
}

func without(nodes []*rig.Node, n *rig.Node) []*rig.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(other *rig.Node) bool { return other == n })
}
