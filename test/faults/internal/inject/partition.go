package inject

import (
	"slices"

	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// isolate cuts a node off from everything, the model and the clients included.
func isolate(in *Injector, n *rig.Node) func() {
	n.Host.Drop(in.Network.IP())
	dropOutgoing(in, n)
	return dropIncoming(in, n)
}

// partitionFromPeers cuts a coordinator off from the others, while workers and clients can still reach it.
func partitionFromPeers(in *Injector, n *rig.Node) func() {
	for _, peer := range without(in.Cluster.Coordinators, n) {
		n.Host.Drop(peer.Host.IP)
		peer.Host.Drop(n.Host.IP)
	}
	return in.heal
}

// dropOutgoing drops the packets that a node sends to the other nodes. The node still receives theirs.
func dropOutgoing(in *Injector, n *rig.Node) func() {
	for _, other := range without(in.nodes(), n) {
		n.Host.Drop(other.Host.IP)
	}
	return in.heal
}

// dropIncoming drops the packets that the other nodes send to a node. They still receive the node's.
func dropIncoming(in *Injector, n *rig.Node) func() {
	for _, other := range without(in.nodes(), n) {
		other.Host.Drop(n.Host.IP)
	}
	return in.heal
}

func (in *Injector) nodes() []*rig.Node {
	return slices.Concat(in.Cluster.Coordinators, in.Cluster.Workers)
}

func (in *Injector) heal() {
	for _, n := range in.nodes() {
		n.Host.Heal()
	}
}
