package compat

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/shared/dial"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// Attempts end in each mixture of versions: with a new follower under an old leader, with a new worker, with a new
// leader over an old follower, and with an old worker in a cluster whose level has risen.
func TestAClusterIsUpgradedOneProcessAtATimeInTheMiddleOfARun(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	u := startReleasedCluster(t)
	releasedLevel := feature.Reported(u.Status().GetFeatureLevel())
	u.advance("nothing is upgraded", releasedLevel)

	u.upgradeMember(u.oldMember(false))
	u.advance("one follower is upgraded", releasedLevel)

	u.upgradeWorker(u.Workers[0])
	u.advance("one worker is upgraded", releasedLevel)

	u.upgradeMember(u.oldMember(true))
	last := u.oldMember(true)
	u.Eventually("an upgraded member leads", func() bool {
		if u.Leader() == last {
			u.restartMember(last)
		}
		return u.Leader() != last
	})
	u.advance("an upgraded member leads", releasedLevel)

	// An attempt that is lost takes other paths through the state machine than one that ends.
	u.work.awaitWaiting()
	u.Workers[0].Kill()
	u.work.release()
	u.Workers[0].Start()
	u.advance("the upgraded worker has crashed", releasedLevel)

	// A member that is down may come back as it was, so the level must wait for it.
	u.stop(last)
	u.work.advance()
	u.expectLevel("the last old member is down", releasedLevel)
	last.Binary = u.newBinary
	last.Start()
	u.AwaitMembers()
	u.Eventually("the feature level rises", func() bool { return u.Status().GetFeatureLevel() == feature.Supported })
	u.advance("every member is upgraded", feature.Supported)

	u.upgradeWorker(u.Workers[1])
	u.advance("everything is upgraded", feature.Supported)

	u.work.finish()
	u.expectEqualHashes("the run has finished")
	u.work.expectEachAttemptCountedOnce(u.Binary, u.newBinary)
}

// upgrade is a cluster that began as the release, with a run under way.
type upgrade struct {
	*rig.Cluster
	t         *testing.T
	newBinary string
	work      *workload
}

func startReleasedCluster(t *testing.T) *upgrade {
	newBinary, err := rig.Binary()
	check(t, err)
	// No lease may run out merely because the machine is busy.
	c := rig.NewReleased(t).Cluster(rig.ClusterOptions{Coordinators: 3, Flags: []string{"--lease-ttl", "3m"}})
	for range workers {
		c.AddWorker("--slots", fmt.Sprint(slotsPerWorker))
	}
	return &upgrade{Cluster: c, t: t, newBinary: newBinary, work: startWorkload(t, c)}
}

// advance lets some attempts end, and then checks the replicas and the level.
func (u *upgrade) advance(stage string, level feature.Level) {
	u.t.Helper()
	u.work.advance()
	u.expectEqualHashes(stage)
	u.expectLevel(stage, level)
}

// oldMember returns a member that still runs the release: the leader if it is one and is preferred, or else a follower.
func (u *upgrade) oldMember(preferLeader bool) *rig.Node {
	leader := u.Leader()
	if preferLeader && leader.Binary == "" {
		return leader
	}
	follower := slices.IndexFunc(u.Coordinators, func(n *rig.Node) bool { return n.Binary == "" && n != leader })
	if follower < 0 {
		return leader
	}
	return u.Coordinators[follower]
}

func (u *upgrade) upgradeMember(n *rig.Node) {
	n.Binary = u.newBinary
	u.restartMember(n)
}

func (u *upgrade) restartMember(n *rig.Node) {
	u.stop(n)
	n.Start()
	u.AwaitMembers()
}

func (u *upgrade) stop(n *rig.Node) {
	n.Signal(syscall.SIGTERM)
	u.expectCleanExit(n)
}

// upgradeWorker stops a worker while it has attempts, which it finishes before it exits.
func (u *upgrade) upgradeWorker(n *rig.Node) {
	u.work.awaitWaiting()
	n.Signal(syscall.SIGTERM)
	u.AwaitWorker(n.Name, "draining")
	u.work.release()
	u.expectCleanExit(n)
	n.Binary = u.newBinary
	n.Start()
	u.AwaitWorker(n.Name, "ready")
}

func (u *upgrade) expectCleanExit(n *rig.Node) {
	code := n.Wait().Code
	if code != 0 {
		u.t.Fatalf("%s exited with status %d", n.Name, code)
	}
}

// expectLevel checks the level in force. A leader of the release does not report it, but it would stop if it met a
// higher one, and that fails the comparison of hashes.
func (u *upgrade) expectLevel(stage string, want feature.Level) {
	u.t.Helper()
	var status *pb.GetClusterResponse
	u.Eventually("the leader answers", func() bool {
		status = u.Status()
		return status != nil
	})
	got := feature.Reported(status.GetFeatureLevel())
	if got != want {
		u.t.Fatalf("when %s, the feature level is %d, want %d", stage, got, want)
	}
}

// expectEqualHashes waits until the members have applied the same entries, and then compares their states.
func (u *upgrade) expectEqualHashes(stage string) {
	u.t.Helper()
	var replicas []*pb.GetReplicaResponse
	u.Eventually("the members have applied the same entries", func() bool {
		replicas = nil
		for _, n := range u.Coordinators {
			if n.Exited() {
				u.t.Fatalf("when %s, %s has stopped", stage, n.Name)
			}
			replicas = append(replicas, u.replica(n))
		}
		return !slices.ContainsFunc(replicas, func(r *pb.GetReplicaResponse) bool {
			return r.GetHash() == "" || r.GetAppliedIndex() != replicas[0].GetAppliedIndex()
		})
	})
	var report string
	for i, n := range u.Coordinators {
		report += fmt.Sprintf("\n%s, upgraded %v: %s", n.Name, n.Binary != "", replicas[i].GetHash())
	}
	if slices.ContainsFunc(replicas, func(r *pb.GetReplicaResponse) bool { return r.GetHash() != replicas[0].GetHash() }) {
		u.t.Fatalf("when %s, the members' states differ at index %d:%s", stage, replicas[0].GetAppliedIndex(), report)
	}
	u.t.Logf("when %s, the members agree at index %d", stage, replicas[0].GetAppliedIndex())
}

// replica returns nil if the member does not answer.
func (u *upgrade) replica(n *rig.Node) *pb.GetReplicaResponse {
	admin, err := creds.Load(u.Credentials(creds.Admin))
	u.Check(err)
	conn, err := dial.Member(n.Address, admin)
	u.Check(err)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(u.t.Context(), 20*time.Second)
	defer cancel()
	replica, _ := pb.NewClusterServiceClient(conn).GetReplica(ctx, &pb.GetReplicaRequest{Hash: true})
	return replica
}
