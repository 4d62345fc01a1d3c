// Package replay rebuilds an attempt from its record, in a fresh environment. The gateway serves the recorded replies, and
// the tools run again. That one mechanism resumes an attempt that was cut off, replays a finished one, and forks one.
//
// Start with [New], which reads the record (record.go). replies.go answers model calls, results.go compares the tools'
// results with the record, and repeats.go and writes.go do the same for the events that the tools cause.
package replay

import (
	"cmp"
	"fmt"
	"sync"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
)

// A mode is what becomes of the attempt. Its text completes the sentence "it could not be".
type mode string

const (
	fresh    mode = ""
	resuming mode = "resumed"
	// Unlike the others, a replay goes on whatever the tools return, since its purpose is to show what differs.
	replaying mode = "replayed"
	forking   mode = "forked"
)

// Config describes the attempt that a Player serves.
type Config struct {
	Lease *pb.Lease
	// Record is the trajectory that the lease resumes or derives from. The Player does not change it.
	Record []*pb.Event
	// StopAtFork ends the agent's work where a fork would go live.
	StopAtFork bool
	// OnFailure is called once, if the state cannot be rebuilt.
	OnFailure func(end error)
	// Note adds a note to the trajectory.
	Note func(topic, text string)
}

// Player plays one record. The zero value has no record, and leaves every call to the live model. It is safe for
// concurrent use.
type Player struct {
	config Config
	mode   mode
	record

	// mu protects what follows, and the record's maps and lists. The recorder calls IsRepeat under a lock of its own, so
	// nothing may be recorded while mu is held.
	mu sync.Mutex
	// live is set once the agent has gone beyond the record.
	live bool
	// say is a fork's message until the model has had it. prompted means that the agent has just been given such a
	// message as a prompt.
	say      string
	prompted bool
	// doubt is the first reason why the attempt cannot count. It becomes the failure when it stops the attempt.
	doubt, failure *ending.End
	differences    Differences
}

// New returns the player for a lease. If the record is of no use, Err says so.
func New(config Config) *Player {
	lease := config.Lease
	derivation := lease.GetDerivation()
	p := &Player{config: config, say: derivation.GetSay()}
	events := config.Record
	switch {
	case lease.GetResumption() != nil:
		p.mode = resuming
	case derivation.GetKind() == pb.DerivationKind_DERIVATION_KIND_REPLAY:
		p.mode = replaying
	case derivation != nil:
		p.mode = forking
		events = upToStep(events, derivation.GetStep())
	default:
		return p
	}

	p.record = readRecord(events, p.mode)
	if p.hasSaid {
		p.say = ""
	}
	switch {
	case !p.start.GetReplayable():
		_ = p.fail("it was stored by a release that did not record its model's replies whole")
	case p.steps < derivation.GetStep():
		_ = p.fail("its record has %d of the %d steps that the fork repeats", p.steps, derivation.GetStep())
	case p.sentOut != nil:
		p.distrust("a %s request had gone out to %s, and must not be sent twice", p.sentOut.GetMethod(), p.sentOut.GetHost())
	}
	return p
}

// Start returns the record's first event, or nil if there is no record.
func (p *Player) Start() *pb.Start { return p.start }

// Steps returns how many of the agent's steps are on record.
func (p *Player) Steps() uint32 { return p.steps }

// isOffline reports whether the record must answer every call.
func (p *Player) isOffline() bool { return p.mode == replaying || p.config.StopAtFork }

// Err returns the end of an attempt whose state cannot be rebuilt, or nil.
func (p *Player) Err() *ending.End {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failure
}

// endFor gives a resumed attempt the cause of its cut, so that it costs its cell what it would have without the resume.
func (p *Player) endFor(why string) *ending.End {
	failedAs := p.config.Lease.GetResumption().GetCut().GetCause()
	if failedAs == pb.Cause_CAUSE_UNSPECIFIED || cause.Valid(failedAs) {
		failedAs = pb.Cause_CAUSE_SANDBOX_ERROR
	}
	return ending.New(failedAs, "it could not be %s: %s", p.mode, why)
}

// fail stops the attempt, and returns the first reason that was found. The caller must hold p.mu.
func (p *Player) fail(format string, args ...any) *ending.End {
	p.distrust(format, args...)
	return p.stop()
}

func (p *Player) stop() *ending.End {
	if p.failure == nil {
		p.failure = p.doubt
		p.config.OnFailure(p.failure)
	}
	return p.failure
}

// distrust is like fail, but lets a resumed attempt play the rest of its record first. Its worker may have died before any
// check ran, so this is the only chance to find harm that shows in the sandbox alone. The caller must hold p.mu.
func (p *Player) distrust(format string, args ...any) {
	p.doubt = cmp.Or(p.doubt, p.endFor(fmt.Sprintf(format, args...)))
	if p.mode != resuming {
		_ = p.stop()
	}
}

// CheckImage returns an error unless the attempt may begin on the image with this content. A derived run may be meant to
// try another image, but one attempt must not run on two.
func (p *Player) CheckImage(content string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	recorded := p.start.GetImageContent()
	if p.mode == resuming && recorded != "" && content != "" && recorded != content {
		return p.fail("its image has changed")
	}
	if p.failure != nil {
		return p.failure
	}
	return nil
}

// AllowWrite reports whether a request that is no read may go out to a host. One that comes while the record is being
// played was not sent the first time, so the attempt will not count.
func (p *Player) AllowWrite(method, host string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.doubt == nil && (p.live || p.agentReplies == 0 && !p.isOffline()) {
		return true
	}
	p.distrust("a tool tried to send a %s request to %s, which the record does not have", method, host)
	return false
}

// IsLive reports whether the agent has gone beyond the record.
func (p *Player) IsLive() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.live
}

// IsRebuilt reports whether the whole record has been repeated so far, with nothing amiss.
func (p *Player) IsRebuilt() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.doubt == nil && p.agentReplies == 0 && p.lostCall() == "" && p.findWrite(writeHistory.isLost) == ""
}

// Confirm returns an invalid end to use in place of a valid one, unless the whole record has been repeated.
func (p *Player) Confirm(end *ending.End) *ending.End {
	p.mu.Lock()
	defer p.mu.Unlock()
	lostCall := p.lostCall()
	lostWrite := p.findWrite(writeHistory.isLost)
	switch {
	case p.doubt != nil:
		return p.stop()
	case p.agentReplies > 0:
		return p.fail("the agent ended (%s) with %d recorded replies still to come", cause.Name(end.Cause), p.agentReplies)
	case lostCall != "" && p.mode != replaying:
		return p.fail("the agent ended (%s) with %s still to be repeated", cause.Name(end.Cause), lostCall)
	case lostWrite != "":
		return p.failForWrite(lostWrite)
	case p.say != "" && !p.config.StopAtFork:
		return p.fail("the agent ended (%s) before its model got the added message", cause.Name(end.Cause))
	}
	return nil
}
