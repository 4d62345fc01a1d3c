// Package api is the coordinator's gRPC server. It checks who is calling and what they ask, then passes reads to the
// state machine, changes to the log, and workers' calls to the leader's current term.
package api

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/leader"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/shared/dial"
)

const (
	window = 4 << 20
	// pageSize is roughly how much a stream reads in one transaction and sends in one message.
	pageSize = 512 << 10
	// streamWorkers keeps goroutines whose stacks have already grown.
	streamWorkers = 64
)

// Config is what the server serves.
type Config struct {
	Node        *replica.Node
	Loop        *leader.Loop
	Credentials *creds.Credentials
	Health      healthpb.HealthServer
	Metrics     prometheus.Registerer
	Log         zerolog.Logger
}

// server is shared by the services.
type server struct {
	Config
	machine *state.Machine
	calls   *prometheus.CounterVec
}

// New makes a server for the connections that a port.Port gives.
func New(config Config) *grpc.Server {
	s := &server{Config: config, machine: config.Node.Machine()}
	s.registerMetrics()
	g := grpc.NewServer(
		grpc.Creds(portCredentials{}),
		grpc.UnaryInterceptor(s.interceptUnary),
		grpc.StreamInterceptor(s.interceptStream),
		grpc.MaxRecvMsgSize(dial.MaxMessageSize),
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(window),
		// TLS buffers reads already, and a thousand connections would each hold a buffer.
		grpc.ReadBufferSize(0),
		grpc.NumStreamWorkers(streamWorkers),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: time.Minute}),
		grpc.WaitForHandlers(true),
	)
	pb.RegisterRunServiceServer(g, runService{server: s})
	pb.RegisterWorkServiceServer(g, workService{server: s})
	pb.RegisterClusterServiceServer(g, clusterService{server: s})
	healthpb.RegisterHealthServer(g, config.Health)
	reflection.Register(g)
	return g
}

func (s *server) term() (*leader.Term, error) {
	t := s.Loop.Current()
	if t != nil {
		return t, nil
	}
	return nil, replica.ErrNotLeader
}

// confirmed gives the term once a quorum has confirmed it, so that what is read next misses nothing acknowledged.
func (s *server) confirmed(ctx context.Context) (*leader.Term, error) {
	t, err := s.term()
	if err != nil {
		return nil, err
	}
	return t, s.Node.Confirm(ctx)
}

// onRun calls f on a run within one read transaction.
func (s *server) onRun(name string, f func(*state.Tx, *state.Run) error) error {
	return s.machine.View(func(tx *state.Tx) error {
		run, err := tx.Find(name)
		if err != nil {
			return err
		}
		return f(tx, run)
	})
}

// read is onRun for a user's request.
func (s *server) read(ctx context.Context, name string, f func(*state.Run) error) error {
	if _, err := s.confirmed(ctx); err != nil {
		return err
	}
	return s.onRun(name, func(_ *state.Tx, run *state.Run) error { return f(run) })
}

// asStatus gives an error the code that clients act on.
func (s *server) asStatus(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	switch {
	case errors.Is(err, replica.ErrNotLeader):
		return s.notLeader()
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err).Err()
	case errors.Is(err, disk.ErrDamaged): // This member is about to stop, and another may answer.
		return status.Error(codes.Unavailable, err.Error())
	}
	s.Log.Error().Err(err).Msg("a call failed")
	return status.Error(codes.Internal, err.Error())
}

func (s *server) notLeader() error {
	hint := &pb.NotLeader{Leader: s.Node.Leader().Address, Members: s.Node.Addresses()}
	message := "the cluster has no leader; it needs more than half of its members"
	switch {
	case len(hint.Members) == 0:
		message = "this member has not joined a cluster yet"
	case hint.Leader == s.Node.Self().Address:
		hint.Leader = ""
		message = "the leader is changing"
	case hint.Leader != "":
		message = "the leader is at " + hint.Leader
	}
	refusal := status.New(codes.Unavailable, message)
	if detailed, err := refusal.WithDetails(hint); err == nil {
		refusal = detailed
	}
	return refusal.Err()
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}
