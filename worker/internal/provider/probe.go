package provider

import (
	"context"
	"strings"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/origin"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
)

const (
	probeTimeout = time.Minute
	// probeMaxTokens is more than a probe needs, because some reasoning models answer a smaller cap with an error.
	probeMaxTokens = 256
)

// Probe sends a trivial request to each of m's URLs until one answers. It does not retry, or wait for the throttle.
func (c *Client) Probe(ctx context.Context, m *pb.Model) error {
	var res result
	for _, baseURL := range origin.URLs(m) {
		send := func(p *payload) (result, error) { return c.send(ctx, p, baseURL), nil }
		res, _ = c.sendProbe(m, send) // The only errors are those of send, which has none.
		if res.fault == nil {
			return nil
		}
	}
	return &ending.End{Cause: res.fault.cause(), Detail: res.fault.String()}
}

// probe leaves the Conn on a URL that answers a trivial request. If no URL does, the result has one of their faults, and
// a transient one if there is any.
func (c *Conn) probe(ctx context.Context) (result, error) {
	var failed result
	for range c.urls {
		urlIndex := c.urlIndex.Load()
		send := func(p *payload) (result, error) { return c.try(ctx, p, urlIndex) }
		res, err := c.client.sendProbe(c.model, send)
		if err != nil || res.fault == nil || res.fault.kind == throttled {
			c.urlIndex.Store(urlIndex)
			return res, err
		}
		if failed.fault == nil || failed.fault.kind != transient {
			failed = res
		}
	}
	return failed, nil
}

// ProbeGetsText reports whether the model has anything to say to a trivial request.
func (c *Conn) ProbeGetsText(ctx context.Context) bool {
	res, err := c.probe(ctx)
	if err != nil || res.fault != nil {
		return false
	}
	text := res.reply.Message.Text
	for _, block := range res.reply.Message.Reasoning {
		text += block.Text
	}
	// A model that hides its reasoning can spend all of the probe's tokens on it.
	return strings.TrimSpace(text) != "" || res.reply.Finish == llm.CutOff
}

// sendProbe sends the trivial request. If a server in the chat dialect rejects that, sendProbe tries the other name for
// the token cap. If the other name works, every later request to the model uses it.
func (c *Client) sendProbe(m *pb.Model, send func(*payload) (result, error)) (result, error) {
	v := variant{otherCapKey: c.sharedVariant(m).otherCapKey}
	first, err := send(newProbe(m, v))
	isChat := m.GetApi() != pb.Api_API_ANTHROPIC && m.GetApi() != pb.Api_API_OPENAI_RESPONSES
	if err != nil || first.fault == nil || first.fault.kind != rejected || !isChat {
		return first, err
	}
	v.otherCapKey = !v.otherCapKey
	second, err := send(newProbe(m, v))
	if err != nil || second.fault != nil && second.fault.kind == rejected {
		return first, err
	}
	if second.fault == nil {
		c.updateSharedVariant(m, func(shared *variant) { shared.otherCapKey = v.otherCapKey })
	}
	return second, nil
}

func newProbe(m *pb.Model, v variant) *payload {
	request := llm.Request{Messages: []llm.Message{{Role: llm.User, Text: llm.Probe}}, MaxTokens: probeMaxTokens}
	p := v.encode(m, Call{Request: &wire.Request{Request: request}})
	p.timeout = min(p.timeout, probeTimeout)
	return p
}
