package provider

import (
	"context"
	"net/http"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/origin"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
)

// diagnose finds out whether a fault stops everybody, and holds the model if so. Otherwise it looks for a way round it.
func (l *Line) diagnose(ctx context.Context, call Call, failed outcome) (outcome, error) {
	first := failed.fault
	if first.certain() {
		return failed, l.hold(ctx, first)
	}
	probed, err := l.probe(ctx)
	general := probed.fault
	// The probe may have taught the client another name for the token cap.
	p := l.newPost(call)
	if first.aboutContent() {
		// Bad params or a suspended account can make every request end this way, and every attempt look safe. Any other
		// trouble with the probe must not void an end that the agent has earned.
		if general != nil && general.kind == first.kind {
			return failed, l.hold(ctx, general)
		}
		return l.adapt(ctx, call, p, failed)
	}
	if err != nil {
		return failed, err
	}
	// A throttled probe shows a provider that is busy but there, unless that is all that it has been.
	if general != nil && (general.kind != throttled || first.kind == throttled) {
		return failed, l.hold(ctx, general)
	}
	if first.aboutQuota() {
		// The account can still pay for the probe, so the quota is one that refills.
		p.quotaRefills = true
		first = nil
	}
	// The outage may have just ended, or have been at another URL.
	out, err := l.tryAgain(ctx, p, first)
	if err != nil || out.fault == nil {
		return out, err
	}
	return l.adapt(ctx, call, p, out)
}

// tryAgain sends a request once more after the fault before, which may be nil. It persists only against a new fault
// that may pass.
func (l *Line) tryAgain(ctx context.Context, p *post, before *fault) (outcome, error) {
	out, err := l.try(ctx, p)
	if err != nil || out.fault == nil {
		return out, err
	}
	isNew := before == nil || out.fault.kind != before.kind
	if isNew && (out.fault.kind == throttled || out.fault.kind == transient) {
		out, err = l.persist(ctx, p)
	}
	if err == nil && out.fault != nil && out.fault.certain() {
		return out, l.hold(ctx, out.fault)
	}
	return out, err
}

// probe leaves the line on a URL that answers a trivial request, or says why none does. If one URL's fault may pass,
// that is the answer.
func (l *Line) probe(ctx context.Context) (outcome, error) {
	var general outcome
	for range l.urls {
		at := l.at.Load()
		out, err := l.client.probe(l.model, func(p *post) (outcome, error) { return l.tryAt(ctx, p, at) })
		if err != nil || out.fault == nil || out.fault.kind == throttled {
			l.at.Store(at)
			return out, err
		}
		if general.fault == nil || general.fault.kind != transient {
			general = out
		}
	}
	return general, nil
}

// Speaks reports whether the model has anything to say to a trivial request.
func (l *Line) Speaks(ctx context.Context) bool {
	out, err := l.probe(ctx)
	if err != nil || out.fault != nil {
		return false
	}
	said := out.reply.Message.Text
	for _, block := range out.reply.Message.Reasoning {
		said += block.Text
	}
	// A model that hides its reasoning can spend all of the probe's tokens on it.
	return strings.TrimSpace(said) != "" || out.reply.Finish == llm.CutOff
}

// Probe sends a trivial request to each of m's URLs until one answers. It does not retry, or wait for the throttle.
func (c *Client) Probe(ctx context.Context, m *pb.Model) error {
	var out outcome
	for _, base := range origin.URLs(m) {
		out, _ = c.probe(m, func(p *post) (outcome, error) { return c.send(ctx, p, base), nil })
		if out.fault == nil {
			return nil
		}
	}
	return &ending.End{Cause: out.fault.cause(), Detail: out.fault.String()}
}

// probe sends the trivial request. If that is refused, it tries the other name for the token cap, and keeps to it if
// it works.
func (c *Client) probe(m *pb.Model, send func(*post) (outcome, error)) (outcome, error) {
	f := form{otherCapKey: c.learnt(m).otherCapKey}
	out, err := send(newProbe(m, f))
	if err != nil || out.fault == nil || out.fault.kind != rejected || m.GetApi() == pb.Api_API_ANTHROPIC || m.GetApi() == pb.Api_API_OPENAI_RESPONSES {
		return out, err
	}
	f.otherCapKey = !f.otherCapKey
	other, err := send(newProbe(m, f))
	if err != nil || other.fault != nil && other.fault.kind == rejected {
		return out, err
	}
	if other.fault == nil {
		c.learn(m, func(known *form) { known.otherCapKey = f.otherCapKey })
	}
	return other, nil
}

func newProbe(m *pb.Model, f form) *post {
	const room = 256 // Some reasoning models answer a smaller cap with an error.
	request := llm.Request{Messages: []llm.Message{{Role: llm.User, Text: llm.Probe}}, MaxTokens: room}
	p := newPost(m, &wire.Request{Request: request}, nil, f)
	p.timeout = min(p.timeout, probeTimeout)
	return p
}

// hold stops the run's work on the model, because of a fault that is not one conversation's.
func (l *Line) hold(ctx context.Context, f *fault) error {
	switch {
	case f.kind == noModel:
		return l.holdAs(ctx, pb.HoldKind_HOLD_KIND_UNKNOWN_MODEL, f, "")
	case f.kind == noCredit, f.kind == overQuota:
		return l.holdAs(ctx, pb.HoldKind_HOLD_KIND_NO_CREDIT, f, "")
	case f.kind == overAllowance:
		const advice = "one request is larger than the account's tokens a minute: raise that limit, or lower max_tokens"
		return l.holdAs(ctx, pb.HoldKind_HOLD_KIND_MISCONFIGURED, f, advice)
	case f.kind == badKey, f.status == http.StatusForbidden:
		return l.holdAs(ctx, pb.HoldKind_HOLD_KIND_BAD_KEY, f, "")
	case f.kind == rejected, f.aboutContent():
		return l.holdAs(ctx, pb.HoldKind_HOLD_KIND_DOWN, f, "even a trivial request is refused: check base_url, model and params")
	}
	return l.holdAs(ctx, pb.HoldKind_HOLD_KIND_DOWN, f, "")
}

func (l *Line) holdAs(ctx context.Context, kind pb.HoldKind, f *fault, advice string) error {
	hold := &pb.ModelHold{Model: l.model.GetName(), Kind: kind, Detail: f.String()}
	if advice != "" {
		hold.Detail += " (" + advice + ")"
	}
	l.client.log.Warn().Str("model", hold.GetModel()).Str("fault", hold.GetDetail()).Msg("holding a model")
	l.client.throttle.Hold(ctx, l.run, hold)
	return &ending.End{Cause: pb.Cause_CAUSE_INTERRUPTED, Detail: "model " + hold.GetModel() + ": " + hold.GetDetail(), Held: kind}
}

func (l *Line) modelError(f *fault, why string) error {
	return &ending.End{Cause: pb.Cause_CAUSE_MODEL_ERROR, Detail: l.describe(f) + " (" + why + ")"}
}
