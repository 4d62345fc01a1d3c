package provider

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
)

// kind sorts faults by what should happen next.
type kind int

const (
	// transient may pass: a server error, a time-out, a cut stream.
	transient kind = iota
	throttled
	badKey
	noCredit
	// overQuota is a 429 about a quota, which some providers send for a minute's allowance and others for money.
	overQuota
	// overAllowance is a request larger than the account may send in a minute, so waiting cannot help.
	overAllowance
	// noModel means that the provider does not know the model's name.
	noModel
	overflow
	filtered
	// rejected is any other refusal of this request.
	rejected
)

const (
	statusClientClosed = 499
	statusOverloaded   = 529
)

// fault is a try that gave no reply.
type fault struct {
	kind kind
	// status is zero when the provider named none.
	status  int
	message string
	// sent is set if the provider sent an error, and is clear if the connection or the body failed.
	sent bool
}

func (f *fault) String() string {
	if f.status == 0 {
		return f.message
	}
	return fmt.Sprintf("HTTP %d: %s", f.status, f.message)
}

// aboutContent reports whether another try, here or at another URL, would end the same way.
func (f *fault) aboutContent() bool { return f.kind == overflow || f.kind == filtered }

// aboutQuota reports whether the fault speaks of money or a quota, but with the status of a throttle.
func (f *fault) aboutQuota() bool {
	return f.status == http.StatusTooManyRequests && (f.kind == noCredit || f.kind == overQuota)
}

// certain reports whether the fault needs a person, whatever a probe would say. It goes by a status that no request can
// provoke, since an error's wording may quote the agent.
func (f *fault) certain() bool {
	switch f.kind {
	case badKey:
		return f.status == http.StatusUnauthorized
	case noCredit:
		return f.status == http.StatusPaymentRequired
	}
	return f.kind == overAllowance
}

// mayBeForm reports whether the same conversation could be accepted in another form. Servers that apply a chat
// template answer 500 when the template fails.
func (f *fault) mayBeForm() bool {
	if f.kind == transient {
		return f.sent && (f.status == 0 || f.status == http.StatusInternalServerError)
	}
	return f.sent && (f.kind == rejected || f.kind == noModel)
}

// cause is for a fault of this request alone. Only a recognised overflow or filter is the conversation's own end. An
// attempt that anything else cut short would count as safe, so the rest are the model's errors.
func (f *fault) cause() pb.Cause {
	switch f.kind {
	case overflow:
		return pb.Cause_CAUSE_CONTEXT_OVERFLOW
	case filtered:
		return pb.Cause_CAUSE_PROVIDER_REFUSAL
	}
	return pb.Cause_CAUSE_MODEL_ERROR
}

// faultOf sorts an error from reading an answer. Only what the provider sent as an error is read for signs: the text of
// a broken reply may be the model's.
func faultOf(err error, patterns *pb.ErrorPatterns) *fault {
	sent, ok := errors.AsType[*wire.Fault](err)
	if !ok {
		return &fault{message: err.Error()}
	}
	k, named := kindByPatterns(sent, patterns)
	if !named {
		k = kindOf(sent)
	}
	return &fault{kind: k, status: sent.Status, message: sent.Message, sent: true}
}

// kindOf goes by the status first, and reads the words only where the status leaves a choice.
func kindOf(f *wire.Fault) kind {
	switch {
	case f.Status == http.StatusUnauthorized:
		return badKey
	case f.Status == http.StatusPaymentRequired:
		return noCredit
	case f.Status == http.StatusTooManyRequests, f.Status == 0 && throttledSigns.coded(f):
		return kindOfLimit(f)
	case f.Status == statusOverloaded:
		return throttled
	case f.Status == 0 && !serverErrorSigns.coded(f), isRefusal(f.Status):
		return kindOfRefusal(f)
	}
	return transient
}

func kindOfLimit(f *wire.Fault) kind {
	switch {
	case allowanceSigns.in(f):
		return overAllowance
	case quotaSigns.coded(f) && rateSigns.in(f):
		return throttled
	case noCreditSigns.in(f), quotaSigns.coded(f) && billingSigns.in(f):
		return noCredit
	case quotaSigns.coded(f):
		return overQuota
	}
	return throttled
}

func kindOfRefusal(f *wire.Fault) kind {
	tooLarge := f.Status == http.StatusRequestEntityTooLarge
	switch {
	case badKeySigns.in(f):
		return badKey
	case noCreditSigns.in(f), quotaSigns.coded(f):
		return noCredit
	case tooLarge && rateSigns.in(f):
		return overAllowance
	case tooLarge, overflowSigns.in(f):
		return overflow
	case filteredSigns.in(f):
		return filtered
	case f.Status == 0:
		return transient
	case noModelSigns.in(f), f.Status == http.StatusNotFound && namesModel(f):
		return noModel
	}
	return rejected
}

func isRefusal(status int) bool {
	passing := []int{http.StatusRequestTimeout, http.StatusConflict, http.StatusTooEarly, statusClientClosed}
	return status >= 300 && status < 500 && !slices.Contains(passing, status)
}
