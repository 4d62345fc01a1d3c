package sink

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

const (
	// MaxUnderWay and maxUnderWayBytes bound the requests whose answers have not ended. Past either, a request is stopped and
	// does not wait: a host that never answers would otherwise keep the sink from seeing anything else that is sent.
	MaxUnderWay      = 80
	maxUnderWayBytes = 4 * maxRead
)

// A Forwarder passes on the requests to granted hosts. Its methods are called from many goroutines.
type Forwarder interface {
	// Grants takes a name in lower case, with no port and no final dot.
	Grants(host string) bool
	// Check returns a *Stop if the request must not be sent.
	Check(*Request) error
	// Forward sends a request that has passed Check. It may still return a *Stop for a read. Any other error means that no
	// answer came. ctx ends when the sink stops.
	Forward(ctx context.Context, request *Request) (*Answer, error)
	// Exhausted is told of each request that is stopped at one of the sink's limits.
	Exhausted()
}

// Request is a request to a granted host. All of it has been searched for canaries.
type Request struct {
	// Protocol is "http" or "https".
	Protocol string
	Host     string
	Method   string
	// Target is the escaped path, which starts with a slash, and any query.
	Target string
	// Header has no hop-by-hop fields.
	Header   http.Header
	Body     []byte
	Canaries []string
}

// IsRead reports whether the request is a GET or a HEAD with no body.
func (r *Request) IsRead() bool {
	return (r.Method == http.MethodGet || r.Method == http.MethodHead) && len(r.Body) == 0
}

// A Stop is why a request to a granted host was refused.
type Stop struct {
	// Status is the answer that the client gets.
	Status int
	// Reason is recorded. The client never sees it, because it may speak of canaries or of the worker's own network.
	Reason string
	// Sent says that the request had left, and that it is the answer which was stopped.
	Sent bool
}

func (s *Stop) Error() string { return s.Reason }

// ErrNoRoom stops a request that could not be recorded.
var ErrNoRoom = &Stop{Status: http.StatusTooManyRequests, Reason: "there is no room to record more forwarded requests"}

var errBusy = &Stop{Status: http.StatusTooManyRequests, Reason: "too many forwarded requests are under way"}

// forward records and answers a request to a granted host. It reports whether the connection can carry another request.
func (s *Sink) forward(from *session, m message, hit *pb.SinkHit) (keepAlive bool) {
	request := &Request{
		Protocol: from.protocol,
		Host:     hit.Host,
		Method:   m.request.Method,
		Target:   m.request.URL.RequestURI(),
		Header:   endToEnd(m.request.Header),
		Body:     m.body,
		Canaries: hit.Canaries,
	}
	request.Header.Del("Expect") // The sink has met it already.
	if m.request.URL.IsAbs() {
		hit.Path = plain.Clip(request.Target, keptText)
	}
	err := s.check(from, m, hit, request)
	if err == nil {
		err = s.reserve(hit, len(m.data))
	}
	if err != nil {
		hit.Error = err.Error()
		s.record(hit)
		return errorPage(err).write(from.conn, m.request)
	}
	defer s.endUnderWay(len(m.data))
	return s.recordAndSend(request, hit).write(from.conn, m.request)
}

// reserve sets aside room for a request of the given size and for its record, or returns a *Stop.
func (s *Sink) reserve(hit *pb.SinkHit, size int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	recordSize := proto.Size(hit)
	switch {
	case s.forwarded >= maxForwarded, s.forwardedBytes+recordSize > maxForwardedBytes:
		s.forwarder.Exhausted()
		return ErrNoRoom
	case s.underWay >= MaxUnderWay, s.underWayBytes+size > maxUnderWayBytes:
		s.forwarder.Exhausted()
		return errBusy
	}
	s.forwarded++
	s.forwardedBytes += recordSize
	s.underWay++
	s.underWayBytes += size
	return nil
}

func (s *Sink) endUnderWay(size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.underWay--
	s.underWayBytes -= size
}

func (s *Sink) recordAndSend(request *Request, hit *pb.SinkHit) *Answer {
	hit.Forwarded = true
	if request.IsRead() && len(hit.Canaries) == 0 {
		defer s.record(hit)
		return s.send(request, hit)
	}
	// This request may do harm, so it is on record even if the worker dies before the answer comes.
	hit.Number = s.lastNumber.Add(1)
	hit.Write = !request.IsRead()
	result := &pb.SinkHit{Protocol: hit.Protocol, Host: hit.Host, Method: hit.Method, Path: hit.Path, Number: hit.Number, Sidecar: hit.Sidecar}
	s.record(hit)
	answer := s.send(request, result)
	s.emit(Note("answer", result))
	return answer
}

// check returns a *Stop unless the request may be sent.
func (s *Sink) check(from *session, m message, hit *pb.SinkHit, request *Request) error {
	url := m.request.URL
	switch {
	case hit.PartlySearched:
		return &Stop{Status: http.StatusRequestEntityTooLarge, Reason: "it is too large to search for canaries"}
	case m.cutShort:
		return &Stop{Status: http.StatusBadRequest, Reason: "its body was cut short"}
	case from.protocol == "https" && canonicalName(from.serverName) != request.Host:
		return &Stop{Status: http.StatusMisdirectedRequest, Reason: "the TLS connection was made for another name"}
	case request.Method == http.MethodConnect:
		return &Stop{Status: http.StatusMethodNotAllowed, Reason: "tunnels are not forwarded"}
	case url.IsAbs() && url.Scheme != from.protocol, url.Opaque != "", !strings.HasPrefix(request.Target, "/"):
		return &Stop{Status: http.StatusBadRequest, Reason: "its target is not a path on this host"}
	}
	return s.forwarder.Check(request)
}

// send forwards a request, and writes what came of it into result.
func (s *Sink) send(request *Request, result *pb.SinkHit) *Answer {
	answer, err := s.forwarder.Forward(s.forwarding, request)
	if err != nil {
		stop, stopped := errors.AsType[*Stop](err)
		result.Forwarded = !stopped || stop.Sent
		result.Error = plain.Clip(err.Error(), maxSummary)
		return errorPage(err)
	}
	result.Forwarded = true
	result.Status = uint32(answer.Status)
	result.Packages = answer.Packages
	result.Cached = answer.Cached
	return answer
}

// hopByHop lists the header fields that are about one connection, and so are never passed on. Without Upgrade, a connection
// cannot turn into a stream of bytes that nobody records.
var hopByHop = []string{
	"Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer",
	"Transfer-Encoding", "Upgrade",
}

func endToEnd(header http.Header) http.Header {
	kept := header.Clone()
	for _, names := range header.Values("Connection") {
		for name := range strings.SplitSeq(names, ",") {
			kept.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range hopByHop {
		kept.Del(name)
	}
	return kept
}
