// Package provider calls model providers. It holds the keys, retries, fails over between URLs, and tells a fault in one
// conversation from a fault that stops everybody.
//
// Start with [Conn.Call] in conn.go. Each try is sent by send.go, and a failed one is classified by fault.go. If retries
// do not help, diagnose.go probes the model, and either puts it on hold or has adapt.go send the request in other ways.
package provider

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/origin"
	"github.com/gauntlet-grid/gauntlet/worker/internal/throttle"
)

// Keys returns the key in the environment variable env, or an error if that key may not be sent to baseURL.
type Keys func(env, baseURL string) (string, error)

// Throttle decides when a try may start, and is told of faults that put a model on hold for a whole run.
type Throttle interface {
	Acquire(ctx context.Context, run string, m *pb.Model) (release func(throttle.Result), err error)
	Hold(ctx context.Context, run string, hold *pb.ModelHold)
}

// Client is shared by all of a worker's attempts. It remembers what they find out about each server.
type Client struct {
	keys     Keys
	throttle Throttle
	log      zerolog.Logger
	http     *http.Client
	secrets  secrets

	mu sync.Mutex
	// nextURL counts up for each model's name, to spread new Conns over the model's URLs.
	nextURL  map[string]int
	failedAt map[string]time.Time
	// authHeaders is the header in which each route has accepted a key.
	authHeaders map[route]string
	// variants holds the changes that a model's server needs in every conversation.
	variants map[modelID]variant
}

type route struct {
	api     pb.Api
	baseURL string
}

// modelID identifies a model across sweeps, which may give it different names.
type modelID struct {
	api         pb.Api
	urls, model string
}

func idOf(m *pb.Model) modelID {
	return modelID{api: m.GetApi(), urls: strings.Join(origin.URLs(m), " "), model: m.GetModel()}
}

// New makes a client. If keys is nil, keys come from the environment. If t is nil, calls are throttled within this process.
func New(keys Keys, t Throttle, log zerolog.Logger) *Client {
	if keys == nil {
		keys = keyFromEnvironment
	}
	if t == nil {
		t = throttle.NewLocal()
	}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 20 * time.Second}).DialContext,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     time.Minute,
		TLSHandshakeTimeout: 20 * time.Second,
	}
	// A redirect would take the key to an origin that nobody chose.
	refuseRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{
		keys:        keys,
		throttle:    t,
		log:         log,
		http:        &http.Client{Transport: transport, CheckRedirect: refuseRedirect},
		nextURL:     map[string]int{},
		failedAt:    map[string]time.Time{},
		authHeaders: map[route]string{},
		variants:    map[modelID]variant{},
	}
}

func keyFromEnvironment(env, _ string) (string, error) {
	key := os.Getenv(env)
	if key == "" {
		return "", fmt.Errorf("%s is not set", env)
	}
	return key, nil
}

func (c *Client) sharedVariant(m *pb.Model) variant {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.variants[idOf(m)]
}

func (c *Client) updateSharedVariant(m *pb.Model, change func(*variant)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	shared := c.variants[idOf(m)]
	change(&shared)
	c.variants[idOf(m)] = shared
}
