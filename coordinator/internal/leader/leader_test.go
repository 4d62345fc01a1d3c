package leader

import (
	"context"
	"errors"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/rs/zerolog"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/port"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	"github.com/gauntlet-grid/gauntlet/internal/lib/spill"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// alone is the network of a member that has no peers.
type alone struct {
	net.Listener
	self port.Peer
}

func (a alone) Addr() net.Addr { return a.self }

func (alone) Dial(raft.ServerAddress, time.Duration) (net.Conn, error) {
	return nil, errors.ErrUnsupported
}

// stillTerm leads a cluster of one. None of its loops run, so a test takes their steps in the order that it wants.
func stillTerm(t *testing.T) *Term {
	folder, err := replica.OpenFolder(t.TempDir())
	check(t, err)
	t.Cleanup(func() { check(t, folder.Close()) })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	self := port.Peer{ID: folder.ID, Address: listener.Addr().String()}
	check(t, folder.Bootstrap(self.Address))
	node, err := replica.Start(folder, alone{listener, self}, zerolog.Nop())
	check(t, err)
	t.Cleanup(func() { check(t, node.Close(func() {})) })
	for !node.Leading() {
		<-node.Leadership()
	}
	term, err := New(node, tickInterval, zerolog.Nop()).newTerm(t.Context())
	check(t, err)
	return term
}

func upload(t *testing.T, term *Term, data []byte) (address string) {
	address = bundle.Address(data)
	check(t, state.PutBlob(address, spill.InMemory(data), term.raft.commit))
	return address
}

// submit starts a run of one task, and gives the address of its sweep.
func submit(t *testing.T, term *Term, bundleAddress string) string {
	_, data, err := state.Pack(&pb.Sweep{
		Name: "s", K: 1, Repeats: 1, MaxInvalid: 2, Agents: []*pb.Agent{{Name: "a"}}, Tasks: []*pb.TaskRef{{Id: "t", Bundle: bundleAddress}},
	})
	check(t, err)
	address := upload(t, term, data)
	check(t, term.raft.commit(&sp.Command{Body: &sp.Command_Submit{Submit: &sp.Submit{Sweep: address, Id: "r"}}}))
	return address
}

func TestUploadsThatNoRunTakesUpAreDiscarded(t *testing.T) {
	term := stillTerm(t)
	requireStored := func(want bool, address string, piece uint32) {
		t.Helper()
		check(t, term.machine.View(func(tx *state.Tx) error {
			data, _ := tx.Piece(address, piece)
			if (data != nil) != want {
				t.Errorf("piece %d of %s is stored: %t", piece, address, !want)
			}
			return nil
		}))
	}
	large := make([]byte, trajectory.MaxChunk+1)
	abandoned, used, wanted := upload(t, term, large), upload(t, term, []byte("used")), upload(t, term, []byte("wanted"))
	cutShort := bundle.Address([]byte("cut short"))
	_ = state.PutBlob(cutShort, spill.InMemory(large), func(piece *sp.Command) error {
		check(t, term.raft.commit(piece))
		return context.Canceled // The upload stops after one piece.
	})
	check(t, term.blobs.collect())
	requireStored(true, abandoned, 0)
	requireStored(true, cutShort, 1)

	sweep := submit(t, term, used)
	term.Keep(wanted)
	check(t, term.blobs.collect())
	requireStored(false, abandoned, 0)
	requireStored(false, abandoned, 1)
	requireStored(false, cutShort, 1)
	requireStored(true, wanted, 0)

	// A run may take a blob up between the leader's look and the commit.
	check(t, term.raft.commit(&sp.Command{Body: &sp.Command_Discard{Discard: &sp.Discard{Addresses: []string{used, sweep, ""}}}}))
	check(t, term.blobs.collect())
	requireStored(false, wanted, 0)
	requireStored(true, used, 0)
	requireStored(true, sweep, 0)
}

func TestHeartbeatHearsOfAnExpiryAsSoonAsItCommits(t *testing.T) {
	term := stillTerm(t)
	submit(t, term, upload(t, term, []byte("task")))
	granted := make(chan []*pb.Lease, 1)
	go func() {
		var leases []*pb.Lease
		var err error
		for err == nil && len(leases) == 0 {
			leases, err = term.Acquire(t.Context(), "w", &pb.AcquireRequest{RequestId: "1", Slots: 1, FreeMemory: 1})
		}
		granted <- leases
	}()
	for term.machine.Live().Active[1].Totals.Running == 0 {
		<-term.dispatcher.wakeup
		check(t, term.dispatcher.runRound())
	}
	token := (<-granted)[0].Token

	// The expiry commits, and the lease has not left the fleet yet.
	if len(term.tick()) != 1 {
		t.Fatal("the lease is not due to expire")
	}
	check(t, term.raft.commit(&sp.Command{Body: &sp.Command_Expire{Expire: &sp.Expire{Token: token}}}))
	reply, err := term.Heartbeat(t.Context(), "w", &pb.HeartbeatRequest{Held: []*pb.Token{token}})
	if err != nil || !slices.Contains(reply.Fenced, token) {
		t.Errorf("got %v, %v", reply, err)
	}
}

func TestAbandonedRequestChangesNothing(t *testing.T) {
	term := stillTerm(t)
	abandoned, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := term.Acquire(abandoned, "w", &pb.AcquireRequest{RequestId: "1", Slots: 1})
	if !errors.Is(err, context.Canceled) || len(term.dispatcher.requests) > 0 || len(term.Workers()) > 0 {
		t.Errorf("got %v, with %d requests from %v", err, len(term.dispatcher.requests), term.Workers())
	}
}

func TestDeliveryFailsIfAnyOfItsPartsDoes(t *testing.T) {
	term := stillTerm(t)
	part := func(outcome *pb.Outcome) *replica.Proposal {
		delivery := &pb.Delivery{Result: &pb.Delivery_Outcome{Outcome: outcome}}
		return term.raft.node.Propose(&sp.Command{Body: &sp.Command_Deliver{Deliver: &sp.Deliver{Delivery: delivery}}})
	}
	// The first part never reaches the log, as during a hand-over, and the second commits.
	refused, committed := part(&pb.Outcome{Cause: 99}), part(&pb.Outcome{})
	receipt, err := term.awaitReceipt([]*replica.Proposal{refused, committed})
	if receipt != nil || err == nil {
		t.Errorf("got the receipt %v and the error %v", receipt, err)
	}
	receipt, err = term.awaitReceipt([]*replica.Proposal{committed})
	if receipt == nil || err != nil {
		t.Errorf("the second part alone gave %v, %v", receipt, err)
	}
}

func TestForgottenWorkerLeavesNoCallAwaitingApproval(t *testing.T) {
	term := stillTerm(t)
	term.fleet.leaseTTL = 2 * forgetAfter // The worker is then forgotten before it counts as lost.
	w := term.fleet.get("w")
	w.leases[1] = &liveLease{}
	call := &pb.HeldCall{Token: &pb.Token{Counter: 1}, Approval: &pb.Approval{Id: "call"}}
	_, err := term.Heartbeat(t.Context(), "w", &pb.HeartbeatRequest{Approvals: []*pb.HeldCall{call}})
	check(t, err)
	if len(term.approvals.undecided(0)) != 1 {
		t.Fatal("the call does not await approval")
	}

	clear(w.leases)
	term.fleet.now += forgetAfter
	term.tick()
	if len(term.Workers()) > 0 || len(term.approvals.undecided(0)) > 0 {
		t.Errorf("the term still has the workers %v and the calls %v", term.Workers(), term.approvals.undecided(0))
	}
}
