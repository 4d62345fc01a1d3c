package coordinator_test

import (
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/coordinator"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/shared/dial"
)

func (c *cluster) remove(member string) error {
	return errorOf(c.Cluster.RemoveMember(c.t.Context(), &pb.RemoveMemberRequest{Member: member}))
}

// expel allows for a change of leader after the removal, on which the call is repeated and finds no such member.
func (c *cluster) expel(m *member) {
	c.t.Helper()
	err := c.remove(m.Addr())
	if status.Code(err) != codes.NotFound {
		check(c.t, err)
	}
	c.forget(m)
	c.awaitVoters(len(c.members))
}

func (c *cluster) follower() *member {
	leader := c.leader()
	return c.members[slices.IndexFunc(c.members, func(m *member) bool { return m != leader })]
}

// load finishes attempts in the background. The function that it gives stops it, and says how many were acknowledged.
func (c *cluster) load() (stop func() uint64) {
	w, chunks := c.worker("load"), said(c.t, "work")
	var stopping atomic.Bool
	var done uint64
	var running errgroup.Group
	running.Go(func() error {
		for !stopping.Load() {
			granted, err := w.Acquire(c.t.Context(), w.request(1))
			for i := 0; err == nil && i < len(granted.Leases); i++ {
				var reply *pb.DeliverResponse
				reply, err = w.Deliver(c.t.Context(), &pb.DeliverRequest{Deliveries: []*pb.Delivery{ending(granted.Leases[i], finished, chunks...)}})
				if err == nil && reply.Receipts[0].Done {
					done++
				}
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return func() uint64 {
		stopping.Store(true)
		check(c.t, running.Wait())
		return done
	}
}

func TestMembersJoinMoveAndLeaveUnderLoad(t *testing.T) {
	c := newCluster(t, 1)
	founder := c.members[0]
	c.submit(sweepOf("s", 100, 10_000, "a"), "")
	w := c.worker("w")
	held := w.takeOne()
	same(t, w.send(ending(w.takeOne(), finished, bulk(2)...)).Done, true)
	stop := c.load()
	c.grow(2)
	c.run("s") // Any call may bring the list of members; the clients were given only the founder's address.
	c.Client = c.as(creds.File(c.secrets, creds.Admin))

	moved := c.follower()
	check(t, moved.Close())
	moved.config.Listen = "127.0.0.1:0"
	c.start(moved)
	c.awaitVoters(3)

	c.expel(founder)
	is(t, founder.awaitStop(t), coordinator.ErrRemoved)

	done := stop()
	c.worker("w").end(finished, held) // A lease outlives leaders.
	run := c.run("s")
	same(t, []uint64{run.Valid, run.Invalid, run.Running}, []uint64{done + 2, 0, 0})
	c.requireReplicasAgree()
}

func TestMemberRemovedWhileDownStopsWhenStartedAgain(t *testing.T) {
	c := newCluster(t, 3)
	c.Client = c.as(creds.File(c.secrets, creds.Admin))
	c.submit(sweepOf("s", 1, 1, "a"), "")
	c.requireReplicasAgree()
	removed := c.follower()
	check(t, removed.Close())
	c.expel(removed)
	c.submit(sweepOf("s", 1, 1, "a"), "")
	for _, m := range c.members { // Or the leader would still be dialling it with the news.
		check(t, m.Close())
		c.start(m)
	}

	for _, address := range []string{removed.config.Listen, "127.0.0.1:0"} {
		removed.config.Listen = address
		c.start(removed)
		is(t, removed.awaitStop(t), coordinator.ErrRemoved)
	}
	same(t, len(c.status().Members), 2)
}

func TestMemberOfAnotherClusterIsNeitherAddedNorToldItWasRemoved(t *testing.T) {
	c := newCluster(t, 1)
	c.submit(sweepOf("s", 1, 1, "a"), "")
	conn := must(dial.Member(c.members[0].Addr(), c.credentials(creds.Coordinator)))(t)
	defer conn.Close()
	request := &pb.JoinRequest{Id: "other", Address: "127.0.0.1:1", Epoch: c.worker("w").takeOne().Token.Epoch + 1}
	refused(t, errorOf(pb.NewClusterServiceClient(conn).Join(t.Context(), request)), codes.FailedPrecondition, "another cluster")
}

func TestFounderWithAWipedDiskRejoinsInsteadOfFoundingAgain(t *testing.T) {
	c := newCluster(t, 3)
	founder := c.members[0]
	c.submit(sweepOf("s", 1, 1, "a"), "")
	w := c.worker("w")
	w.send(ending(w.takeOne(), finished, said(t, "kept")...))
	before := c.replica(founder).Id
	c.Client = c.as(creds.File(c.secrets, creds.Admin))

	check(t, founder.Close())
	refused(t, c.remove(c.members[1].Addr()), codes.FailedPrecondition, "no quorum")
	check(t, os.RemoveAll(founder.config.Data))
	c.start(founder)
	c.awaitVoters(3)
	same(t, c.replica(founder).Id == before, false)
	c.requireReplicasAgree()
	same(t, c.run("s").Valid, 1)

	// A member whose flags name only an address that is gone is found by the leader.
	other := c.members[1]
	check(t, other.Close())
	check(t, os.RemoveAll(other.config.Data))
	other.config.Join = []string{"127.0.0.1:1"}
	c.start(other)
	c.awaitVoters(3)
	c.requireReplicasAgree()
}

func TestMemberThatMissedCompactedEntriesCatchesUp(t *testing.T) {
	c := newCluster(t, 3)
	c.submit(sweepOf("s", 100, 1, "a"), "")
	c.Client = c.as(creds.File(c.secrets, creds.Admin))
	behind := c.follower()
	check(t, behind.Close())
	w := c.worker("w")
	for range 5 {
		w.send(ending(w.takeOne(), finished, said(t, "missed")...))
	}
	// Compacting empties the others' logs, so only a snapshot can replace the state that this member has.
	for _, m := range c.members {
		if m != behind {
			check(t, m.Close())
			_, _, err := coordinator.Compact(m.config.Data)
			check(t, err)
			c.start(m)
		}
	}
	c.start(behind)
	w.end(finished, w.takeOne())
	c.requireReplicasAgree()
	check(t, behind.Close())
	c.start(behind)
	w.end(finished, w.takeOne())
	c.requireReplicasAgree()
	same(t, c.run("s").Valid, 7)
}

func TestSurvivorRecoversALostQuorum(t *testing.T) {
	c := newCluster(t, 3)
	c.submit(sweepOf("s", 3, 1, "a"), "")
	w := c.worker("w")
	leases := w.take(3)
	w.end(finished, leases[:2]...)
	c.requireReplicasAgree()
	survivor := c.follower()
	is(t, coordinator.Recover(survivor.config.Data), coordinator.ErrLocked)
	check(t, survivor.Close())
	for _, m := range c.members {
		check(t, m.Close())
	}

	check(t, coordinator.Recover(survivor.config.Data))
	c.members = []*member{survivor}
	c.start(survivor) // With the flags that it always had.
	c.Client = c.as(creds.File(c.secrets, creds.Admin))
	c.grow(1)
	same(t, c.run("s").Causes, map[string]uint64{"finished": 2, "interrupted": 1})
	w = c.worker("w")
	same(t, w.send(ending(leases[2], finished)), &pb.Receipt{Fenced: true})
	w.end(finished, w.takeOne())
	same(t, c.run("s").State, stateFinished)
	c.requireReplicasAgree()
}

func TestLogIsCompactedInPlaceAndANewMemberCatchesUpUnderLoad(t *testing.T) {
	long(t, "it writes a gigabyte")
	c := newCluster(t, 1)
	data := c.members[0].config.Data
	c.submit(sweepOf("s", 100, 10_000, "a"), "")
	before := must(os.Stat(filepath.Join(data, "state.db")))(t)
	w, chunks := c.worker("w"), bulk(8)
	const mib = 480
	for range mib / 8 {
		same(t, w.send(ending(w.takeOne(), finished, chunks...)).Done, true)
		time.Sleep(200 * time.Millisecond) // The log is looked at once a second.
	}
	size := sizeOf(t, data, "raft.db")
	if size > mib<<20*2/3 {
		t.Fatalf("the log takes %d MiB after %d were written", size>>20, mib)
	}
	same(t, os.SameFile(before, must(os.Stat(filepath.Join(data, "state.db")))(t)), true)

	stop := c.load()
	c.grow(1)
	done := stop()
	same(t, c.run("s").Valid, done+mib/8)
	c.requireReplicasAgree()
}
