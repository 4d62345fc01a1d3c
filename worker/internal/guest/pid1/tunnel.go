//go:build linux

package main

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// listen tunnels a loopback port to the worker, for as long as s lasts.
func (g *guest) listen(s *protocol.Stream, port int) {
	l, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if err != nil {
		reply(s, nil, err)
		return
	}
	defer l.Close()
	port = l.Addr().(*net.TCPAddr).Port
	reply(s, port, nil)
	go g.accept(l, port)
	_, _ = io.Copy(io.Discard, s)
}

func (g *guest) accept(l *net.TCPListener, port int) {
	for {
		client, err := l.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(50 * time.Millisecond) // Out of descriptors or memory, for now.
			continue
		}
		// With every stream in use this waits, and further clients queue in the kernel.
		s, err := g.conn.Open(context.Background(), protocol.Inbound{Port: port})
		if err != nil {
			client.Close()
			return
		}
		go splice(client, s)
	}
}

func splice(client *net.TCPConn, s *protocol.Stream) {
	defer client.Close()
	defer s.Close()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if relay(s, client) {
			_ = s.CloseWrite()
		} else if !isClosed(s.Gone()) {
			s.Close()
		}
	}()
	if relay(client, s) {
		_ = client.CloseWrite()
		select {
		case <-sent:
		case <-s.Gone():
		}
	}
}

const maxDatagram = 4096

// captureDNS points the resolver at the guest, which passes each query to the worker.
func (g *guest) captureDNS() error {
	socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 53})
	if err != nil {
		return err
	}
	if err := writeConfig(resolverConfig, "nameserver 127.0.0.1\n"); err != nil {
		return errors.Join(err, socket.Close())
	}
	go g.forwardQueries(socket)
	return nil
}

func (g *guest) forwardQueries(socket *net.UDPConn) {
	defer socket.Close()
	buffer := make([]byte, maxDatagram)
	for {
		n, from, err := socket.ReadFromUDP(buffer)
		if err != nil {
			return
		}
		g.lookups.Add(1)
		s, err := g.conn.Open(context.Background(), protocol.Inbound{Query: slices.Clone(buffer[:n])})
		if err != nil {
			return
		}
		go func() {
			defer g.lookups.Add(-1)
			defer s.Close()
			answer, _ := io.ReadAll(io.LimitReader(s, maxDatagram))
			if len(answer) > 0 {
				_, _ = socket.WriteToUDP(answer, from) // Resolvers ask again.
			}
		}()
	}
}
