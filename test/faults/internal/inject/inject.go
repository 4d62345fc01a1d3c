// Package inject breaks a cluster, one fault at a time, in an order that a seed fixes. A fault strikes once results are
// seen to flow, lasts until it is seen to have had its effect, and is then mended.
package inject

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// Fault is one way to break a cluster of three or more coordinators.
type Fault struct {
	Name string
	// NeedsNetwork means that it takes a host for each process.
	NeedsNetwork bool
	// strike does the damage, mends it, and names the victims.
	strike func(*Injector) string
}

// Faults lists every fault.
func Faults() []Fault {
	leader := (*Injector).leader
	follower := (*Injector).follower
	worker := (*Injector).worker
	return []Fault{
		{"kill the leader", false, harm(leader, kill)},
		{"kill a follower", false, harm(follower, kill)},
		{"kill a worker", false, harm(worker, kill)},
		{"stop the leader", false, harm(leader, freeze)},
		{"stop a worker", false, harm(worker, freeze)},
		{"wipe the leader", false, harm(leader, wipe)},
		{"wipe a follower", false, harm(follower, wipe)},
		{"wipe a worker", false, harm(worker, wipe)},
		{"kill a majority", false, func(in *Injector) string { return in.killCoordinators(len(in.Cluster.Coordinators)/2 + 1) }},
		{"kill every coordinator", false, func(in *Injector) string { return in.killCoordinators(len(in.Cluster.Coordinators)) }},
		{"rolling restart", false, (*Injector).rollingRestart},
		{"cut the leader off", true, harm(leader, isolate)},
		{"cut the leader off from its peers only", true, harm(leader, split)},
		{"lose what the leader sends", true, harm(leader, mute)},
		{"lose what a follower is sent", true, harm(follower, deafen)},
		{"cut a worker off", true, harm(worker, isolate)},
		{"lose what a worker is sent", true, harm(worker, deafen)},
	}
}

// Injector strikes one cluster.
type Injector struct {
	Cluster *rig.Cluster
	// Network may be nil, if no fault needs one.
	Network *rig.Network
	Rand    *rand.Rand
	// Results counts acknowledged results.
	Results func() int64
}

// Draw picks n faults. It deals them like cards, so none comes again until all have come.
func (in *Injector) Draw(from []Fault, n int) (drawn []Fault) {
	for len(drawn) < n {
		for _, i := range in.Rand.Perm(len(from)) {
			drawn = append(drawn, from[i])
		}
	}
	return drawn[:n]
}

// Strike injects a fault, mends it, and waits until the cluster is whole. It returns a line for the history.
func (in *Injector) Strike(f Fault) string {
	in.awaitResults()
	victims := f.strike(in)
	in.Cluster.AwaitMembers()
	for _, w := range in.Cluster.Workers {
		if w.Exited() {
			in.Cluster.T.Fatalf("%s exited after the fault %q", w.Name, f.Name)
		}
	}
	return fmt.Sprintf("%s (%s)", f.Name, victims)
}

func (in *Injector) awaitResults() {
	// Results that were under way may be acknowledged late, so it takes a few to show that the cluster works.
	enough := in.Results() + 4
	in.Cluster.Eventually("results flow", func() bool { return in.Results() >= enough })
}

// A damage harms a node, and returns the way to mend it.
type damage func(*Injector, *rig.Node) (mend func())

// harm keeps the damage up until the rest of the cluster has worked round it. Half of the harmed workers are mended
// before their leases expire.
func harm(pick func(*Injector) *rig.Node, do damage) func(*Injector) string {
	return func(in *Injector) string {
		c := in.Cluster
		victim := pick(in)
		untilLost := in.Rand.IntN(2) == 0
		mend := do(in, victim)
		if untilLost && slices.Contains(c.Workers, victim) {
			c.Eventually(victim.Name+" has lost its leases", func() bool {
				status := c.Status()
				return status != nil && !slices.ContainsFunc(status.GetWorkers(), func(w *pb.Worker) bool {
					return w.GetInfo().GetName() == victim.Name && w.GetRunning() > 0
				})
			})
		}
		in.awaitResults()
		mend()
		return victim.Name
	}
}

func (in *Injector) leader() *rig.Node { return in.Cluster.Leader() }

func (in *Injector) follower() *rig.Node {
	followers := without(in.Cluster.Coordinators, in.leader())
	return followers[in.Rand.IntN(len(followers))]
}

// worker picks one that is running an attempt.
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

func (in *Injector) killCoordinators(count int) (names string) {
	c := in.Cluster
	leader := in.leader()
	victims := append([]*rig.Node{leader}, without(c.Coordinators, leader)...)[:count]
	for _, n := range victims {
		n.Signal(syscall.SIGKILL)
		names += " " + n.Name
	}
	c.Eventually("no leader answers", func() bool { return c.Status() == nil })
	for _, n := range victims {
		n.Kill()
		n.Start()
	}
	return names[1:]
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
