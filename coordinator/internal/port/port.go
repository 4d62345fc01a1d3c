// Package port serves gRPC and Raft on one mutual-TLS port. It tells them apart by the protocol that the client names
// in the TLS handshake, lets only coordinators speak Raft, and cuts the connections of revoked certificates.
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
	// RaftProtocol is Raft's name in the TLS handshake.
	RaftProtocol = "gauntlet-raft/1"

	handshakeTimeout = 20 * time.Second
	acceptPause      = 100 * time.Millisecond
)

// Config sets up a port.
type Config struct {
	Credentials *creds.Credentials
	// Self is this member as Raft knows it. Raft connections that are meant for another id are turned away.
	Self Peer
	// Revoked gives the serial numbers that are revoked as of now.
	Revoked func() []string
	Log     zerolog.Logger
}

// Port owns a listener and every connection made through it.
type Port struct {
	config    Config
	listener  net.Listener
	serverTLS *tls.Config
	ctx       context.Context
	cancel    context.CancelFunc
	grpc      *queue
	raft      *queue
	strangers chan string
	running   sync.WaitGroup

	mu    sync.Mutex
	conns map[*Conn]bool // whether it has been admitted although revoked
}

// Conn is a connection whose peer has a certificate of this cluster.
type Conn struct {
	*tls.Conn
	Peer creds.Identity
	raw  net.Conn
	port *Port
}

// Serve starts accepting on listener.
func Serve(listener net.Listener, config Config) *Port {
	p := &Port{config: config, listener: listener, serverTLS: config.Credentials.ServerTLS(), strangers: make(chan string, 1), conns: map[*Conn]bool{}}
	p.serverTLS.NextProtos = []string{"h2", RaftProtocol}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.grpc, p.raft = newQueue(p.ctx, listener.Addr()), newQueue(p.ctx, config.Self)
	p.running.Go(p.accept)
	return p
}

// GRPC gives a *Conn for each gRPC client. Revoked ones are among them, so that each call can say why it is refused.
func (p *Port) GRPC() net.Listener { return p.grpc }

func (p *Port) accept() {
	for {
		raw, err := p.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			p.config.Log.Warn().Err(err).Msg("cannot accept a connection")
			time.Sleep(acceptPause)
			continue
		}
		p.running.Go(func() {
			if err := p.admit(raw); err != nil {
				raw.Close()
				p.config.Log.Debug().Err(err).Stringer("from", raw.RemoteAddr()).Msg("refused a connection")
			}
		})
	}
}

func (p *Port) admit(raw net.Conn) error {
	ctx, cancel := context.WithTimeout(p.ctx, handshakeTimeout)
	defer cancel()
	conn, err := p.handshake(ctx, raw, tls.Server(raw, p.serverTLS))
	if err != nil {
		return err
	}
	to := p.grpc
	if conn.ConnectionState().NegotiatedProtocol == RaftProtocol {
		to = p.raft
		err = p.answerGreeting(conn)
	}
	if err == nil {
		err = to.offer(ctx, conn)
	}
	if err != nil {
		conn.Close()
	}
	return err
}

func (p *Port) handshake(ctx context.Context, raw net.Conn, secured *tls.Conn) (*Conn, error) {
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, err
	}
	peer, err := creds.Identify(secured.ConnectionState().PeerCertificates[0])
	if err != nil {
		return nil, err
	}
	conn := &Conn{Conn: secured, Peer: peer, raw: raw, port: p}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return nil, net.ErrClosed
	}
	p.conns[conn] = p.revoked(conn)
	return conn, nil
}

func (p *Port) revoked(c *Conn) bool { return slices.Contains(p.config.Revoked(), c.Peer.Serial) }

// Close skips TLS's farewell, which can block on a peer that has stopped reading.
func (c *Conn) Close() error {
	c.port.mu.Lock()
	delete(c.port.conns, c)
	c.port.mu.Unlock()
	return c.raw.Close()
}

// CutRevoked closes the connections whose certificates have been revoked since they were made.
func (p *Port) CutRevoked() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn, wasRevoked := range p.conns {
		if !wasRevoked && p.revoked(conn) {
			conn.raw.Close()
		}
	}
}

// Close ends every connection.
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

// queue is a listener whose connections are handed to it.
type queue struct {
	ctx    context.Context
	cancel context.CancelFunc
	addr   net.Addr
	conns  chan net.Conn
}

func newQueue(ctx context.Context, addr net.Addr) *queue {
	q := &queue{addr: addr, conns: make(chan net.Conn)}
	q.ctx, q.cancel = context.WithCancel(ctx)
	return q
}

func (q *queue) offer(ctx context.Context, conn net.Conn) error {
	select {
	case q.conns <- conn:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-q.ctx.Done():
		return net.ErrClosed
	}
}

func (q *queue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (q *queue) Close() error {
	q.cancel()
	return nil
}

func (q *queue) Addr() net.Addr { return q.addr }
