package state

import (
	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Detach makes the state belong to no cluster, so that the next start bootstraps a new cluster from it.
func (m *Machine) Detach() error {
	return m.update(func(tx *Tx) error {
		tx.Header().Members = nil
		return nil
	})
}

type NewCluster struct {
	Members   []byte
	Term      uint64
	Epoch     uint64
	UnixMilli int64
}

// Bootstrap makes an empty or detached state the first snapshot of a new cluster. The new epoch fences every lease of the old
// cluster, including later grants that this state never saw.
func (m *Machine) Bootstrap(cluster NewCluster) error {
	return m.update(func(tx *Tx) error {
		header := tx.Header()
		tx.nowMilli = cluster.UnixMilli
		tx.raiseLevel(feature.Supported) // This member is the only one.
		for _, lease := range tx.LiveLeases() {
			tx.expire(&sp.Expire{
				Token:       &pb.Token{Epoch: header.Epoch, Counter: lease.Counter},
				Interrupted: true,
				Detail:      "the cluster was restored",
				IdleChunks:  tx.Run(RunNumber(lease.Counter)).Trajectories().CountIdleChunks(lease.Counter),
			})
		}
		header.Index++
		header.Term = cluster.Term
		header.Epoch = cluster.Epoch
		header.Members = cluster.Members
		header.MembersIndex = header.Index
		return nil
	})
}
