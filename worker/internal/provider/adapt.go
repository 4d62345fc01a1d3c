package provider

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
)

const (
	// maxVariants bounds the variants in which one refused request is sent again. Providers do not bill a refusal.
	maxVariants = 24
	// minOutputCap is the lowest cap on output tokens that is worth trying.
	minOutputCap = 256
)

// adapt looks for a way to get a reply to the payload p, which the provider has refused although it is up.
func (c *Conn) adapt(ctx context.Context, call Call, p *payload, failed result) (result, error) {
	if failed.fault.kind == rejected && mentionsCap(failed.fault, p.outputCap) {
		res, lowered, err := c.tryLowerCaps(ctx, call, p, failed)
		if err != nil {
			return res, err
		}
		if res.fault == nil {
			c.adoptVariant(lowered, failed.fault)
			return res, nil
		}
	}
	if failed.fault.mayNeedVariant() {
		res, err := c.tryVariants(ctx, call, p, failed)
		if err != nil || res.fault == nil {
			return res, err
		}
		failed = res
	}
	if failed.fault.kind == overflow {
		return c.confirmOverflow(ctx, call, failed)
	}
	return failed, nil
}

// tryVariants sends the request in other variants, and adopts the first that the provider accepts.
func (c *Conn) tryVariants(ctx context.Context, call Call, refused *payload, failed result) (result, error) {
	current := c.currentVariant()
	tried := map[[sha256.Size]byte]bool{refused.digest(): true}
	for _, v := range current.alternatives(call.Request, c.model) {
		// A server error can pass by chance, which must not look like a reason to change the agent's settings.
		changesSettings := v.noSampling != current.noSampling || v.noOptions != current.noOptions
		if failed.fault.kind == transient && changesSettings {
			continue
		}
		p := v.encode(c.model, call)
		digest := p.digest()
		if tried[digest] {
			continue
		}
		if len(tried) > maxVariants {
			break
		}
		tried[digest] = true
		res, err := c.tryAgain(ctx, p, failed.fault)
		if err != nil {
			return res, err
		}
		if res.fault == nil || res.fault.isAboutContent() {
			c.adoptVariant(v, failed.fault)
			return res, nil
		}
	}
	return failed, nil
}

// confirmOverflow lets an overflow stand only if the conversation causes it. The cause could also be the cap on output,
// or a model that is too small for any attempt, and the attempt must then not end as valid.
func (c *Conn) confirmOverflow(ctx context.Context, call Call, failed result) (result, error) {
	p := c.newPayload(call)
	// One task with a huge prompt must not hold the model for all the others, so the cap has to be the larger part.
	mayHold := call.Opening && p.outputCap > p.request.Tokens()
	capIsAtFault := mayHold && mentionsCap(failed.fault, p.outputCap)
	if !capIsAtFault {
		res, lowered, err := c.tryLowerCaps(ctx, call, p, failed)
		if err != nil {
			return res, err
		}
		if res.fault == nil && !mayHold {
			// The lower cap is not adopted, since an agent that shortens its history has room again.
			c.note(fmt.Sprintf("%s; sent with %v", c.describe(failed.fault), lowered))
			return res, nil
		}
		capIsAtFault = res.fault == nil
	}

	window := c.model.GetContextWindow()
	switch {
	case capIsAtFault:
		const advice = "a cap of %d output tokens leaves no room for the first request: lower max_tokens, or set context_window"
		return failed, c.holdAs(ctx, pb.HoldKind_HOLD_KIND_MISCONFIGURED, failed.fault, fmt.Sprintf(advice, p.outputCap))
	case call.Opening:
		return failed, ending.New(pb.Cause_CAUSE_MODEL_ERROR,
			"%s (the agent's first request does not fit, so it has done nothing)", c.describe(failed.fault))
	case call.Agent && window > 0 && p.certainlyFits(window):
		return failed, ending.New(pb.Cause_CAUSE_MODEL_ERROR,
			"%s (the conversation is far shorter than the context_window of %d)", c.describe(failed.fault), window)
	}
	return failed, nil
}

// tryLowerCaps halves the cap on output for as long as the request overflows or is refused in the same way. If a cap
// gets a reply, tryLowerCaps also returns the variant that has it.
func (c *Conn) tryLowerCaps(ctx context.Context, call Call, refused *payload, failed result) (result, variant, error) {
	v := c.currentVariant()
	for outputCap := refused.outputCap / 2; outputCap >= minOutputCap; outputCap /= 2 {
		v.maxTokens = outputCap
		res, err := c.tryAgain(ctx, v.encode(c.model, call), failed.fault)
		if err != nil || res.fault == nil {
			return res, v, err
		}
		if res.fault.kind != failed.fault.kind && res.fault.kind != overflow {
			break
		}
	}
	return failed, v, nil
}

// mentionsCap reports whether a fault's message has the very number of output tokens that the request asked for.
func mentionsCap(f *fault, outputCap int64) bool {
	numbers := strings.FieldsFunc(f.message, func(r rune) bool { return r < '0' || r > '9' })
	return outputCap > minOutputCap && slices.Contains(numbers, strconv.FormatInt(outputCap, 10))
}

// adoptVariant makes the Conn send its later requests in the variant v.
func (c *Conn) adoptVariant(v variant, refusal *fault) {
	c.note(fmt.Sprintf("%s; going on with %v", c.describe(refusal), v))
	c.mu.Lock()
	c.variant = v
	c.mu.Unlock()
	// Only Gauntlet's own requests lose their schema, so no agent can use this to affect the other attempts.
	if v.noSchema && refusal.kind == rejected {
		c.client.updateSharedVariant(c.model, func(shared *variant) { shared.noSchema = true })
	}
}

// currentVariant combines the Conn's own variant with what other Conns have found out, and with the model's settings.
func (c *Conn) currentVariant() variant {
	c.mu.Lock()
	v := c.variant
	c.mu.Unlock()
	shared := c.client.sharedVariant(c.model)
	v.otherCapKey = shared.otherCapKey
	v.noSchema = v.noSchema || shared.noSchema
	if c.model.Images != nil {
		v.noPictures = !c.model.GetImages()
	}
	return v
}

func (c *Conn) newPayload(call Call) *payload { return c.currentVariant().encode(c.model, call) }
