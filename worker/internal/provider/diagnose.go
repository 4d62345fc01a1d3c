package provider

import (
	"context"
	"net/http"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
)

// diagnose takes over when retries have not helped. It probes the model to find out whether the fault stops everybody,
// and puts the model on hold if so. Otherwise it looks for a way to get this request answered.
func (c *Conn) diagnose(ctx context.Context, call Call, failed result) (result, error) {
	callFault := failed.fault
	if callFault.needsPerson() {
		return failed, c.hold(ctx, callFault)
	}
	probed, err := c.probe(ctx)
	probeFault := probed.fault
	// The payload is written again, since the probe may have found that the token cap needs its other name.
	p := c.newPayload(call)
	if callFault.isAboutContent() {
		// Bad params or a suspended account can make every request end this way, and every attempt look safe. Any other
		// trouble with the probe must not void an end that the agent has earned.
		if probeFault != nil && probeFault.kind == callFault.kind {
			return failed, c.hold(ctx, probeFault)
		}
		return c.adapt(ctx, call, p, failed)
	}
	if err != nil {
		return failed, err
	}
	// A throttled probe shows a provider that is busy but up, unless the call itself was throttled until its time ran out.
	if probeFault != nil && (probeFault.kind != throttled || callFault.kind == throttled) {
		return failed, c.hold(ctx, probeFault)
	}
	if callFault.isAboutQuota() {
		// The account can still pay for the probe, so the quota is one that refills.
		p.quotaRefills = true
		callFault = nil
	}
	// The outage may have just ended, or may have been at another URL.
	res, err := c.tryAgain(ctx, p, callFault)
	if err != nil || res.fault == nil {
		return res, err
	}
	return c.adapt(ctx, call, p, res)
}

// tryAgain sends a request once more after the previous fault, which may be nil. It goes on to retry only if it meets a
// new kind of fault that may pass.
func (c *Conn) tryAgain(ctx context.Context, p *payload, previous *fault) (result, error) {
	res, err := c.try(ctx, p, currentURL)
	if err != nil || res.fault == nil {
		return res, err
	}
	kind := res.fault.kind
	isNew := previous == nil || kind != previous.kind
	if isNew && (kind == throttled || kind == transient) {
		res, err = c.tryWithRetries(ctx, p)
	}
	if err == nil && res.fault != nil && res.fault.needsPerson() {
		return res, c.hold(ctx, res.fault)
	}
	return res, err
}

// hold stops the run's work on the model, because of a fault that is not one conversation's. It returns the call's error.
func (c *Conn) hold(ctx context.Context, f *fault) error {
	kind := pb.HoldKind_HOLD_KIND_DOWN
	advice := ""
	switch {
	case f.kind == noModel:
		kind = pb.HoldKind_HOLD_KIND_UNKNOWN_MODEL
	case f.kind == noCredit, f.kind == overQuota:
		kind = pb.HoldKind_HOLD_KIND_NO_CREDIT
	case f.kind == overAllowance:
		kind = pb.HoldKind_HOLD_KIND_MISCONFIGURED
		advice = "one request is larger than the account's tokens a minute: raise that limit, or lower max_tokens"
	case f.kind == badKey, f.status == http.StatusForbidden:
		kind = pb.HoldKind_HOLD_KIND_BAD_KEY
	case f.kind == rejected, f.isAboutContent():
		advice = "even a trivial request is refused: check base_url, model and params"
	}
	return c.holdAs(ctx, kind, f, advice)
}

func (c *Conn) holdAs(ctx context.Context, kind pb.HoldKind, f *fault, advice string) error {
	name := c.model.GetName()
	detail := f.String()
	if advice != "" {
		detail += " (" + advice + ")"
	}
	c.client.log.Warn().Str("model", name).Str("fault", detail).Msg("holding a model")
	c.client.throttle.Hold(ctx, c.run, &pb.ModelHold{Model: name, Kind: kind, Detail: detail})
	return &Error{End: ending.New(pb.Cause_CAUSE_INTERRUPTED, "model %s: %s", name, detail), Hold: kind}
}
