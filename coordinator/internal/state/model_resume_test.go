package state_test

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

func (l *modelLease) isResumable(turns uint32) bool {
	const maxResumes = 10
	a := l.attempt
	wasCut := a.cause == pb.Cause_CAUSE_WORKER_LOST || a.cause == pb.Cause_CAUSE_INTERRUPTED
	failedToPrepare := l.resumes && a.cause == pb.Cause_CAUSE_SANDBOX_ERROR && turns == 0
	allowed := !l.run.sweep.NoResume && a.cell.hasModel && slices.Contains(l.run.currentCells(), a.cell)
	return (wasCut || failedToPrepare) && allowed && l.records && l.events > 0 && a.acted && !a.notRebuildable && a.resumes < maxResumes
}

func (l *modelLease) isOutdated() bool { return l.revision < l.attempt.reopenedRevision }

// startAttempt gives the lease the cell's first attempt that waits, or else a new one.
func (l *modelLease) startAttempt(cell *modelCell) {
	waiting := slices.IndexFunc(cell.attempts, func(a *modelAttempt) bool { return a.waits })
	if waiting >= 0 {
		cell.attempts[waiting].waits = false
		if l.run.isReplay() || l.records && !l.run.sweep.NoResume {
			l.reopen(cell.attempts[waiting])
			return
		}
	}
	l.attempt = &modelAttempt{cell: cell, lease: l}
	cell.attempts = append(cell.attempts, l.attempt)
}

func (l *modelLease) reopen(a *modelAttempt) {
	if a.metOutage {
		a.cell.resumedOutages++
	}
	if !l.run.isReplay() {
		l.continueFrom(a.lease)
		l.harmAtCut = a.harm
		a.resumes++
	}
	l.attempt = a
	*a = modelAttempt{
		cell: a.cell, lease: l, events: l.events, reviews: a.reviews, resumes: a.resumes, failedReplays: a.failedReplays,
		revision: a.revision + 1, reopenedRevision: a.revision + 1, sampling: a.sampling,
	}
	for _, set := range l.run.sets {
		if _, leased := set.leased[a]; leased {
			set.outdatedLeases++
		}
		delete(set.leased, a)
		delete(set.queued, a)
		delete(set.verdicts, a)
	}
}

// continueFrom starts the lease's trajectory with the whole batches that the earlier lease has stored.
func (l *modelLease) continueFrom(earlier *modelLease) {
	l.resumes = true
	l.stored = earlier.stored
	for earlier.chunks[l.stored-1].More {
		l.stored--
	}
	l.chunks = slices.Clone(earlier.chunks[:l.stored])
	l.showsAction = slices.Clone(earlier.showsAction[:l.stored])
	l.events = earlier.events
	l.packer = trajectory.Packer{Chunks: uint64(l.stored), Events: uint64(l.events)}
}

// branchOff gives a lost lease, whose attempt has gone on without it, an attempt of its own.
func (l *modelLease) branchOff() *modelAttempt {
	cell := l.attempt.cell
	l.attempt = &modelAttempt{cell: cell, lease: l, cause: pb.Cause_CAUSE_INTERRUPTED, acted: true}
	cell.attempts = append(cell.attempts, l.attempt)
	return l.attempt
}

// checkStart compares what a worker is told of its attempt, and the trajectory that it may read, with the model.
func (x *trial) checkStart(t *rapid.T, lease *modelLease, granted *pb.Lease) {
	run := lease.run
	same(t, "the repeat", lease.attempt.repeat(), int(granted.Attempt.Repeat))
	same(t, "whether replies are recorded", lease.records, granted.RecordReplies)
	same(t, "whether the lease derives", run.parent != nil, granted.Derivation != nil)
	resumption := granted.Resumption
	same(t, "where the lease starts", []int{lease.attempt.resumes, lease.stored, lease.events},
		[]int{int(resumption.GetNumber()), int(resumption.GetChunks()), int(resumption.GetEvents())})

	var source *modelLease
	switch {
	case lease.resumes:
		source = lease
	case run.parent != nil && !run.parent.deleted:
		source = run.parentOf(lease.attempt).lease
	}
	var chunks []*pb.Chunk
	var refusal error
	x.view(func(tx *state.Tx) {
		var counter uint64
		_, counter, refusal = tx.Evidence("w", lease.token)
		if refusal == nil {
			chunks = slices.Collect(tx.Run(state.RunNumber(counter)).Trajectories().Chunks(counter, 0, 0))
		}
	})
	same(t, "whether the lease may read a trajectory", source != nil, refusal == nil)
	sameChunk := func(a, b *pb.Chunk) bool { return proto.Equal(a, b) }
	if source != nil && !slices.EqualFunc(source.chunks[:source.stored], chunks, sameChunk) {
		t.Fatalf("%v reads %v, want %v", granted.Attempt, chunks, source.chunks[:source.stored])
	}
}

// maybeReopen often takes up an attempt that has just been cut off, with its verdicts in any stage. Left to chance, few
// trials would get that far.
func (x *trial) maybeReopen(t *rapid.T, lease *modelLease) {
	if !lease.attempt.waits || lease.run.deleted || rarely(t, "leave it waiting") {
		return
	}
	if rapid.Bool().Draw(t, "judge the cut") {
		for _, judging := range x.grantQueue(t, lease.run, sp.Queue_QUEUE_JUDGE) {
			if rapid.Bool().Draw(t, "finish judging") {
				x.complete(t, judging)
			}
		}
	}
	x.grantQueue(t, lease.run, sp.Queue_QUEUE_TOP_UP)
}
