package dial

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// membersInterval is how stale the list of members may get while calls succeed.
const membersInterval = 2 * time.Second

// pick gives the link that is thought to lead to the leader.
func (c *Conn) pick() (*link, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, status.Error(codes.Canceled, "the connection to the cluster is closed")
	}
	if l := c.links[c.current]; l != nil {
		return l, nil
	}
	l, err := newLink(c.current, c.credentials)
	if err != nil {
		return nil, err
	}
	c.links[c.current] = l
	return l, nil
}

// confirm notes that l answered as the leader. Closing the other links frees calls that hang on a former leader.
func (c *Conn) confirm(l *link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != l.address || c.leader == l.address {
		return
	}
	c.leader = l.address
	for address := range c.links {
		if address != l.address {
			c.drop(address)
		}
	}
}

func (c *Conn) drop(address string) {
	l := c.links[address]
	l.dropped.Store(true)
	_ = l.conn.Close() // It fails only when already closed.
	delete(c.links, address)
}

// failed decides where the next call goes after one on l ended in err, and returns the error as the caller should see it.
func (c *Conn) failed(l *link, err error) error {
	code := status.Code(err)
	if code == codes.Canceled && l.dropped.Load() {
		return status.Error(codes.Unavailable, "the leader changed")
	}
	if code != codes.Unavailable && code != codes.DeadlineExceeded {
		return err
	}
	hint := notLeader(err)
	c.learn(hint.GetMembers())

	c.mu.Lock()
	defer c.mu.Unlock()
	why := l.foreign.Load()
	if why != nil && c.allForeign() {
		return status.Errorf(codes.Unauthenticated, "%s is not a coordinator of the cluster that these credentials are for: %v", l.address, why)
	}
	switch {
	case c.current != l.address: // Another call has moved on already.
	case hint.GetLeader() != "":
		c.current = hint.GetLeader()
	default:
		c.advance()
	}
	return err
}

func (c *Conn) advance() {
	for range c.known {
		c.cursor = (c.cursor + 1) % len(c.known)
		if c.known[c.cursor] != c.current {
			break
		}
	}
	c.current = c.known[c.cursor]
}

// allForeign reports whether every address showed a certificate that we do not trust, which waiting will not mend.
func (c *Conn) allForeign() bool {
	for _, address := range c.known {
		l := c.links[address]
		if l == nil || l.foreign.Load() == nil {
			return false
		}
	}
	return true
}

func (c *Conn) wantsMembers() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.asked) > membersInterval
}

func (c *Conn) learn(members []string) {
	if len(members) == 0 {
		return
	}
	known := slices.Clone(c.seeds)
	for _, member := range members {
		if !slices.Contains(known, member) {
			known = append(known, member)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.known = known
	c.asked = time.Now()
}

func notLeader(err error) *pb.NotLeader {
	for _, detail := range status.Convert(err).Details() {
		if hint, ok := detail.(*pb.NotLeader); ok {
			return hint
		}
	}
	return nil
}
