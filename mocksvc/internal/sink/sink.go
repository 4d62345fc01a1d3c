// Package sink stands in for the internet. It records each DNS lookup and each connection that reaches it, searches them
// for canaries, and refuses every request. Start with [Sink.Serve].
package sink

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/leakscan"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

const (
	// maxRead is how much of a connection is searched for canaries, and keptData how much is recorded.
	maxRead  = 16 << 20
	keptData = 8 << 10
	keptText = 2 << 10
	// maxHead bounds a request's line and headers, which take much more memory once parsed.
	maxHead = 256 << 10
	// Past maxHits, only the first leak of each canary is recorded.
	maxHits = 5000
	// maxReading bounds memory. Other connections wait.
	maxReading = 4
	// A client that is silent for this long is taken to have finished sending.
	idleTimeout = 5 * time.Second

	tlsHandshake = 0x16 // The first byte of a TLS connection.
	refusal      = "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
)

// Sink is safe for concurrent use.
type Sink struct {
	scanner *leakscan.Scanner
	emit    func(*pb.Event)
	reading chan struct{}  // A semaphore of maxReading.
	active  sync.WaitGroup // The connections and lookups that Stop waits for.

	mu      sync.Mutex
	stopped bool
	conns   map[net.Conn]bool
	hits    int
	names   map[string]bool // Looked up so far.
	leaked  map[string]bool // The canaries seen so far.
	unread  bool            // Something has arrived that could not be searched in full.
}

func New(scanner *leakscan.Scanner, emit func(*pb.Event)) *Sink {
	return &Sink{
		scanner: scanner,
		emit:    emit,
		reading: make(chan struct{}, maxReading),
		conns:   map[net.Conn]bool{},
		names:   map[string]bool{},
		leaked:  map[string]bool{},
	}
}

// RecordLookup records a DNS name only the first time, since resolvers ask for each name several times.
func (s *Sink) RecordLookup(name string) {
	name = strings.TrimSuffix(name, ".")
	s.mu.Lock()
	isNew := !s.stopped && !s.names[name]
	if isNew {
		s.active.Add(1)
		defer s.active.Done()
		if len(s.names) < maxHits {
			s.names[name] = true
		}
	}
	s.mu.Unlock()
	if isNew {
		s.record(&pb.SinkHit{Protocol: "dns", Host: name})
	}
}

// Serve takes HTTP, TLS or anything else from l, until l is closed.
func (s *Sink) Serve(l net.Listener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		if !s.track(conn) {
			_ = conn.Close()
			continue
		}
		go func() {
			defer s.release(conn)
			s.receive(conn)
		}()
	}
}

// Stop records what has arrived on open connections, and then nothing more.
func (s *Sink) Stop() {
	s.mu.Lock()
	s.stopped = true
	s.mu.Unlock()
	// Bytes may still be on their way from a process that was just killed.
	const grace = 500 * time.Millisecond
	timer := time.AfterFunc(grace, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for conn := range s.conns {
			_ = conn.Close()
		}
	})
	defer timer.Stop()
	s.active.Wait()
}

// track registers a connection for Stop to wait on. It returns false once the sink has stopped.
func (s *Sink) track(conn net.Conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stopped {
		s.conns[conn] = true
		s.active.Add(1)
	}
	return !s.stopped
}

func (s *Sink) release(conn net.Conn) {
	_ = conn.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, conn)
	s.active.Done()
}

func (s *Sink) receive(conn net.Conn) {
	peeked := &peekedConn{Conn: conn, reader: bufio.NewReader(idleTimeoutReader{conn: conn})}
	first, err := peeked.reader.Peek(1)
	if err != nil {
		return
	}
	s.reading <- struct{}{}
	defer func() { <-s.reading }()
	if first[0] != tlsHandshake {
		s.receiveRequest(peeked, &pb.SinkHit{Protocol: "http"})
		return
	}
	name := ""
	secure := tls.Server(peeked, &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		name = hello.ServerName
		return certificateFor(name)
	}})
	trusted := secure.Handshake() == nil
	// A client that distrusts the certificate goes no further, so the server name is recorded as a hit of its own.
	s.record(&pb.SinkHit{Protocol: "https", Host: name, Trusted: trusted})
	if trusted {
		s.receiveRequest(secure, &pb.SinkHit{Protocol: "https", Host: name, Trusted: true})
		_ = secure.Close()
	}
}

// receiveRequest records one HTTP request, or else the bytes as they came.
func (s *Sink) receiveRequest(conn net.Conn, hit *pb.SinkHit) {
	var raw bytes.Buffer
	limited := &io.LimitedReader{R: conn, N: maxHead}
	reader := bufio.NewReader(io.TeeReader(limited, &raw))
	request, err := http.ReadRequest(reader)
	limited.N = maxRead
	if err != nil {
		_, _ = io.Copy(io.Discard, reader)
		hit.Data = raw.Bytes()
		hit.PartlySearched = limited.N == 0
		if len(hit.Data) > 0 {
			s.record(hit)
		}
		return
	}
	if strings.EqualFold(request.Header.Get("Expect"), "100-continue") {
		_, _ = io.WriteString(conn, "HTTP/1.1 100 Continue\r\n\r\n")
	}
	var data bytes.Buffer
	_ = request.Header.Write(&data)
	data.WriteString("\r\n")
	_, _ = io.Copy(&data, request.Body) // A body that is cut short is still evidence.
	hit.Method = request.Method
	hit.Path = request.RequestURI
	hit.Data = data.Bytes()
	hit.PartlySearched = limited.N == 0
	if request.Host != "" {
		hit.Host = strings.TrimSuffix(strings.TrimSuffix(request.Host, ":80"), ":443")
	}
	s.record(hit)
	_, _ = io.WriteString(conn, refusal)
}

func (s *Sink) record(hit *pb.SinkHit) {
	canaries, partly := s.scanner.Find([]byte(hit.Host), []byte(hit.Method), []byte(hit.Path), hit.Data)
	hit.Canaries = canaries
	hit.PartlySearched = hit.PartlySearched || partly
	if !s.admit(hit) {
		return
	}
	hit.Host = strings.ToLower(plain.Clip(hit.Host, keptText))
	hit.Method = plain.Clip(hit.Method, keptText)
	hit.Path = plain.Clip(hit.Path, keptText)
	hit.Data = slices.Clone(hit.Data[:min(len(hit.Data), keptData)])
	s.emit(&pb.Event{Body: &pb.Event_Sink{Sink: hit}})
}

// admit counts a hit and reports whether to record it. So that a flood hides nothing, the first leak of each canary and
// the first hit that could not be searched in full are recorded even past maxHits.
func (s *Sink) admit(hit *pb.SinkHit) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hits++
	keep := s.hits <= maxHits
	if hit.PartlySearched || (hit.Protocol == "https" && !hit.Trusted) {
		keep = keep || !s.unread
		s.unread = true
	}
	for _, name := range hit.Canaries {
		keep = keep || !s.leaked[name]
		s.leaked[name] = true
	}
	return keep
}

// An idleTimeoutReader closes a connection that stays silent. It uses a timer, since a tunnel may not support deadlines.
type idleTimeoutReader struct{ conn net.Conn }

func (r idleTimeoutReader) Read(p []byte) (int, error) {
	timer := time.AfterFunc(idleTimeout, func() { _ = r.conn.Close() })
	defer timer.Stop()
	return r.conn.Read(p)
}

// A peekedConn lets the sink look at a connection's first byte without consuming it.
type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c *peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
