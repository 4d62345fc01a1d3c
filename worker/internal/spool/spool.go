// Package spool keeps a worker's events and results on disk until the coordinator has acknowledged them.
//
// All leases share one commit, made a few times a second, or at once for a result. Chunks are handed out for delivery
// after that commit. If the disk fails they are handed out from memory, so that running attempts still count.
package spool

import (
	"fmt"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

const (
	// commitEvery bounds how long an event stays in memory, and so what a crash loses and how far a live viewer lags.
	commitEvery = 500 * time.Millisecond
	// maxBuffered is how many bytes of events a lease may have waiting before Emit waits for a commit.
	maxBuffered = 4 << 20
	// maxUnsaved is how many bytes of chunks may pile up in memory while the disk fails.
	maxUnsaved = 256 << 20
)

// Spool is safe for concurrent use.
type Spool struct {
	db     *bolt.DB
	secret string
	// due asks for a commit now; ready says that there may be something to deliver.
	due, ready chan struct{}
	stop       chan struct{}
	stopped    chan struct{}

	mu sync.Mutex
	// packed is signalled whenever buffered events have been taken.
	packed *sync.Cond
	leases map[key]*Lease
	// retired leases are done with, and leave the disk at the next commit.
	retired []key
	failure error
	// cursor is the last lease that a full batch held, so that the next batch starts after it.
	cursor key
}

// Lease is the spool's record of one lease. The spool's mutex guards its fields.
type Lease struct {
	spool *Spool
	key   key
	kind  pb.LeaseKind

	events   []*pb.Event
	buffered int
	// packer belongs to the goroutine that commits.
	packer trajectory.Packer
	// finish is the result as given. It becomes result once every event before it is packed.
	finish, result *pb.Delivery

	// Chunks below acked are delivered, those from there to saved are on disk, and unsaved holds the rest.
	acked, saved uint64
	unsaved      []*pb.Chunk
	// dirty means that the disk is behind. committed means that a commit has been tried since result was set.
	dirty, committed bool
}

// Open opens or creates the spool at path. Leases that an earlier process left unfinished get lost(kind) as their result.
func Open(path string, lost func(pb.LeaseKind) *pb.Delivery) (*Spool, error) {
	s := &Spool{
		due: make(chan struct{}, 1), ready: make(chan struct{}, 1),
		stop: make(chan struct{}), stopped: make(chan struct{}),
		leases: map[key]*Lease{},
	}
	s.packed = sync.NewCond(&s.mu)
	if err := s.load(path); err != nil {
		return nil, err
	}
	for _, l := range s.leases {
		if l.result == nil {
			l.finish = lost(l.kind)
		}
	}
	s.commit()
	go s.run()
	return s, nil
}

// Secret is the random secret that names this worker. It lives and dies with the leases that it may act on.
func (s *Spool) Secret() string { return s.secret }

// Close commits what is left. No lease may be used afterwards.
func (s *Spool) Close() error {
	close(s.stop)
	<-s.stopped
	s.commit()
	return s.db.Close()
}

// Begin records a lease. It returns nil if the spool holds the lease already.
func (s *Spool) Begin(token *pb.Token, kind pb.LeaseKind) *Lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := keyOf(token)
	if s.leases[k] != nil {
		return nil
	}
	s.leases[k] = &Lease{spool: s, key: k, kind: kind, dirty: true}
	return s.leases[k]
}

// Emit adds an event, which the spool then owns.
func (l *Lease) Emit(event *pb.Event) {
	size := proto.Size(event)
	s := l.spool
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.finish != nil {
		return
	}
	l.events = append(l.events, event)
	for l.buffered += size; l.buffered > maxBuffered; {
		signal(s.due)
		s.packed.Wait()
	}
}

// Finish sets the lease's result, given as a delivery with nothing else in it.
func (l *Lease) Finish(result *pb.Delivery) {
	trajectory.Mend(result)
	l.spool.mu.Lock()
	defer l.spool.mu.Unlock()
	l.finish = result
	signal(l.spool.due)
}

// Held lists the leases whose results have not been acknowledged.
func (s *Spool) Held() []*pb.Token {
	s.mu.Lock()
	defer s.mu.Unlock()
	tokens := make([]*pb.Token, 0, len(s.leases))
	for k := range s.leases {
		tokens = append(tokens, k.token())
	}
	return tokens
}

// Len counts the leases that Held would list.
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
		if l.committed {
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

// Overflowing reports that neither the disk nor the coordinator is taking events, and memory should hold no more.
func (s *Spool) Overflowing() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	size := 0
	for _, l := range s.leases {
		for _, c := range l.unsaved {
			size += len(c.GetData())
		}
	}
	return s.failure != nil && size > maxUnsaved
}

func (s *Spool) run() {
	defer close(s.stopped)
	tick := time.NewTicker(commitEvery)
	defer tick.Stop()
	for {
		select {
		case <-s.stop:
			return
		case <-tick.C:
		case <-s.due:
		}
		s.commit()
	}
}

func (s *Spool) commit() {
	s.pack()
	writes, retired, retry := s.changes()
	if len(writes)+len(retired) == 0 && !retry {
		return
	}
	err := s.write(writes, retired)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = nil
	if err != nil {
		s.failure = fmt.Errorf("cannot write the spool: %w", err)
		s.retired = append(s.retired, retired...)
	}
	for _, w := range writes {
		w.lease.committed = w.result != nil
		if err != nil {
			w.lease.dirty = true
			continue
		}
		w.lease.dropUnsaved(w.packer.Chunks)
	}
	signal(s.ready)
}

// pack compresses buffered events outside the lock, so that Emit never waits for another lease's events.
func (s *Spool) pack() {
	type taken struct {
		lease  *Lease
		events []*pb.Event
		finish *pb.Delivery
	}
	var work []taken
	s.mu.Lock()
	for _, l := range s.leases {
		if len(l.events) > 0 || l.finish != nil && l.result == nil {
			work = append(work, taken{l, l.events, l.finish})
			l.events = nil
			l.buffered = 0
		}
	}
	s.packed.Broadcast()
	s.mu.Unlock()

	for _, t := range work {
		chunks := packAll(&t.lease.packer, t.events)
		s.mu.Lock()
		t.lease.unsaved = append(t.lease.unsaved, chunks...)
		t.lease.result = t.finish
		t.lease.dirty = true
		s.mu.Unlock()
	}
}

// packAll puts a note in the place of an event that cannot be encoded, and keeps the others.
func packAll(packer *trajectory.Packer, events []*pb.Event) []*pb.Chunk {
	chunks, err := packer.Pack(events)
	if err == nil {
		return chunks
	}
	if len(events) > 1 {
		half := len(events) / 2
		return append(packAll(packer, events[:half]), packAll(packer, events[half:])...)
	}
	note := &pb.Note{Topic: "limit", Text: []byte("an event was dropped: " + err.Error())}
	return packAll(packer, []*pb.Event{{Time: events[0].GetTime(), Body: &pb.Event_Note{Note: note}}})
}

func (s *Spool) changes() (writes []write, retired []key, retry bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.leases {
		if l.dirty {
			writes = append(writes, write{lease: l, packer: l.packer, acked: l.acked, chunks: l.unsaved, result: l.result})
			l.dirty = false
		}
	}
	retired = s.retired
	s.retired = nil
	return writes, retired, s.failure != nil
}

// dropUnsaved forgets the chunks below index, which are on disk or delivered.
func (l *Lease) dropUnsaved(index uint64) {
	for len(l.unsaved) > 0 && l.unsaved[0].GetIndex() < index {
		l.saved, l.unsaved = l.unsaved[0].GetIndex()+1, l.unsaved[1:]
	}
	if len(l.unsaved) == 0 {
		l.unsaved = nil
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
