package api

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/port"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/shared/dial"
)

const minSecret = 16

// allowed says who may call what. A method that is not listed is open to no one.
func allowed(role creds.Role, method string) bool {
	switch method {
	case pb.RunService_ListRuns_FullMethodName, pb.RunService_GetRun_FullMethodName, pb.RunService_GetSweep_FullMethodName,
		pb.RunService_ListAttempts_FullMethodName, pb.RunService_ReadTrajectory_FullMethodName, pb.RunService_GetReport_FullMethodName,
		pb.ClusterService_GetCluster_FullMethodName:
		return role == creds.Viewer || role == creds.Admin
	case pb.RunService_MissingBundles_FullMethodName, pb.RunService_PutBundles_FullMethodName, pb.RunService_Submit_FullMethodName,
		pb.RunService_ControlRun_FullMethodName, pb.RunService_Rescore_FullMethodName, pb.RunService_AddReview_FullMethodName,
		pb.RunService_Decide_FullMethodName, pb.ClusterService_DrainWorker_FullMethodName, pb.ClusterService_RemoveMember_FullMethodName,
		pb.ClusterService_Backup_FullMethodName, pb.ClusterService_Revoke_FullMethodName:
		return role == creds.Admin
	case pb.WorkService_Acquire_FullMethodName, pb.WorkService_Heartbeat_FullMethodName, pb.WorkService_Deliver_FullMethodName,
		pb.WorkService_GetBundle_FullMethodName, pb.WorkService_GetEvidence_FullMethodName:
		return role == creds.Worker
	case pb.ClusterService_Join_FullMethodName:
		return role == creds.Coordinator
	case pb.ClusterService_GetReplica_FullMethodName:
		return role == creds.Coordinator || role == creds.Admin
	}
	return strings.HasPrefix(method, "/grpc.health.") || strings.HasPrefix(method, "/grpc.reflection.")
}

func (s *server) authorise(ctx context.Context, method string) error {
	who := caller(ctx)
	switch {
	case slices.Contains(s.machine.Live().Revoked, who.Serial):
		return status.Errorf(codes.Unauthenticated, "the certificate %s is revoked", who.Serial)
	case time.Now().After(who.Expires):
		return status.Errorf(codes.Unauthenticated, "the certificate %s has expired", who.Serial)
	case !allowed(who.Role, method):
		return status.Errorf(codes.PermissionDenied, "%s credentials may not call %s", who.Role, strings.TrimPrefix(method, "/gauntlet.v1."))
	}
	return nil
}

// serve is what every call goes through.
func (s *server) serve(ctx context.Context, method string, handle func() error) (err error) {
	defer func() {
		cause := recover()
		if cause != nil {
			err = fmt.Errorf("%s: %v\n%s", method, cause, debug.Stack())
		}
		err = s.asStatus(err)
		s.calls.WithLabelValues(method, status.Code(err).String()).Inc()
	}()
	if err := s.authorise(ctx, method); err != nil {
		return err
	}
	return handle()
}

func (s *server) interceptUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
	err = s.serve(ctx, info.FullMethod, func() error {
		if len(metadata.ValueFromIncomingContext(ctx, dial.MembersKey)) > 0 {
			if err := grpc.SetTrailer(ctx, metadata.MD{dial.MembersKey: s.Node.Addresses()}); err != nil {
				return err
			}
		}
		reply, err = handler(ctx, request)
		return err
	})
	return reply, err
}

func (s *server) interceptStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return s.serve(stream.Context(), info.FullMethod, func() error { return handler(service, stream) })
}

// workerID is the hash of the caller's secret. Workers may share a certificate, so only this tells them apart.
func workerID(ctx context.Context) (string, error) {
	secrets := metadata.ValueFromIncomingContext(ctx, dial.SecretKey)
	if len(secrets) != 1 || len(secrets[0]) < minSecret {
		return "", status.Errorf(codes.Unauthenticated, "a worker must send one secret of at least %d characters as %s", minSecret, dial.SecretKey)
	}
	sum := sha256.Sum256([]byte(secrets[0]))
	return hex.EncodeToString(sum[:12]), nil
}

// caller is the zero Identity, which has expired and has no role, for a connection that did not come through the port.
func caller(ctx context.Context) creds.Identity {
	p, ok := peer.FromContext(ctx)
	if !ok {
		return creds.Identity{}
	}
	info, _ := p.AuthInfo.(authInfo)
	return info.Identity
}

type authInfo struct{ creds.Identity }

func (authInfo) AuthType() string { return "tls" }

// portCredentials hands gRPC the outcome of the handshake that the port has already done.
type portCredentials struct{}

func (portCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, ok := raw.(*port.Conn)
	if !ok {
		return nil, nil, errors.New("the connection has not been through mutual TLS")
	}
	return conn, authInfo{conn.Peer}, nil
}

func (portCredentials) ClientHandshake(context.Context, string, net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return nil, nil, errors.ErrUnsupported
}

func (portCredentials) Info() credentials.ProtocolInfo {
	return credentials.ProtocolInfo{SecurityProtocol: "tls"}
}

func (c portCredentials) Clone() credentials.TransportCredentials { return c }
func (portCredentials) OverrideServerName(string) error           { return nil }
