package dial

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
)

// NewStream opens a stream to the leader. What a client streams is not sent again if the leader changes: the stream
// fails with UNAVAILABLE, and the caller repeats it.
func (c *Conn) NewStream(
	ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	s := &stream{conn: c, ctx: ctx, replayable: !desc.ClientStreams}
	s.open = func(l *link) error {
		opened, err := l.conn.NewStream(c.withSecret(ctx), desc, method, options...)
		if err != nil {
			return err
		}
		s.ClientStream = opened
		s.link = l
		return nil
	}
	if _, err := c.retry(ctx, s.open); err != nil {
		return nil, err
	}
	return s, nil
}

// stream is a gRPC stream that can be opened again on another member.
type stream struct {
	grpc.ClientStream
	conn *Conn
	link *link
	ctx  context.Context
	open func(*link) error
	// replayable is true for a server stream until its first message arrives. Until then, request can be sent again.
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
	return s.conn.handleFailure(s.link, err)
}

// receiveFirst receives the first message, and sends the request to one member after another until the leader answers.
func (s *stream) receiveFirst(m any) error {
	var result error
	firstTry := true
	l, err := s.conn.retry(s.ctx, func(l *link) error {
		if !firstTry || l != s.link {
			if err := s.resend(l); err != nil {
				return err
			}
		}
		firstTry = false
		result = s.ClientStream.RecvMsg(m)
		if errors.Is(result, io.EOF) {
			return nil // An empty stream is an answer too.
		}
		return result
	})
	if err != nil {
		return err
	}
	s.conn.confirmLeader(l)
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
