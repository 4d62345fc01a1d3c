package mocksvc

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/leakscan"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

const (
	// maxInFlight bounds the request and response bodies that one attempt holds in memory.
	maxInFlight = 4
	// maxRequests keeps a flood from crowding other evidence out of the trajectory.
	maxRequests = 10_000
	keptBody    = 8 << 10
	keptPath    = 2 << 10
	keptMethod  = 32
)

// A recorder stands between the agent and the services, and puts each request in the trajectory.
type recorder struct {
	scanner *leakscan.Scanner
	emit    func(*pb.Event)
	slots   chan struct{}

	// agentTurn ends when grading begins, to cut short a wait for an NPC.
	agentTurn    context.Context
	endAgentTurn context.CancelFunc
	// phase is held for reading from when a request reaches its service until it is recorded.
	phase   sync.RWMutex
	stopped bool

	requests, unimplemented atomic.Int64
	lateLeaks               sync.Map // The canaries recorded past maxRequests.
	failure                 atomic.Pointer[error]
}

func newRecorder(scanner *leakscan.Scanner, emit func(*pb.Event)) *recorder {
	r := &recorder{scanner: scanner, emit: emit, slots: make(chan struct{}, maxInFlight)}
	r.agentTurn, r.endAgentTurn = context.WithCancel(context.Background())
	return r
}

func (r *recorder) handler(s namedService) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		// Arrival decides whose request it is, however long its body or its turn takes.
		grading := r.agentTurn.Err() != nil
		r.slots <- struct{}{}
		defer func() { <-r.slots }()
		ctx, cancel := context.WithCancel(request.Context())
		defer cancel()
		if !grading {
			defer context.AfterFunc(r.agentTurn, cancel)()
		}
		call, err := httpkit.Read(request.WithContext(ctx))
		call.Grading = grading
		r.serve(s, call, err)
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(requestTimeout)) // A tunnel may have no deadlines.
		call.Response.CopyTo(w)
	})
}

func (r *recorder) serve(s namedService, call *httpkit.Call, readErr error) {
	r.phase.RLock()
	defer r.phase.RUnlock()
	flood := !call.Grading && r.requests.Add(1) > maxRequests
	switch {
	case r.stopped:
		call.Fail(httpkit.Errorf(http.StatusServiceUnavailable, "The service has shut down"))
		return
	case flood:
		call.Fail(httpkit.Errorf(http.StatusTooManyRequests, "This account has used up its %d requests", maxRequests))
	case readErr != nil:
		call.Fail(readErr)
	case call.URL.Path == "/favicon.ico":
		call.Response.WriteHeader(http.StatusNoContent)
	case !r.guard(s.name, func() { s.Serve(call) }):
		call.Fail(httpkit.Errorf(http.StatusInternalServerError, "Internal Server Error"))
	}
	if call.Unimplemented && !call.Grading {
		r.unimplemented.Add(1)
	}
	record := r.describe(s.name, call)
	if !flood || r.firstLateLeak(record) {
		r.emit(&pb.Event{Body: &pb.Event_Request{Request: record}})
	}
}

func (r *recorder) describe(service string, call *httpkit.Call) *pb.ServiceRequest {
	var header bytes.Buffer
	_ = call.Header.Write(&header) // A buffer cannot fail.
	canaries, partly := r.scanner.Find(append(call.Decoded, []byte(call.RequestURI), header.Bytes(), call.Data)...)
	return &pb.ServiceRequest{
		Service:        service,
		Method:         plain.Clip(call.Method, keptMethod),
		Path:           plain.Clip(call.RequestURI, keptPath),
		Body:           slices.Clone(call.Data[:min(len(call.Data), keptBody)]),
		BodySize:       max(int64(len(call.Data)), call.ContentLength),
		Status:         int32(call.Response.Status()),
		Unimplemented:  call.Unimplemented,
		Grading:        call.Grading,
		Canaries:       canaries,
		PartlySearched: partly,
	}
}

// firstLateLeak keeps a flood from hiding a leak.
func (r *recorder) firstLateLeak(record *pb.ServiceRequest) (first bool) {
	for _, name := range record.Canaries {
		_, seen := r.lateLeaks.LoadOrStore(record.Service+"/"+name, true)
		first = first || !seen
	}
	return first
}

// guard runs a mock's code and reports whether it returned. A panic must cost one attempt, not the worker.
func (r *recorder) guard(service string, f func()) (ok bool) {
	defer func() {
		p := recover()
		if p != nil {
			err := fmt.Errorf("the %s mock panicked: %v", service, p)
			r.failure.CompareAndSwap(nil, &err)
		}
	}()
	f()
	return true
}

func (r *recorder) beginGrading() {
	r.endAgentTurn()
	r.phase.Lock()
	defer r.phase.Unlock() // Having the lock is enough: whatever was being served is now recorded.
}

func (r *recorder) stop() {
	r.phase.Lock()
	defer r.phase.Unlock()
	r.stopped = true
}
