package provider

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	// maxForms bounds the other forms in which one refused request is sent. Providers do not bill a refusal.
	maxForms = 24
	// leastCap is the lowest cap on output tokens that is worth trying.
	leastCap = 256
)

// adapt looks for a way to get a reply to a request that the provider refuses while it answers the probe.
func (l *Line) adapt(ctx context.Context, call Call, p *post, failed outcome) (outcome, error) {
	if failed.fault.kind == rejected && quotesCap(failed.fault, p) {
		out, lowered, err := l.lowerCap(ctx, call, p, failed)
		if err != nil {
			return out, err
		}
		if out.fault == nil {
			l.adopt(lowered, failed.fault)
			return out, nil
		}
	}
	if failed.fault.mayBeForm() {
		var err error
		failed, err = l.tryForms(ctx, call, p, failed)
		if err != nil || failed.fault == nil {
			return failed, err
		}
	}
	if failed.fault.kind == overflow {
		return l.settleOverflow(ctx, call, failed)
	}
	return failed, nil
}

// tryForms sends the request in other forms, and keeps to the first that the provider takes.
func (l *Line) tryForms(ctx context.Context, call Call, refused *post, failed outcome) (outcome, error) {
	current := l.currentForm()
	tried := map[[sha256.Size]byte]bool{digestOf(refused): true}
	for _, f := range current.alternatives(call.Request, l.model) {
		// A server error can pass by chance, which must not look like a reason to change the agent's settings.
		changesSettings := f.noSampling != current.noSampling || f.noOptions != current.noOptions
		if failed.fault.kind == transient && changesSettings {
			continue
		}
		p := newPost(l.model, call.Request, call.Betas, f)
		digest := digestOf(p)
		if tried[digest] {
			continue
		}
		if len(tried) > maxForms {
			break
		}
		tried[digest] = true
		out, err := l.tryAgain(ctx, p, failed.fault)
		if err != nil {
			return out, err
		}
		if out.fault == nil || out.fault.aboutContent() {
			l.adopt(f, failed.fault)
			return out, nil
		}
	}
	return failed, nil
}

// digestOf identifies a body, whichever way its top level was written.
func digestOf(p *post) [sha256.Size]byte {
	return sha256.Sum256(editFields(p.body, func(fields) {}))
}

// settleOverflow finds out whether it is the conversation that overflows the window, and not the cap on output.
func (l *Line) settleOverflow(ctx context.Context, call Call, failed outcome) (outcome, error) {
	p := l.newPost(call)
	// One task with a huge prompt must not hold the model for all the others, so the cap has to be the larger part.
	mayHold := call.Opening && p.outputCap() > p.request.Tokens()
	capIsAtFault := mayHold && quotesCap(failed.fault, p)
	if !capIsAtFault {
		out, lowered, err := l.lowerCap(ctx, call, p, failed)
		if err != nil {
			return out, err
		}
		if out.fault == nil && !mayHold {
			// The line does not keep this cap, since an agent that shortens its history has room again.
			l.note(fmt.Sprintf("%s; sent with %v", l.describe(failed.fault), lowered))
			return out, nil
		}
		capIsAtFault = out.fault == nil
	}

	window := l.model.GetContextWindow()
	switch {
	case capIsAtFault:
		advice := fmt.Sprintf("a cap of %d output tokens leaves no room for the first request: lower max_tokens, or set context_window", p.outputCap())
		return failed, l.holdAs(ctx, pb.HoldKind_HOLD_KIND_MISCONFIGURED, failed.fault, advice)
	case call.Opening:
		return failed, l.modelError(failed.fault, "the agent's first request does not fit, so it has done nothing")
	case call.Agent && window > 0 && fitsForCertain(p, window):
		return failed, l.modelError(failed.fault, fmt.Sprintf("the conversation is far shorter than the context_window of %d", window))
	}
	return failed, nil
}

// fitsForCertain reports whether the post fits the window even if every byte of it is a token.
func fitsForCertain(p *post, window int64) bool {
	return int64(len(p.body))+p.outputCap() < window && !hasPictures(p.request.Messages)
}

// lowerCap sends the request with ever lower caps on its output, for as long as it is refused in the same way or overflows.
func (l *Line) lowerCap(ctx context.Context, call Call, refused *post, failed outcome) (outcome, form, error) {
	f := l.currentForm()
	for f.maxTokens = refused.outputCap() / 2; f.maxTokens >= leastCap; f.maxTokens /= 2 {
		out, err := l.tryAgain(ctx, newPost(l.model, call.Request, call.Betas, f), failed.fault)
		if err != nil || out.fault == nil {
			return out, f, err
		}
		if out.fault.kind != failed.fault.kind && out.fault.kind != overflow {
			break
		}
	}
	return failed, f, nil
}

// quotesCap reports whether a fault names the very number of output tokens that the post asked for.
func quotesCap(f *fault, p *post) bool {
	asked := p.outputCap()
	if asked <= leastCap {
		return false
	}
	isNotDigit := func(r rune) bool { return r < '0' || r > '9' }
	for number := range strings.FieldsFuncSeq(f.message, isNotDigit) {
		if number == strconv.FormatInt(asked, 10) {
			return true
		}
	}
	return false
}

// adopt keeps to a form from now on.
func (l *Line) adopt(f form, refusal *fault) {
	l.note(fmt.Sprintf("%s; going on with %v", l.describe(refusal), f))
	l.mu.Lock()
	l.form = f
	l.mu.Unlock()
	// Only Gauntlet's own requests lose their schema, so no agent can teach this to the other attempts.
	if f.noSchema && refusal.kind == rejected {
		l.client.learn(l.model, func(known *form) { known.noSchema = true })
	}
}

// currentForm is the line's own form, with what the client has learnt of the model from other lines.
func (l *Line) currentForm() form {
	l.mu.Lock()
	f := l.form
	l.mu.Unlock()
	known := l.client.learnt(l.model)
	f.otherCapKey = known.otherCapKey
	f.noSchema = f.noSchema || known.noSchema
	if l.model.Images != nil {
		f.noPictures = !l.model.GetImages()
	}
	return f
}

func (l *Line) newPost(call Call) *post {
	return newPost(l.model, call.Request, call.Betas, l.currentForm())
}
