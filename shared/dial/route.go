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

// currentLink returns the link to the member that is thought to be the leader.
func (c *Conn) currentLink() (*link, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, status.Error(codes.Canceled, "the connection to the cluster is closed")
	}
	if l, ok := c.links[c.current]; ok {
		return l, nil
	}
	l, err := newLink(c.current, c.credentials)
	if err != nil {
		return nil, err
	}
	c.links[c.current] = l
	return l, nil
}

// confirmLeader notes that l answered as the leader. Closing the other links frees calls that hang on a former leader.
func (c *Conn) confirmLeader(l *link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != l.address || c.leader == l.address {
		return
	}
	c.leader = l.address
	for address := range c.links {
		if address != l.address {
			c.closeLink(address)
		}
	}
}

// closeLink needs c.mu to be held.
func (c *Conn) closeLink(address string) {
	l := c.links[address]
	l.closed.Store(true)
	_ = l.conn.Close() // Close fails only if the connection is already closed.
	delete(c.links, address)
}

// handleFailure decides where the next call goes after a call on l ended in err. It returns the error that the
// caller should see.
func (c *Conn) handleFailure(l *link, err error) error {
	code := status.Code(err)
	if code == codes.Canceled && l.closed.Load() {
		return status.Error(codes.Unavailable, "the leader changed")
	}
	if code != codes.Unavailable && code != codes.DeadlineExceeded {
		return err
	}
	hint := leaderHint(err)
	c.learnMembers(hint.GetMembers())

	c.mu.Lock()
	defer c.mu.Unlock()
	certError := l.certError.Load()
	if certError != nil && c.noMemberIsTrusted() {
		return status.Errorf(codes.Unauthenticated,
			"%s is not a coordinator of the cluster that these credentials are for: %v", l.address, certError)
	}
	switch {
	case c.current != l.address: // Another call has moved on already.
	case hint.GetLeader() != "":
		c.current = hint.GetLeader()
	default:
		c.tryNextMember()
	}
	return err
}

// tryNextMember needs c.mu to be held.
func (c *Conn) tryNextMember() {
	for range c.known {
		c.cursor = (c.cursor + 1) % len(c.known)
		if c.known[c.cursor] != c.current {
			break
		}
	}
	c.current = c.known[c.cursor]
}

// noMemberIsTrusted reports whether every address showed a certificate that does not verify. Waiting will not mend that.
func (c *Conn) noMemberIsTrusted() bool {
	for _, address := range c.known {
		l := c.links[address]
		if l == nil || l.certError.Load() == nil {
			return false
		}
	}
	return true
}

func (c *Conn) membersAreStale() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.membersLearnedAt) > membersInterval
}

func (c *Conn) learnMembers(members []string) {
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
	c.membersLearnedAt = time.Now()
}

// leaderHint returns what a follower said about the leader when it refused a call, or nil.
func leaderHint(err error) *pb.NotLeader {
	for _, detail := range status.Convert(err).Details() {
		if hint, ok := detail.(*pb.NotLeader); ok {
			return hint
		}
	}
	return nil
}
