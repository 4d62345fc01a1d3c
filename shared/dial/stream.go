package dial

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
)

// NewStream opens a stream to the leader. What a client streams is not sent again if the leader changes: the stream
// fails with UNAVAILABLE, and the caller repeats it.
func (c *Conn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	s := &stream{conn: c, ctx: ctx, replayable: !desc.ClientStreams}
	s.open = func(l *link) error {
		opened, err := l.conn.NewStream(c.outgoing(ctx), desc, method, options...)
		if err == nil {
			s.ClientStream = opened
			s.link = l
		}
		return err
	}
	if _, err := c.retry(ctx, s.open); err != nil {
		return nil, err
	}
	return s, nil
}

type stream struct {
	grpc.ClientStream
	conn *Conn
	link *link
	ctx  context.Context
	open func(*link) error
	// replayable holds for a server stream until its first message arrives.
	replayable bool
	request    any
}

func (s *stream) SendMsg(m any) error {
	if s.replayable {
		s.request = m
	}
	return s.ClientStream.SendMsg(m)
}

func (s *stream) RecvMsg(m any) error {
	if s.replayable {
		s.replayable = false
		return s.receiveFirst(m)
	}
	err := s.ClientStream.RecvMsg(m)
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	return s.conn.failed(s.link, err)
}

func (s *stream) receiveFirst(m any) error {
	var result error
	sent := true
	l, err := s.conn.retry(s.ctx, func(l *link) error {
		if !sent || l != s.link {
			if err := s.resend(l); err != nil {
				return err
			}
		}
		sent = false
		result = s.ClientStream.RecvMsg(m)
		if errors.Is(result, io.EOF) {
			return nil
		}
		return result
	})
	if err != nil {
		return err
	}
	s.conn.confirm(l)
	return result
}

func (s *stream) resend(l *link) error {
	if err := s.open(l); err != nil {
		return err
	}
	// After io.EOF, RecvMsg gives the real status.
	err := s.ClientStream.SendMsg(s.request)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return s.CloseSend()
}
