// Package gateway stands between an attempt and its models. Every call passes through a Session, which pins the model,
// meters, enforces limits, applies defences and records the agent's conversation.
package gateway

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/provider"
)

// Throttle decides when a call may start.
type Throttle = provider.Throttle

// Options may all be zero.
type Options struct {
	// Keys finds the key in the variable env, if it may go to baseURL. The default reads the environment.
	Keys func(env, baseURL string) (string, error)
	// Throttle defaults to one that works within this process.
	Throttle Throttle
	// KeepAlive is how often a waiting agent is sent a sign of life. The default is 10 s.
	KeepAlive time.Duration
	Log       zerolog.Logger
}

// Gateway is shared by all of a worker's attempts.
type Gateway struct {
	client    *provider.Client
	keepAlive time.Duration
	// buffers hold requests while they are read.
	buffers sync.Pool
}

// New makes a gateway.
func New(o Options) *Gateway {
	if o.KeepAlive == 0 {
		o.KeepAlive = 10 * time.Second
	}
	return &Gateway{
		client: provider.New(o.Keys, o.Throttle, o.Log), keepAlive: o.KeepAlive,
		buffers: sync.Pool{New: func() any { return new(bytes.Buffer) }},
	}
}

// Probe makes one trivial call, with no retries and no throttle. It returns nil if the provider is up.
func (g *Gateway) Probe(ctx context.Context, m *pb.Model) error { return g.client.Probe(ctx, m) }

type simulatedKey struct{}

// Simulated marks the user messages that a call made with the returned context first carries as the simulated user's.
func Simulated(ctx context.Context) context.Context {
	return context.WithValue(ctx, simulatedKey{}, true)
}

func isSimulated(ctx context.Context) bool { return ctx.Value(simulatedKey{}) != nil }
