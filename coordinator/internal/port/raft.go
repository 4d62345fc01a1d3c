package port

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/gauntlet-grid/gauntlet/shared/creds"
)

const (
	// Dial keeps trying for this long. Raft backs off for up to 10 s after a run of failures, so failing at once would
	// leave a member that has restarted without entries for as long.
	dialPatience = 30 * time.Second
	redialPause  = 200 * time.Millisecond
	// oneDial bounds one try, so that a partition is noticed to have healed.
	oneDial = 3 * time.Second
)

// Peer is a member's id with its address. An id belongs to one data folder, so a member that has lost its disk is
// never taken for its former self, whose votes and entries it has forgotten.
type Peer struct{ ID, Address string }

// ParsePeer is the inverse of String.
func ParsePeer(address raft.ServerAddress) Peer {
	id, host, _ := strings.Cut(string(address), "@")
	return Peer{id, host}
}

// String is the address that Raft knows the member by.
func (p Peer) String() string { return p.ID + "@" + p.Address }

// Network makes a Peer a net.Addr.
func (Peer) Network() string { return "tcp" }

// Raft is the port's side of Raft's transport.
func (p *Port) Raft() raft.StreamLayer { return streamLayer{p.raft, p} }

// Strangers gives the address of a coordinator that dialled this one expecting another id. It is how a member with an
// empty folder learns that its cluster exists.
func (p *Port) Strangers() <-chan string { return p.strangers }

type streamLayer struct {
	*queue
	port *Port
}

func (s streamLayer) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.ctx, dialPatience)
	defer cancel()
	for {
		conn, err := s.port.dial(ctx, ParsePeer(address))
		if err == nil {
			return conn, nil
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(redialPause):
		}
	}
}

func (p *Port) dial(ctx context.Context, to Peer) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, oneDial)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", to.Address)
	if err != nil {
		return nil, err
	}
	config := p.config.Credentials.ClientTLS()
	config.NextProtos = []string{RaftProtocol}
	conn, err := p.handshake(ctx, raw, tls.Client(raw, config))
	if err != nil {
		raw.Close()
		return nil, err
	}
	if err := p.greet(conn, to); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// A Raft connection opens with a greeting: two bytes of length, then "<the id wanted>@<the caller's address>". One
// byte comes back if the caller is welcome.
func (p *Port) greet(conn *Conn, to Peer) error {
	return p.withCoordinator(conn, func() error {
		text := Peer{to.ID, p.config.Self.Address}.String()
		if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(text))), text...)); err != nil {
			return err
		}
		if _, err := io.ReadFull(conn, make([]byte, 1)); err != nil {
			return fmt.Errorf("%s did not answer as member %s: %w", to.Address, to.ID, err)
		}
		return nil
	})
}

func (p *Port) answerGreeting(conn *Conn) error {
	return p.withCoordinator(conn, func() error {
		var size uint16
		if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
			return err
		}
		text := make([]byte, size)
		if _, err := io.ReadFull(conn, text); err != nil {
			return err
		}
		greeting := ParsePeer(raft.ServerAddress(text))
		if greeting.ID != p.config.Self.ID {
			select {
			case p.strangers <- greeting.Address:
			default:
			}
			return fmt.Errorf("it wanted member %.40q", greeting.ID)
		}
		_, err := conn.Write([]byte{1})
		return err
	})
}

// withCoordinator runs a short exchange, if the peer may speak Raft.
func (p *Port) withCoordinator(conn *Conn, exchange func() error) error {
	if conn.Peer.Role != creds.Coordinator {
		return fmt.Errorf("a %s may not speak Raft", conn.Peer.Role)
	}
	if p.revoked(conn) {
		return fmt.Errorf("the certificate %s is revoked", conn.Peer.Serial)
	}
	return errors.Join(conn.SetDeadline(time.Now().Add(oneDial)), exchange(), conn.SetDeadline(time.Time{}))
}
