package sandbox

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// Listen accepts the connections that are made to a port of the sandbox's loopback. Port 0 picks a free one, and one
// that is taken is ErrPortInUse. Accept fails with net.ErrClosed once the listener or the sandbox has ended.
func (s *Sandbox) Listen(ctx context.Context, port int) (net.Listener, error) {
	// A client that keeps trying can connect before the reply is read. It waits for this lock.
	s.mu.Lock()
	defer s.mu.Unlock()
	bound, stream, err := openCall[int](ctx, s, call{request: protocol.Request{Listen: &port}})
	if err != nil {
		return nil, fmt.Errorf("listen on port %d: %w", port, err)
	}
	l := &listener{sandbox: s, port: bound, stream: stream, conns: make(chan net.Conn), closed: make(chan struct{})}
	s.listeners[bound] = l
	return l, nil
}

// ServeDNS answers the sandbox's DNS queries. answer takes and returns the bytes of a datagram, or nil for no reply,
// and is called concurrently.
func (s *Sandbox) ServeDNS(ctx context.Context, answer func(query []byte) (reply []byte)) error {
	s.mu.Lock()
	s.answerDNS = answer
	s.mu.Unlock()
	if err := s.call(ctx, call{request: protocol.Request{DNS: true}}); err != nil {
		return fmt.Errorf("capture DNS: %w", err)
	}
	return nil
}

// routeInbound routes a stream that the guest has opened. It can reach nothing but this sandbox's listeners.
func (s *Sandbox) routeInbound(stream *protocol.Stream) {
	var in protocol.Inbound
	if protocol.Receive(stream, &in, 8<<10) != nil {
		stream.Close()
		return
	}
	s.mu.Lock()
	l := s.listeners[in.Port]
	answer := s.answerDNS
	s.mu.Unlock()
	if l != nil {
		select {
		case l.conns <- stream:
			return
		case <-l.closed:
		case <-s.Done():
		}
	} else if answer != nil && len(in.Query) > 0 {
		_, _ = stream.Write(answer(in.Query)) // Resolvers ask again.
	}
	stream.Close()
}

type listener struct {
	sandbox *Sandbox
	port    int
	stream  *protocol.Stream // the guest holds the port while this is open
	conns   chan net.Conn
	once    sync.Once
	closed  chan struct{}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
	case <-l.sandbox.Done():
	}
	return nil, net.ErrClosed
}

func (l *listener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: l.port} }

// Close waits briefly for the guest to free the port.
func (l *listener) Close() error {
	l.once.Do(func() {
		close(l.closed)
		if l.sandbox.Err() == nil && l.stream.CloseWrite() == nil {
			_ = l.stream.SetReadDeadline(time.Now().Add(2 * time.Second))
			_, _ = io.Copy(io.Discard, l.stream)
		}
		l.stream.Close()
	})
	return nil
}
