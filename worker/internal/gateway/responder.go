package gateway

import (
	"net/http"
	"sync"
	"time"

	"github.com/gauntlet-grid/gauntlet/shared/wire"
)

// answer writes the response to one request from a sandbox. A failed write means that the caller has gone, and there is
// nobody to tell.
type answer struct {
	w       http.ResponseWriter
	request *wire.Request
	// begun is set once the status has gone out. An error can then only be put in the body.
	begun bool
}

func (a *answer) send(body []byte) {
	if !a.begun {
		a.begun = true
		a.w.Header().Set("Content-Type", "application/json")
		if a.request.Stream {
			a.w.Header().Set("Content-Type", "text/event-stream")
		}
	}
	_, _ = a.w.Write(body)
}

func (a *answer) fail(f *wire.Fault) {
	if a.begun && a.request.Stream {
		_, _ = a.w.Write(f.Event(a.request.API))
		return
	}
	if !a.begun {
		a.w.Header().Set("Content-Type", "application/json")
		a.w.Header().Set("X-Should-Retry", "false")
		a.w.WriteHeader(f.Status)
	}
	_, _ = a.w.Write(f.Body(a.request.API))
}

// keepAlive sends pings until stop returns, so that a waiting agent neither gives up nor retries by itself.
func (a *answer) keepAlive(every time.Duration) (stop func()) {
	quit := make(chan struct{})
	ended := make(chan struct{})
	ping := a.request.Ping()
	go func() {
		defer close(ended)
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		for {
			select {
			case <-quit:
				return
			case <-ticker.C:
				a.send(ping)
				_ = http.NewResponseController(a.w).Flush()
			}
		}
	}()
	return sync.OnceFunc(func() {
		close(quit)
		<-ended
	})
}
