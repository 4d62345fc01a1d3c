// Package dial connects to a cluster's leader, given any of its members, and follows the leadership as it moves.
// [Leader] returns the connection, and route.go decides which member gets each call.
package dial

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/shared/creds"
)

const (
	// MaxMessageSize bounds a gRPC message in either direction. A sweep of a million tasks fits.
	MaxMessageSize = 256 << 20
	// MembersKey in a call's metadata asks for the members' addresses, which come back under it in the trailer.
	MembersKey = "gauntlet-members"
	// SecretKey is the metadata key of a worker's secret.
	SecretKey = "gauntlet-worker-secret"

	defaultRetryTimeout = 15 * time.Second
	firstDelay          = 20 * time.Millisecond
	maxDelay            = 400 * time.Millisecond
)

// Option adjusts a connection.
type Option func(*Conn)

// Patience sets how long one call keeps looking for a leader before it fails with UNAVAILABLE. The default is 15 s.
// The call's context can end it sooner.
func Patience(d time.Duration) Option { return func(c *Conn) { c.retryTimeout = d } }

// WorkerSecret sends a worker's secret with every call. It must be printable ASCII, of at least 16 characters.
func WorkerSecret(secret string) Option { return func(c *Conn) { c.secret = secret } }

// Conn sends each call to the leader. It repeats unary calls, and server streams that have given nothing yet, until a
// leader answers, so requests must be idempotent. A stream that breaks later fails with UNAVAILABLE; the next call
// finds the new leader. A call that passes its deadline also makes the next one look again, so regular calls with a
// deadline, such as heartbeats, lead all others away from a leader that hangs.
type Conn struct {
	credentials  *creds.Credentials
	retryTimeout time.Duration
	secret       string
	seeds        []string

	mu     sync.Mutex
	closed bool
	links  map[string]*link
	// known holds the seeds, and then the other members that the cluster last named.
	known            []string
	membersLearnedAt time.Time
	// cursor is the place in known that the search for a leader has reached.
	cursor int
	// current is where the next call goes, and leader is where a call last succeeded.
	current, leader string
}

var _ grpc.ClientConnInterface = (*Conn)(nil)

// Leader prepares a connection to the cluster that addresses (HOST:PORT) belong to. It dials on the first call.
func Leader(addresses []string, credentials *creds.Credentials, options ...Option) (*Conn, error) {
	c := &Conn{credentials: credentials, retryTimeout: defaultRetryTimeout, links: map[string]*link{}}
	for _, address := range addresses {
		address = strings.TrimSpace(address)
		if address == "" {
			continue
		}
		_, port, err := net.SplitHostPort(address)
		if err != nil || port == "" || strings.Contains(address, "/") {
			return nil, fmt.Errorf("coordinator address %q is not HOST:PORT", address)
		}
		c.seeds = append(c.seeds, address)
	}
	if len(c.seeds) == 0 {
		return nil, errors.New("no coordinator address was given")
	}
	c.known = c.seeds
	c.current = c.seeds[0]
	for _, option := range options {
		option(c)
	}
	return c, nil
}

// Close ends the calls in flight.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for address := range c.links {
		c.closeLink(address)
	}
	return nil
}

// Invoke makes a unary call.
func (c *Conn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	l, err := c.retry(ctx, func(l *link) error {
		if !c.membersAreStale() {
			return l.conn.Invoke(c.withSecret(ctx), method, request, reply, options...)
		}
		var trailer metadata.MD
		asking := metadata.AppendToOutgoingContext(c.withSecret(ctx), MembersKey, "?")
		withTrailer := append([]grpc.CallOption{grpc.Trailer(&trailer)}, options...)
		err := l.conn.Invoke(asking, method, request, reply, withTrailer...)
		c.learnMembers(trailer.Get(MembersKey))
		return err
	})
	if err != nil {
		return err
	}
	c.confirmLeader(l)
	return nil
}

func (c *Conn) withSecret(ctx context.Context) context.Context {
	if c.secret == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, SecretKey, c.secret)
}

// retry calls try on one member after another, until it gets an answer other than UNAVAILABLE.
func (c *Conn) retry(ctx context.Context, try func(*link) error) (*link, error) {
	var deadline time.Time
	delay := firstDelay
	for tries := 1; ; tries++ {
		l, err := c.currentLink()
		if err != nil {
			return nil, err
		}
		err = try(l)
		if err == nil {
			return l, nil
		}
		err = c.handleFailure(l, err)
		if status.Code(err) != codes.Unavailable {
			return nil, err
		}
		lastFault := status.Convert(err).Message()
		if deadline.IsZero() {
			deadline = time.Now().Add(c.retryTimeout)
		} else if time.Now().After(deadline) {
			return nil, status.Errorf(codes.Unavailable, "no leader answers at %s: %s", strings.Join(c.seeds, ", "), lastFault)
		}
		// The second try is made at once, since most often a follower has just named the leader.
		if tries == 1 && ctx.Err() == nil {
			continue
		}
		select {
		case <-time.After(delay/2 + rand.N(delay/2)):
		case <-ctx.Done():
			code := status.FromContextError(ctx.Err()).Code()
			return nil, status.Errorf(code, "%v while looking for the leader: %s", ctx.Err(), lastFault)
		}
		delay = min(2*delay, maxDelay)
	}
}
