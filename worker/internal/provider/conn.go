package provider

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/origin"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/throttle"
)

const (
	defaultRetries = 6
	firstBackOff   = 250 * time.Millisecond
	lastBackOff    = 30 * time.Second
	// A throttled call spends no retries. It is tried for this long instead.
	throttledPatience = 15 * time.Minute
	throttledBackOff  = 5 * time.Second
	// New lines keep away from a URL for this long after it fails.
	avoidFor     = 30 * time.Second
	probeTimeout = time.Minute
)

// Line is one attempt's way to one model. It keeps to one URL while that works, so that the server's cache stays warm.
type Line struct {
	client *Client
	run    string
	model  *pb.Model
	urls   []string
	at     atomic.Int64
	note   func(string)

	mu sync.Mutex
	// form is the form of request that the provider last took after refusing another.
	form form
	// last is the size of the agent's latest request.
	last measure
}

// Line opens a line. Faults that a call gets over are told to note.
func (c *Client) Line(run string, m *pb.Model, note func(string)) *Line {
	l := &Line{client: c, run: run, model: m, urls: origin.URLs(m), note: note}
	c.mu.Lock()
	defer c.mu.Unlock()
	for range l.urls {
		c.lines[m.GetName()]++
		at := (c.lines[m.GetName()] - 1) % len(l.urls)
		l.at.Store(int64(at))
		if time.Since(c.failed[l.urls[at]]) > avoidFor {
			break
		}
	}
	return l
}

// Model is the model that the line leads to.
func (l *Line) Model() *pb.Model { return l.model }

// Call is one request for a reply.
type Call struct {
	Request *wire.Request
	// Betas are Anthropic's feature flags.
	Betas []string
	// Agent marks a call of the agent, whose attempt ends as valid on an overflow.
	Agent bool
	// Opening marks a call of an agent whose conversation has not grown yet. If it overflows, the set-up is at fault.
	Opening bool
}

// Call gets a reply, or an *ending.End, or ctx's error. It also says how long the try that settled the matter took, which is
// zero in an outage.
func (l *Line) Call(ctx context.Context, call Call) (*Reply, time.Duration, error) {
	out, err := l.persist(ctx, l.newPost(call))
	if err == nil && out.fault != nil {
		out, err = l.diagnose(ctx, call, out)
	}
	if err != nil {
		return nil, 0, err
	}
	if out.fault == nil {
		if call.Agent && l.stoppedGrowing(call.Request, out.reply.counted) {
			out.reply.Truncated = true
		}
		return out.reply, out.took, nil
	}
	invalid := out.fault.status == http.StatusBadRequest || out.fault.status == http.StatusUnprocessableEntity
	failure := &ending.End{Cause: out.fault.cause(), Detail: l.describe(out.fault), Refused: invalid && out.fault.kind == rejected}
	if failure.Outage() {
		return nil, 0, failure
	}
	return nil, out.took, failure
}

func (l *Line) describe(f *fault) string {
	return fmt.Sprintf("model %s: %v", l.model.GetName(), f)
}

// persist tries until there is a reply, a fault that will not pass, or no retry left. Each further URL adds one try,
// with no wait before it.
func (l *Line) persist(ctx context.Context, p *post) (outcome, error) {
	retries := defaultRetries
	if l.model.Retries != nil {
		retries = int(l.model.GetRetries())
	}
	failures := 1 - len(l.urls)
	var throttles int
	var firstThrottled time.Time
	for {
		out, err := l.try(ctx, p)
		if err != nil || out.fault == nil {
			return out, err
		}
		var wait time.Duration
		switch {
		case out.fault.kind == throttled:
			throttles++
			if throttles == 1 {
				firstThrottled = time.Now()
			} else if time.Since(firstThrottled) > throttledPatience {
				return out, nil
			}
			wait = backOff(throttles, throttledBackOff)
		// With the default retries, the waits for a quota outlast the minute in which an allowance refills.
		case out.fault.kind == transient && failures < retries, out.fault.kind == overQuota && failures < retries*3/2:
			failures++
			wait = backOff(failures, lastBackOff)
		default:
			return out, nil
		}
		if out.fault.kind != throttled || throttles == 1 {
			l.note(l.describe(out.fault) + "; trying again")
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return out, ctx.Err()
		}
	}
}

// backOff is the wait after the nth failure.
func backOff(n int, longest time.Duration) time.Duration {
	if n < 1 {
		return 0
	}
	wait := min(firstBackOff<<min(n-1, 16), longest)
	return wait*3/4 + rand.N(wait/2)
}

// try sends once, when the throttle allows. The throttle also sits out Retry-After, for the whole fleet.
func (l *Line) try(ctx context.Context, p *post) (outcome, error) {
	return l.tryAt(ctx, p, anyURL)
}

// anyURL stands for whichever URL the line is on when the throttle lets a try start.
const anyURL = -1

func (l *Line) tryAt(ctx context.Context, p *post, at int64) (outcome, error) {
	c := l.client
	release, err := c.throttle.Acquire(ctx, l.run, l.model)
	if err != nil {
		if ctx.Err() != nil {
			return outcome{}, ctx.Err()
		}
		return outcome{}, &ending.End{Cause: pb.Cause_CAUSE_INTERRUPTED, Detail: err.Error()}
	}
	if at == anyURL {
		at = l.at.Load()
	}
	out := c.send(ctx, p, l.urls[at])
	if out.fault == nil {
		release(throttle.Result{OK: true, USD: out.reply.USD})
		return out, nil
	}
	release(throttle.Result{Throttled: out.fault.kind == throttled || out.fault.kind == overQuota, RetryAfter: out.retryAfter})
	if ctx.Err() != nil {
		return out, ctx.Err()
	}
	c.log.Debug().Str("model", l.model.GetName()).Str("fault", out.fault.String()).Msg("model call failed")
	if !out.fault.aboutContent() {
		l.at.CompareAndSwap(at, (at+1)%int64(len(l.urls)))
		c.mu.Lock()
		c.failed[l.urls[at]] = time.Now()
		c.mu.Unlock()
	}
	return out, nil
}
