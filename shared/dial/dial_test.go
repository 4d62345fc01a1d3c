package dial

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cluster is gRPC servers that agree on a leader. Each answers with its own address.
type cluster struct {
	addresses    []string
	servers      []*grpc.Server
	leader, hung atomic.Int32
	stuck        chan struct{} // gets a value for each call that hangs
	admin        *creds.Credentials
}

type member struct {
	pb.UnimplementedClusterServiceServer
	*cluster
	index int32
}

func startCluster(t *testing.T) *cluster {
	dir := t.TempDir()
	check(t, creds.Init(dir))
	own, err := creds.Load(creds.File(dir, creds.Coordinator))
	check(t, err)
	c := &cluster{stuck: make(chan struct{}, 100)}
	c.admin, err = creds.Load(creds.File(dir, creds.Admin))
	check(t, err)
	c.hung.Store(-1)
	var listeners []net.Listener
	for range 3 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		listeners, c.addresses = append(listeners, listener), append(c.addresses, listener.Addr().String())
	}
	for i, listener := range listeners {
		server := grpc.NewServer(grpc.Creds(credentials.NewTLS(own.ServerTLS())))
		pb.RegisterClusterServiceServer(server, member{cluster: c, index: int32(i)})
		c.servers = append(c.servers, server)
		go func() { _ = server.Serve(listener) }() // It ends with Stop.
		t.Cleanup(server.Stop)
	}
	return c
}

func (m member) lead(ctx context.Context) error {
	if m.hung.Load() == m.index {
		m.stuck <- struct{}{}
		<-ctx.Done()
		return status.FromContextError(ctx.Err()).Err()
	}
	leader := m.leader.Load()
	if leader != m.index {
		refusal, _ := status.New(codes.Unavailable, "not the leader").WithDetails(&pb.NotLeader{Leader: m.addresses[leader]})
		return refusal.Err()
	}
	return grpc.SetTrailer(ctx, metadata.MD{MembersKey: m.addresses})
}

func (m member) GetCluster(ctx context.Context, _ *pb.GetClusterRequest) (*pb.GetClusterResponse, error) {
	return &pb.GetClusterResponse{Leader: m.addresses[m.index]}, m.lead(ctx)
}

func (m member) Backup(_ *pb.BackupRequest, stream pb.ClusterService_BackupServer) error {
	if err := m.lead(stream.Context()); err != nil {
		return err
	}
	return stream.Send(&pb.BackupResponse{Data: []byte(m.addresses[m.index])})
}

func (c *cluster) dial(t *testing.T, patience time.Duration) pb.ClusterServiceClient {
	conn, err := Leader(c.addresses[:1], c.admin, Patience(patience))
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return pb.NewClusterServiceClient(conn)
}

func (c *cluster) requireAnswerFrom(t *testing.T, client pb.ClusterServiceClient, index int) {
	t.Helper()
	reply, err := client.GetCluster(t.Context(), &pb.GetClusterRequest{})
	if err != nil || reply.Leader != c.addresses[index] {
		t.Fatalf("got %v, %v; want an answer from %s", reply, err, c.addresses[index])
	}
}

func TestOneAddressIsEnoughToOutliveThatMember(t *testing.T) {
	c := startCluster(t)
	client := c.dial(t, time.Minute)
	c.requireAnswerFrom(t, client, 0)
	c.servers[0].Stop()
	c.leader.Store(2)
	c.requireAnswerFrom(t, client, 2)
}

func TestStreamIsSentAgainToTheLeader(t *testing.T) {
	c := startCluster(t)
	c.leader.Store(1)
	stream, err := c.dial(t, time.Minute).Backup(t.Context(), &pb.BackupRequest{})
	check(t, err)
	piece, err := stream.Recv()
	if err != nil || string(piece.Data) != c.addresses[1] {
		t.Fatalf("got %v, %v", piece, err)
	}
}

func TestDeadlineLeadsOtherCallsAwayFromAHungLeader(t *testing.T) {
	c := startCluster(t)
	client := c.dial(t, time.Minute)
	c.requireAnswerFrom(t, client, 0)
	c.hung.Store(0)
	c.leader.Store(1)
	answered := make(chan string)
	go func() {
		reply, _ := client.GetCluster(t.Context(), &pb.GetClusterRequest{})
		answered <- reply.GetLeader()
	}()
	<-c.stuck

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := client.GetCluster(ctx, &pb.GetClusterRequest{})
	if status.Code(err) != codes.DeadlineExceeded {
		t.Fatalf("got %v", err)
	}
	c.requireAnswerFrom(t, client, 1)
	got := <-answered
	if got != c.addresses[1] {
		t.Fatalf("the call that hung was answered by %q", got)
	}
}

func TestErrorsNameTheAddress(t *testing.T) {
	c := startCluster(t)
	c.servers[0].Stop()
	_, err := c.dial(t, 50*time.Millisecond).GetCluster(t.Context(), &pb.GetClusterRequest{})
	if status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), "no leader answers at "+c.addresses[0]) {
		t.Errorf("got %v", err)
	}
	for _, bad := range []string{"host", "host:", "https://host:7400"} {
		_, err := Leader([]string{bad}, c.admin)
		if err == nil || !strings.Contains(err.Error(), bad) {
			t.Errorf("%q gave %v", bad, err)
		}
	}
}
