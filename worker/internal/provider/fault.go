package provider

import (
	"errors"
	"net/http"
	"slices"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
)

// faultKind sorts faults by what should happen next.
type faultKind int

const (
	// transient is a fault that may pass, such as a server error, a time-out or a cut stream.
	transient faultKind = iota
	throttled
	badKey
	noCredit
	// overQuota is a 429 about a quota, which some providers send for a minute's allowance and others for money.
	overQuota
	// overAllowance is a request larger than the account may send in a minute, so waiting cannot help.
	overAllowance
	noModel
	// overflow means that the request does not fit the model's context window.
	overflow
	filtered
	// rejected is any other refusal of this request.
	rejected
)

// These HTTP statuses are not standard. The first comes from proxies, and the second from Anthropic.
const (
	statusClientClosed = 499
	statusOverloaded   = 529
)

// fault is the reason why a try gave no reply.
type fault struct {
	kind faultKind
	// status is zero when the provider named none.
	status  int
	message string
	// fromProvider is set if the provider sent an error, and is clear if the connection failed or the body was broken.
	fromProvider bool
}

func (f *fault) String() string { return (&wire.Fault{Status: f.status, Message: f.message}).Error() }

// isAboutContent reports whether the conversation itself was refused, so that no retry and no other URL can help.
func (f *fault) isAboutContent() bool { return f.kind == overflow || f.kind == filtered }

// isAboutQuota reports whether the fault speaks of money or a quota, but with the status of a throttle.
func (f *fault) isAboutQuota() bool {
	return f.status == http.StatusTooManyRequests && (f.kind == noCredit || f.kind == overQuota)
}

// needsPerson reports whether only a person can put the fault right, whatever a probe would say. For a key or for credit
// it goes by a status that no request can provoke, since an error's wording may quote the agent.
func (f *fault) needsPerson() bool {
	switch f.kind {
	case badKey:
		return f.status == http.StatusUnauthorized
	case noCredit:
		return f.status == http.StatusPaymentRequired
	}
	return f.kind == overAllowance
}

// mayNeedVariant reports whether the same conversation could be accepted in another variant. Servers that apply a
// chat template answer 500 when the template fails.
func (f *fault) mayNeedVariant() bool {
	if f.kind == transient {
		return f.fromProvider && (f.status == 0 || f.status == http.StatusInternalServerError)
	}
	return f.fromProvider && (f.kind == rejected || f.kind == noModel)
}

// cause says how an attempt ends on a fault of this request alone. Only a recognised overflow or filter is the
// conversation's own end. An attempt that anything else cut short would look safe, so the rest are model errors.
func (f *fault) cause() pb.Cause {
	switch f.kind {
	case overflow:
		return pb.Cause_CAUSE_CONTEXT_OVERFLOW
	case filtered:
		return pb.Cause_CAUSE_PROVIDER_REFUSAL
	}
	return pb.Cause_CAUSE_MODEL_ERROR
}

// faultHints is what is known about an error beside its own status and words.
type faultHints struct {
	patterns     *pb.ErrorPatterns
	retryAfter   time.Duration
	quotaRefills bool
}

// classify turns an error from package wire into a fault. Only what the provider sent as an error is matched against
// patterns, because the text of a broken reply may be the model's.
func classify(err error, hints faultHints) *fault {
	sent, ok := errors.AsType[*wire.Fault](err)
	if !ok {
		return &fault{kind: transient, message: err.Error()}
	}
	kind, matched := kindByModelPatterns(sent, hints.patterns)
	if !matched {
		kind = kindOf(sent)
	}
	f := &fault{kind: kind, status: sent.Status, message: sent.Message, fromProvider: true}
	// A provider that says when to come back is not out of credit for good, whatever it calls the fault.
	saysWhenToRetry := hints.retryAfter > 0 && (kind == noCredit || kind == overQuota)
	if saysWhenToRetry || hints.quotaRefills && f.isAboutQuota() {
		f.kind = throttled
	}
	return f
}

// kindOf goes by the status first, and reads the words only where the status leaves a choice.
func kindOf(f *wire.Fault) faultKind {
	switch {
	case f.Status == http.StatusUnauthorized:
		return badKey
	case f.Status == http.StatusPaymentRequired:
		return noCredit
	case f.Status == http.StatusTooManyRequests, f.Status == 0 && throttledPattern.matchesCode(f):
		return kindOfLimit(f)
	case f.Status == statusOverloaded:
		return throttled
	case f.Status == 0 && !serverErrorPattern.matchesCode(f), isRefusal(f.Status):
		return kindOfRefusal(f)
	}
	return transient
}

// kindOfLimit tells apart the limits on speed, size and money that providers all report as a 429.
func kindOfLimit(f *wire.Fault) faultKind {
	switch {
	case allowancePattern.matches(f):
		return overAllowance
	case quotaPattern.matchesCode(f) && ratePattern.matches(f):
		return throttled
	case noCreditPattern.matches(f), quotaPattern.matchesCode(f) && billingPattern.matches(f):
		return noCredit
	case quotaPattern.matchesCode(f):
		return overQuota
	}
	return throttled
}

// kindOfRefusal reads the words of a refusal, or of an error that came inside a 200 with no status of its own.
func kindOfRefusal(f *wire.Fault) faultKind {
	tooLarge := f.Status == http.StatusRequestEntityTooLarge
	switch {
	case badKeyPattern.matches(f):
		return badKey
	case noCreditPattern.matches(f), quotaPattern.matchesCode(f):
		return noCredit
	case tooLarge && ratePattern.matches(f):
		return overAllowance
	case tooLarge, overflowPattern.matches(f):
		return overflow
	case filteredPattern.matches(f):
		return filtered
	case f.Status == 0:
		return transient
	case noModelPattern.matches(f), f.Status == http.StatusNotFound && saysModelIsMissing(f):
		return noModel
	}
	return rejected
}

// isRefusal reports whether a status blames the request, and is not one of those that a plain retry can get past.
func isRefusal(status int) bool {
	retryable := []int{http.StatusRequestTimeout, http.StatusConflict, http.StatusTooEarly, statusClientClosed}
	return status >= 300 && status < 500 && !slices.Contains(retryable, status)
}
