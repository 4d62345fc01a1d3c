package protocol

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
)

// Side names an end of the connection. The worker's streams have odd ids and the guest's even ones.
type Side uint32

// The two ends.
const (
	Guest Side = iota
	Worker
)

// Conn carries streams in both directions.
type Conn struct {
	side  Side
	slots chan struct{} // one for each stream that this end opened and that is still in streams
	done  chan struct{}

	writeMu sync.Mutex // taken before mu
	w       io.Writer
	// out holds frames that wait for the next write. Each write wakes the engine's shim and daemon in turn, which costs
	// more than a short call itself.
	out []byte

	mu sync.Mutex
	// A stream stays here until both ends have closed it. So a peer cannot pile up work by opening and abandoning
	// streams, and a frame for an unknown stream is always a violation.
	streams  map[uint32]*Stream
	accepted int
	nextID   uint32
}

// NewConn returns a connection that writes to w. It needs a call to Serve.
func NewConn(w io.Writer, side Side) *Conn {
	return &Conn{
		side:    side,
		slots:   make(chan struct{}, MaxStreams),
		done:    make(chan struct{}),
		w:       w,
		streams: map[uint32]*Stream{},
		nextID:  uint32(side),
	}
}

// Serve reads frames until r fails or the peer breaks the protocol, then ends every stream. Each stream that the peer
// opens goes to handle, in its own goroutine, which must close it.
//
// Serve never writes and never waits for a stream's reader, so a slow stream holds up no other.
func (c *Conn) Serve(r io.Reader, handle func(*Stream)) error {
	defer c.shutDown()
	scratch := make([]byte, maxPayload)
	for {
		f, err := readFrame(r, scratch)
		if err != nil {
			return err
		}
		s, err := c.streamFor(f)
		if err != nil {
			return err
		}
		if err := s.receive(f); err != nil {
			return err
		}
		switch f.kind {
		case kindOpen:
			go handle(s)
		case kindClose:
			c.release(s)
		}
	}
}

// Open begins a stream whose first bytes are the given message.
func (c *Conn) Open(ctx context.Context, message any) (*Stream, error) {
	data, err := encode(message)
	if err != nil {
		return nil, err
	}
	select {
	case c.slots <- struct{}{}:
	case <-c.done:
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	first := data[:min(len(data), maxPayload)]
	s := c.register(window - len(first))
	if s == nil {
		return nil, net.ErrClosed
	}
	defer context.AfterFunc(ctx, s.hangUp)()
	err = s.send(kindOpen, len(first), first)
	if err == nil {
		_, err = s.Write(data[len(first):])
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (c *Conn) register(credit int) *Stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.streams == nil {
		return nil
	}
	c.nextID += 2
	s := newStream(c, c.nextID, credit)
	c.streams[s.id] = s
	return s
}

func (c *Conn) owns(id uint32) bool { return Side(id%2) == c.side }

func (c *Conn) streamFor(f frame) (*Stream, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.streams[f.stream]
	switch {
	case f.kind != kindOpen && s != nil:
		return s, nil
	case f.kind != kindOpen:
		return nil, fmt.Errorf("%w: stream %d is not open", ErrProtocol, f.stream)
	case s != nil || c.owns(f.stream):
		return nil, fmt.Errorf("%w: stream %d cannot be opened", ErrProtocol, f.stream)
	case c.accepted == MaxStreams:
		return nil, fmt.Errorf("%w: more than %d streams", ErrProtocol, MaxStreams)
	}
	s = newStream(c, f.stream, window)
	c.streams[s.id] = s
	c.accepted++
	return s, nil
}

// release notes that one end has closed s, and forgets it when both have.
func (c *Conn) release(s *Stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.closedEnds++
	if s.closedEnds < 2 {
		return
	}
	delete(c.streams, s.id)
	if c.owns(s.id) {
		<-c.slots
	} else {
		c.accepted--
	}
}

func (c *Conn) shutDown() {
	c.mu.Lock()
	streams := c.streams
	c.streams = nil
	c.mu.Unlock()
	close(c.done)
	for _, s := range streams {
		s.hangUp()
	}
}
