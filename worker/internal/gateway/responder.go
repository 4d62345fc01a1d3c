package gateway

import (
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/gauntlet-grid/gauntlet/shared/wire"
)

// responder writes the response to one request from a sandbox. It ignores failed writes, which mean that the caller has
// gone and there is nobody to tell.
type responder struct {
	w       http.ResponseWriter
	request *wire.Request
	// headerSent is set once the status has gone out. An error can then only be put in the body.
	headerSent bool
}

func (r *responder) send(body []byte) {
	if !r.headerSent {
		r.headerSent = true
		r.w.Header().Set("Content-Type", "application/json")
		if r.request.Stream {
			r.w.Header().Set("Content-Type", "text/event-stream")
		}
	}
	_, _ = r.w.Write(body)
}

func (r *responder) sendJSON(v any) {
	body, _ := json.Marshal(v) // Maps of strings and numbers always encode.
	r.send(body)
}

func (r *responder) sendFault(f *wire.Fault) {
	body := f.Body(r.request.API)
	if !r.headerSent {
		r.w.Header().Set("Content-Type", "application/json")
		r.w.Header().Set("X-Should-Retry", "false")
		r.w.WriteHeader(f.Status)
	} else if r.request.Stream {
		body = f.Event(r.request.API)
	}
	_, _ = r.w.Write(body)
}

// keepAlive sends pings until stop returns, so that a waiting agent neither gives up nor retries by itself. Nothing
// else may be sent until then. The function stop may be called more than once.
func (r *responder) keepAlive(interval time.Duration) (stop func()) {
	quit := make(chan struct{})
	ended := make(chan struct{})
	ping := r.request.Ping()
	go func() {
		defer close(ended)
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-quit:
				return
			case <-ticker.C:
				r.send(ping)
				_ = http.NewResponseController(r.w).Flush()
			}
		}
	}()
	return sync.OnceFunc(func() {
		close(quit)
		<-ended
	})
}
