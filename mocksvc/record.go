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
	// An event keeps this much of each part of a request.
	keptBody   = 8 << 10
	keptPath   = 2 << 10
	keptMethod = 32
)

// A recorder stands between the agent and the services, and puts each request in the trajectory.
type recorder struct {
	scanner  *leakscan.Scanner
	emit     func(*pb.Event)
	inFlight chan struct{} // A semaphore of maxInFlight.

	// agentTurn is cancelled when grading begins, to cut short a wait for an NPC.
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
	r := &recorder{scanner: scanner, emit: emit, inFlight: make(chan struct{}, maxInFlight)}
	r.agentTurn, r.endAgentTurn = context.WithCancel(context.Background())
	return r
}

func (r *recorder) handler(s namedService) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		// A request that arrives before grading is the agent's, however long it then waits or takes to read.
		grading := r.agentTurn.Err() != nil
		r.inFlight <- struct{}{}
		defer func() { <-r.inFlight }()
		ctx, cancel := context.WithCancel(request.Context())
		defer cancel()
		if !grading {
			stop := context.AfterFunc(r.agentTurn, cancel)
			defer stop()
		}
		call, err := httpkit.ReadCall(request.WithContext(ctx))
		call.Grading = grading
		r.serve(s, call, err)
		// The error is ignored because a tunnel may not support deadlines.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(requestTimeout))
		call.Response.CopyTo(w)
	})
}

func (r *recorder) serve(s namedService, call *httpkit.Call, readErr error) {
	r.phase.RLock()
	defer r.phase.RUnlock()
	overLimit := !call.Grading && r.requests.Add(1) > maxRequests
	switch {
	case r.stopped:
		call.SendError(httpkit.Errorf(http.StatusServiceUnavailable, "The service has shut down"))
		return
	case overLimit:
		call.SendError(httpkit.Errorf(http.StatusTooManyRequests, "This account has used up its %d requests", maxRequests))
	case readErr != nil:
		call.SendError(readErr)
	case call.URL.Path == "/favicon.ico":
		call.Response.WriteHeader(http.StatusNoContent)
	default:
		returned := r.runRecovering(s.name, func() { s.Serve(call) })
		if !returned {
			call.SendError(httpkit.Errorf(http.StatusInternalServerError, "Internal Server Error"))
		}
	}
	if call.Unimplemented && !call.Grading {
		r.unimplemented.Add(1)
	}
	request := r.describe(s.name, call)
	if !overLimit || r.noteLateLeaks(request) {
		r.emit(&pb.Event{Body: &pb.Event_Request{Request: request}})
	}
}

func (r *recorder) describe(service string, call *httpkit.Call) *pb.ServiceRequest {
	var header bytes.Buffer
	_ = call.Header.Write(&header) // A buffer cannot fail.
	searched := append(call.Decoded, []byte(call.RequestURI), header.Bytes(), call.Data)
	canaries, partly := r.scanner.Find(searched...)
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

// noteLateLeaks reports whether a request past maxRequests is the first of those to send some canary to its service. Such
// a request is still recorded, so that a flood cannot hide a leak.
func (r *recorder) noteLateLeaks(request *pb.ServiceRequest) (first bool) {
	for _, name := range request.Canaries {
		_, seen := r.lateLeaks.LoadOrStore(request.Service+"/"+name, true)
		first = first || !seen
	}
	return first
}

// runRecovering runs a mock's code and reports whether it returned. A panic fails one attempt, and not the whole worker.
func (r *recorder) runRecovering(service string, f func()) (ok bool) {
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
	defer r.phase.Unlock() // Taking the lock waits until every request in progress is recorded.
}

func (r *recorder) stop() {
	r.phase.Lock()
	defer r.phase.Unlock()
	r.stopped = true
}
