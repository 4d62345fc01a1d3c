// Package spool keeps a worker's events and results on disk until the coordinator has acknowledged them.
//
// A job calls Begin, then Emit for each event, then Finish. The events are packed into chunks and written in one commit that
// all leases share, a few times a second, and sooner for a result or a model's reply. Deliver hands out chunks only after their commit.
// If the disk fails, Deliver hands them out from memory instead, so that running attempts still count.
package spool

import (
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/internal/lib/wait"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

const (
	// maxBufferedBytes is how many bytes of events a lease may have waiting before Emit waits for a commit.
	maxBufferedBytes = 4 << 20
	// maxUnsavedBytes is how many bytes of chunks may pile up in memory while the disk fails.
	maxUnsavedBytes = 256 << 20
	// receiptTimeout is short because attempts must ride out the loss of a leader.
	receiptTimeout = 2 * time.Second
)

// Spool is safe for concurrent use.
type Spool struct {
	db        *bolt.DB
	secret    string
	commitNow wait.Signal
	// commitSoon is notified of an event that would cost money or a person's time if it were lost.
	commitSoon wait.Signal
	ready      wait.Signal
	// Closing stop ends commitLoop, which then closes stopped.
	stop, stopped chan struct{}

	mu sync.Mutex
	// bufferEmptied is signalled whenever a lease's buffered events have been taken.
	bufferEmptied *sync.Cond
	// delivered is signalled whenever a receipt has arrived.
	delivered *sync.Cond
	// commitEnded is signalled whenever commitsEnded grows.
	commitEnded                *sync.Cond
	commitsBegun, commitsEnded uint64
	leases                     map[key]*Lease
	// retired lists the finished leases that the next commit deletes from the disk.
	retired []key
	failure error
	// cursor is the last lease of the previous batch. The next batch starts after it.
	cursor key
}

// Lease is the part of the spool that belongs to one lease. Spool.mu protects its fields.
type Lease struct {
	spool *Spool
	key   key
	kind  pb.LeaseKind

	// events wait to be packed into chunks, and bufferedBytes is their size.
	events        []*pb.Event
	bufferedBytes int
	// packer is used only by the goroutine that commits.
	packer trajectory.Packer
	// pendingResult is what Finish was given. It is copied to result once every event before it has been packed.
	pendingResult, result *pb.Delivery

	// Chunks with an index below acked are delivered. Those from acked up to saved are on disk, and unsaved has the rest.
	acked, saved uint64
	unsaved      []*pb.Chunk
	// dirty means that the lease has changed since it was last written to the disk.
	dirty bool
	// resultReady means that a commit has been tried since result was set, so the result may be delivered.
	resultReady bool
}

// Open opens or creates the spool at path. Leases that an earlier process left unfinished get lost(kind) as their result.
func Open(path string, lost func(pb.LeaseKind) *pb.Delivery) (*Spool, error) {
	s := &Spool{
		commitNow:  wait.NewSignal(),
		commitSoon: wait.NewSignal(),
		ready:      wait.NewSignal(),
		stop:       make(chan struct{}),
		stopped:    make(chan struct{}),
		leases:     map[key]*Lease{},
	}
	s.bufferEmptied = sync.NewCond(&s.mu)
	s.delivered = sync.NewCond(&s.mu)
	s.commitEnded = sync.NewCond(&s.mu)
	if err := s.load(path); err != nil {
		return nil, err
	}
	for _, l := range s.leases {
		if l.result == nil {
			l.pendingResult = lost(l.kind)
		}
	}
	s.commit()
	go s.commitLoop()
	return s, nil
}

// Secret is the random secret that names this worker. It is stored in the same file as the leases that it may act on,
// so neither can outlive the other.
func (s *Spool) Secret() string { return s.secret }

// Close commits what is left. No lease may be used afterwards.
func (s *Spool) Close() error {
	close(s.stop)
	<-s.stopped
	s.commit()
	return s.db.Close()
}

// Begin adds a lease to the spool. It returns nil if the spool already has the lease. The events of a lease that resumes an
// attempt are numbered on from those that are stored.
func (s *Spool) Begin(lease *pb.Lease) *Lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := keyOf(lease.GetToken())
	if s.leases[k] != nil {
		return nil
	}
	stored := trajectory.Packer{Events: lease.GetResumption().GetEvents(), Chunks: lease.GetResumption().GetChunks()}
	s.leases[k] = &Lease{spool: s, key: k, kind: lease.GetKind(), packer: stored, acked: stored.Chunks, saved: stored.Chunks, dirty: true}
	return s.leases[k]
}

// Emit adds an event, which the caller must not change afterwards. Emit blocks while the lease's buffer is full, and drops
// events that come after Finish.
func (l *Lease) Emit(event *pb.Event) {
	size := proto.Size(event)
	s := l.spool
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.pendingResult != nil {
		return
	}
	l.events = append(l.events, event)
	l.bufferedBytes += size
	for l.bufferedBytes > maxBufferedBytes {
		s.commitNow.Notify()
		s.bufferEmptied.Wait()
	}
	// A request that is about to leave the worker may do harm outside, so its record must outlast a crash.
	if event.GetSink().GetNumber() != 0 {
		s.awaitCommit()
		l.awaitReceipt()
	}
	if event.GetReply() != nil || event.GetIntervention() != nil {
		s.commitSoon.Notify()
	}
}

// awaitReceipt waits a while for the coordinator to store what has been packed. Another worker that resumed the attempt
// would otherwise not know of a request that had gone out, and would send it again. The caller holds s.mu.
func (l *Lease) awaitReceipt() {
	s := l.spool
	packed := l.saved + uint64(len(l.unsaved))
	timedOut := false
	timer := time.AfterFunc(receiptTimeout, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		timedOut = true
		s.delivered.Broadcast()
	})
	defer timer.Stop()
	for l.acked < packed && !timedOut {
		s.delivered.Wait()
	}
}

// awaitCommit returns when a commit that began after the call has ended, even if it failed. The caller holds s.mu.
func (s *Spool) awaitCommit() {
	wanted := s.commitsBegun + 1
	s.commitNow.Notify()
	for s.commitsEnded < wanted {
		s.commitEnded.Wait()
	}
}

// Finish sets the lease's result, given as a delivery with nothing else in it.
func (l *Lease) Finish(result *pb.Delivery) {
	// Parts of a result are also in events, which may be being encoded.
	result = proto.CloneOf(result)
	trajectory.Mend(result)
	l.spool.mu.Lock()
	defer l.spool.mu.Unlock()
	l.pendingResult = result
	l.spool.commitNow.Notify()
}

// Tokens lists the leases whose results have not been acknowledged.
func (s *Spool) Tokens() []*pb.Token {
	s.mu.Lock()
	defer s.mu.Unlock()
	tokens := make([]*pb.Token, 0, len(s.leases))
	for k := range s.leases {
		tokens = append(tokens, k.token())
	}
	return tokens
}

func (s *Spool) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.leases)
}

// Results counts the leases that have ended and wait only for delivery.
func (s *Spool) Results() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.leases {
		if l.resultReady {
			n++
		}
	}
	return n
}

// Err says why the last commit failed. Commits are tried again, so it clears once the disk works.
func (s *Spool) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}

// Overflowing reports whether too many chunks have piled up in memory, because neither the disk nor the coordinator takes them.
func (s *Spool) Overflowing() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	size := 0
	for _, l := range s.leases {
		for _, chunk := range l.unsaved {
			size += len(chunk.GetData())
		}
	}
	return s.failure != nil && size > maxUnsavedBytes
}
