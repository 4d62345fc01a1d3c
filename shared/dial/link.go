package dial

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/gauntlet-grid/gauntlet/shared/creds"
)

// windowSize is the flow-control window. A fixed size saves the pings with which gRPC would estimate one.
const windowSize = 4 << 20

// link is the connection to one member.
type link struct {
	address string
	conn    *grpc.ClientConn
	closed  atomic.Bool
	// certError is set while the member's certificate does not verify.
	certError atomic.Pointer[tls.CertificateVerificationError]
}

func newLink(address string, c *creds.Credentials) (*link, error) {
	l := &link{address: address}
	var err error
	l.conn, err = connect(address, certErrorRecorder{credentials.NewTLS(c.ClientTLS()), l})
	return l, err
}

// Member prepares a connection to one member, leader or not, for the calls that any member answers.
func Member(address string, c *creds.Credentials) (*grpc.ClientConn, error) {
	return connect(address, credentials.NewTLS(c.ClientTLS()))
}

func connect(address string, transport credentials.TransportCredentials) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(transport),
		// HTTPS_PROXY on a worker is meant for model providers.
		grpc.WithNoProxy(),
		grpc.WithDisableRetry(),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{
				BaseDelay:  50 * time.Millisecond,
				Multiplier: 1.6,
				Jitter:     0.2,
				MaxDelay:   500 * time.Millisecond,
			},
			MinConnectTimeout: 5 * time.Second,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithStaticStreamWindowSize(windowSize),
		grpc.WithStaticConnWindowSize(windowSize),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessageSize)),
	)
}

// certErrorRecorder stores a handshake's certificate error in its link, since gRPC passes on only the error's text.
type certErrorRecorder struct {
	credentials.TransportCredentials
	link *link
}

func (w certErrorRecorder) ClientHandshake(
	ctx context.Context, authority string, raw net.Conn,
) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := w.TransportCredentials.ClientHandshake(ctx, authority, raw)
	certError, _ := errors.AsType[*tls.CertificateVerificationError](err)
	w.link.certError.Store(certError)
	return conn, info, err
}

func (w certErrorRecorder) Clone() credentials.TransportCredentials {
	return certErrorRecorder{w.TransportCredentials.Clone(), w.link}
}
