package protocol

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// Stream is one two-way byte stream of a Conn. It is a net.Conn, and both of its addresses are loopback.
type Stream struct {
	conn       *Conn
	id         uint32
	gone       chan struct{}
	closeSent  bool // guarded by conn.writeMu
	closedEnds int  // guarded by conn.mu

	mu      sync.Mutex
	changed sync.Cond
	unread  bytes.Buffer
	// unread.Len() + unacked never exceeds window.
	unacked int
	credit  int // how much more may be sent
	// ended: no more will arrive. peerClosed: nor will more be read there. hungUp: nothing more may be sent.
	ended, peerClosed, hungUp, closed bool
	readBy, writeBy                   deadline
}

type deadline struct {
	at    time.Time
	timer *time.Timer
}

func (d *deadline) passed() bool { return !d.at.IsZero() && !time.Now().Before(d.at) }

func newStream(c *Conn, id uint32, credit int) *Stream {
	s := &Stream{conn: c, id: id, credit: credit, gone: make(chan struct{})}
	s.changed.L = &s.mu
	return s
}

// Gone is closed when either end has closed the stream or the connection has ended. Bytes may remain to be read.
func (s *Stream) Gone() <-chan struct{} { return s.gone }

// Read returns io.EOF after the peer's last byte, and net.ErrClosed if the stream was cut short.
func (s *Stream) Read(p []byte) (int, error) {
	n, ack, err := s.take(p)
	if ack > 0 {
		_ = s.send(kindCredit, ack, nil) // A broken connection shows in the next read.
	}
	return n, err
}

func (s *Stream) take(p []byte) (n, ack int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.closed:
			return 0, 0, net.ErrClosed
		case s.readBy.passed():
			return 0, 0, os.ErrDeadlineExceeded
		case s.unread.Len() > 0:
			n, _ = s.unread.Read(p)
			s.unacked += n
			if s.unacked >= window/2 {
				ack = s.unacked
				s.unacked = 0
			}
			return n, ack, nil
		case s.ended:
			return 0, 0, io.EOF
		case s.hungUp:
			return 0, 0, net.ErrClosed
		}
		s.changed.Wait()
	}
}

// Write blocks while the peer has a full window of unread bytes.
func (s *Stream) Write(p []byte) (int, error) { return s.write(p, s.send) }

// write gives the last frame of p to sendLast.
func (s *Stream) write(p []byte, sendLast func(kind, int, []byte) error) (int, error) {
	written := 0
	for written < len(p) {
		n, err := s.reserve(min(len(p)-written, maxPayload))
		send := s.send
		if written+n == len(p) {
			send = sendLast
		}
		if err == nil {
			err = send(kindData, n, p[written:written+n])
		}
		if err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

// Finish sends a last message and closes the stream. A short message shares one write with the close.
func (s *Stream) Finish(message any) error {
	data, err := encode(message)
	if err == nil {
		_, err = s.write(data, s.queue)
	}
	return errors.Join(err, s.Close())
}

func (s *Stream) reserve(want int) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.hungUp:
			return 0, net.ErrClosed
		case s.writeBy.passed():
			return 0, os.ErrDeadlineExceeded
		case s.credit > 0:
			n := min(want, s.credit)
			s.credit -= n
			return n, nil
		}
		s.changed.Wait()
	}
}

// CloseWrite makes the peer's reads end with io.EOF.
func (s *Stream) CloseWrite() error { return s.send(kindEnd, 0, nil) }

// Close drops what is unread. The peer can still read all that was written.
func (s *Stream) Close() error {
	s.mu.Lock()
	first := !s.closed
	answered := s.peerClosed
	s.closed = true
	s.unread = bytes.Buffer{}
	s.mu.Unlock()
	if !first {
		return nil
	}
	s.hangUp()
	_ = s.SetDeadline(time.Time{})
	if answered && s.conn.owns(s.id) {
		// The peer needs this only before the next stream that this end opens.
		return s.queue(kindClose, 0, nil)
	}
	return s.send(kindClose, 0, nil)
}

// queue leaves a frame for the next write.
func (s *Stream) queue(k kind, size int, payload []byte) error {
	s.conn.writeMu.Lock()
	defer s.conn.writeMu.Unlock()
	return s.queueLocked(k, size, payload)
}

func (s *Stream) queueLocked(k kind, size int, payload []byte) error {
	if s.closeSent {
		return net.ErrClosed
	}
	c := s.conn
	if k == kindClose {
		// Before the write, since the peer may use the free slot as soon as it has read the frame.
		s.closeSent = true
		c.release(s)
	}
	c.out = frame{k, s.id, uint32(size), payload}.appendTo(c.out)
	return nil
}

func (s *Stream) send(k kind, size int, payload []byte) error {
	c := s.conn
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	if err := s.queueLocked(k, size, payload); err != nil {
		return err
	}
	_, err := c.w.Write(c.out)
	c.out = c.out[:0]
	return err
}

func (s *Stream) receive(f frame) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.Broadcast()
	if s.peerClosed {
		return fmt.Errorf("%w: stream %d was used after its close", ErrProtocol, s.id)
	}
	switch f.kind {
	case kindOpen, kindData:
		if s.unread.Len()+s.unacked+len(f.payload) > window {
			return fmt.Errorf("%w: stream %d overran its window", ErrProtocol, s.id)
		}
		if !s.closed {
			s.unread.Write(f.payload)
		}
	case kindCredit:
		if int64(s.credit)+int64(f.size) > window {
			return fmt.Errorf("%w: stream %d acknowledged more than was sent", ErrProtocol, s.id)
		}
		s.credit += int(f.size)
	case kindEnd:
		s.ended = true
	case kindClose:
		s.ended = true
		s.peerClosed = true
		s.hangUpLocked()
	}
	return nil
}

func (s *Stream) hangUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hangUpLocked()
}

func (s *Stream) hangUpLocked() {
	if !s.hungUp {
		s.hungUp = true
		close(s.gone)
	}
	s.changed.Broadcast()
}

func (s *Stream) SetDeadline(t time.Time) error {
	s.set(&s.readBy, t)
	s.set(&s.writeBy, t)
	return nil
}

func (s *Stream) SetReadDeadline(t time.Time) error {
	s.set(&s.readBy, t)
	return nil
}

func (s *Stream) SetWriteDeadline(t time.Time) error {
	s.set(&s.writeBy, t)
	return nil
}

func (s *Stream) set(d *deadline, t time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.timer != nil {
		d.timer.Stop()
	}
	*d = deadline{at: t}
	if !t.IsZero() {
		d.timer = time.AfterFunc(time.Until(t), func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.changed.Broadcast()
		})
	}
}

func (s *Stream) LocalAddr() net.Addr  { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
func (s *Stream) RemoteAddr() net.Addr { return s.LocalAddr() }
