package port

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/gauntlet-grid/gauntlet/internal/lib/wait"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
)

const (
	// dialRetryTime is how long Dial keeps trying. Raft backs off for up to 10 s after a run of failures, so if Dial failed at
	// once, a member that has restarted could go as long without entries.
	dialRetryTime  = 30 * time.Second
	dialRetryDelay = 200 * time.Millisecond
	// dialTimeout bounds one try, so that Dial soon notices when a partition has healed.
	dialTimeout = 3 * time.Second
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

func (p *Port) Raft() raft.StreamLayer { return streamLayer{p.raft, p} }

// Misdirected receives the address of a coordinator that dialled this one expecting another id. That is how a member that has
// lost its data folder learns that its cluster exists.
func (p *Port) Misdirected() <-chan string { return p.misdirected }

type streamLayer struct {
	*subListener
	port *Port
}

func (s streamLayer) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.ctx, dialRetryTime)
	defer cancel()
	for {
		conn, err := s.port.dial(ctx, ParsePeer(address))
		if err == nil {
			return conn, nil
		}
		if !wait.Sleep(ctx, dialRetryDelay) {
			return nil, err
		}
	}
}

func (p *Port) dial(ctx context.Context, to Peer) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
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

// greet opens a Raft connection. The greeting is two bytes of length, and then "<the id wanted>@<the caller's address>". The
// other member answers with one byte if it has that id.
func (p *Port) greet(conn *Conn, to Peer) error {
	if err := p.beginGreeting(conn); err != nil {
		return err
	}
	text := Peer{to.ID, p.config.Self.Address}.String()
	greeting := binary.BigEndian.AppendUint16(nil, uint16(len(text)))
	greeting = append(greeting, text...)
	if _, err := conn.Write(greeting); err != nil {
		return err
	}
	if _, err := io.ReadFull(conn, make([]byte, 1)); err != nil {
		return fmt.Errorf("%s did not answer as member %s: %w", to.Address, to.ID, err)
	}
	return conn.SetDeadline(time.Time{})
}

func (p *Port) answerGreeting(conn *Conn) error {
	if err := p.beginGreeting(conn); err != nil {
		return err
	}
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
		case p.misdirected <- greeting.Address:
		default:
		}
		return fmt.Errorf("it wanted member %.40q", greeting.ID)
	}
	if _, err := conn.Write([]byte{1}); err != nil {
		return err
	}
	return conn.SetDeadline(time.Time{})
}

// beginGreeting checks that the peer may speak Raft, and sets a deadline that the caller must clear after the greeting.
func (p *Port) beginGreeting(conn *Conn) error {
	if conn.Peer.Role != creds.Coordinator {
		return fmt.Errorf("a %s may not speak Raft", conn.Peer.Role)
	}
	if p.revoked(conn) {
		return fmt.Errorf("the certificate %s is revoked", conn.Peer.Serial)
	}
	return conn.SetDeadline(time.Now().Add(dialTimeout))
}
