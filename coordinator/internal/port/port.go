// Package port serves gRPC and Raft on one mutual-TLS port. It tells them apart by the protocol that the client names
// in the TLS handshake, lets only coordinators speak Raft, and closes the connections of revoked certificates.
package port

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/gauntlet-grid/gauntlet/shared/creds"
)

const (
	RaftProtocol = "gauntlet-raft/1"

	handshakeTimeout = 20 * time.Second
	acceptRetryDelay = 100 * time.Millisecond
)

type Config struct {
	Credentials *creds.Credentials
	// Self is this member as Raft knows it. Raft connections that are meant for another id are turned away.
	Self    Peer
	Revoked func() []string
	Log     zerolog.Logger
}

// Port owns a listener and every connection made through it.
type Port struct {
	config      Config
	listener    net.Listener
	serverTLS   *tls.Config
	ctx         context.Context
	cancel      context.CancelFunc
	grpc        *subListener
	raft        *subListener
	misdirected chan string
	running     sync.WaitGroup

	mu sync.Mutex
	// conns has the open connections, each with whether its certificate was already revoked at the handshake.
	conns map[*Conn]bool
}

// Conn is a connection whose peer has a certificate of this cluster.
type Conn struct {
	*tls.Conn
	Peer creds.Identity
	raw  net.Conn
	port *Port
}

func Serve(listener net.Listener, config Config) *Port {
	p := &Port{
		config:      config,
		listener:    listener,
		serverTLS:   config.Credentials.ServerTLS(),
		misdirected: make(chan string, 1),
		conns:       map[*Conn]bool{},
	}
	p.serverTLS.NextProtos = []string{"h2", RaftProtocol}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.grpc = newSubListener(p.ctx, listener.Addr())
	p.raft = newSubListener(p.ctx, config.Self)
	p.running.Go(p.acceptLoop)
	return p
}

// GRPC returns a listener that accepts a *Conn for each gRPC client. It accepts clients with revoked certificates too, so that
// the server can tell each of their calls why it is refused.
func (p *Port) GRPC() net.Listener { return p.grpc }

func (p *Port) acceptLoop() {
	for {
		raw, err := p.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			p.config.Log.Warn().Err(err).Msg("cannot accept a connection")
			time.Sleep(acceptRetryDelay)
			continue
		}
		p.running.Go(func() {
			if err := p.route(raw); err != nil {
				raw.Close()
				p.config.Log.Debug().Err(err).Stringer("from", raw.RemoteAddr()).Msg("refused a connection")
			}
		})
	}
}

// route does the TLS handshake on a new connection, and passes the connection to gRPC or to Raft.
func (p *Port) route(raw net.Conn) error {
	ctx, cancel := context.WithTimeout(p.ctx, handshakeTimeout)
	defer cancel()
	conn, err := p.handshake(ctx, raw, tls.Server(raw, p.serverTLS))
	if err != nil {
		return err
	}
	if conn.ConnectionState().NegotiatedProtocol != RaftProtocol {
		return p.grpc.handOff(ctx, conn)
	}
	if err := p.answerGreeting(conn); err != nil {
		conn.Close()
		return err
	}
	return p.raft.handOff(ctx, conn)
}

// handshake identifies the peer, and registers the connection so that Close and CloseRevoked can find it.
func (p *Port) handshake(ctx context.Context, raw net.Conn, tlsConn *tls.Conn) (*Conn, error) {
	if err := tlsConn.HandshakeContext(ctx); err != nil {
		return nil, err
	}
	peer, err := creds.Identify(tlsConn.ConnectionState().PeerCertificates[0])
	if err != nil {
		return nil, err
	}
	conn := &Conn{Conn: tlsConn, Peer: peer, raw: raw, port: p}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return nil, net.ErrClosed
	}
	p.conns[conn] = p.revoked(conn)
	return conn, nil
}

func (p *Port) revoked(c *Conn) bool { return slices.Contains(p.config.Revoked(), c.Peer.Serial) }

// Close closes the socket without sending TLS's close_notify, which can block on a peer that has stopped reading.
func (c *Conn) Close() error {
	c.port.mu.Lock()
	delete(c.port.conns, c)
	c.port.mu.Unlock()
	return c.raw.Close()
}

// CloseRevoked closes the connections whose certificates have been revoked since they were made.
func (p *Port) CloseRevoked() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn, revokedAtHandshake := range p.conns {
		if !revokedAtHandshake && p.revoked(conn) {
			conn.raw.Close()
		}
	}
}

func (p *Port) Close() {
	p.cancel()
	p.listener.Close()
	p.mu.Lock()
	for conn := range p.conns {
		conn.raw.Close()
	}
	p.mu.Unlock()
	p.running.Wait()
}

// subListener is the net.Listener for one of the port's two protocols.
type subListener struct {
	ctx    context.Context
	cancel context.CancelFunc
	addr   net.Addr
	conns  chan net.Conn
}

func newSubListener(ctx context.Context, addr net.Addr) *subListener {
	l := &subListener{addr: addr, conns: make(chan net.Conn)}
	l.ctx, l.cancel = context.WithCancel(ctx)
	return l
}

// handOff waits for Accept to take the connection. If that fails, it closes the connection.
func (l *subListener) handOff(ctx context.Context, conn net.Conn) (err error) {
	select {
	case l.conns <- conn:
		return nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-l.ctx.Done():
		err = net.ErrClosed
	}
	conn.Close()
	return err
}

func (l *subListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *subListener) Close() error {
	l.cancel()
	return nil
}

func (l *subListener) Addr() net.Addr { return l.addr }
