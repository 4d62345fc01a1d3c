package spool

import (
	"fmt"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

const (
	// commitInterval bounds how long an event stays in memory, and so what a crash loses and how far a live viewer lags.
	commitInterval = 500 * time.Millisecond
	// replyInterval does the same for a model's reply. It lets the replies of a busy worker share commits.
	replyInterval = 50 * time.Millisecond
)

func (s *Spool) commitLoop() {
	defer close(s.stopped)
	due := time.NewTimer(commitInterval)
	defer due.Stop()
	lastCommit := time.Now()
	for {
		select {
		case <-s.stop:
			return
		case <-s.commitSoon:
			due.Reset(time.Until(lastCommit.Add(replyInterval)))
			continue
		case <-due.C:
		case <-s.commitNow:
		}
		lastCommit = time.Now()
		due.Reset(commitInterval)
		s.commit()
	}
}

// commit packs the buffered events and writes all changes to the disk. If the write fails, the changes are kept for the next
// commit. After a failure, commit writes even when nothing has changed, to find out whether the disk works again.
func (s *Spool) commit() {
	s.pack()
	defer s.endCommit()
	writes, retired := s.takeChanges()
	if len(writes)+len(retired) == 0 && s.Err() == nil {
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
		w.lease.resultReady = w.result != nil
		if err != nil {
			w.lease.dirty = true
			continue
		}
		w.lease.dropUnsaved(w.packer.Chunks)
	}
	s.ready.Notify()
}

func (s *Spool) endCommit() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commitsEnded++
	s.commitEnded.Broadcast()
}

// pack compresses buffered events outside the lock, so that Emit never waits for another lease's events.
func (s *Spool) pack() {
	type batch struct {
		lease  *Lease
		events []*pb.Event
		result *pb.Delivery
	}
	var batches []batch
	s.mu.Lock()
	s.commitsBegun++
	for _, l := range s.leases {
		if len(l.events) > 0 || l.pendingResult != nil && l.result == nil {
			batches = append(batches, batch{l, l.events, l.pendingResult})
			l.events = nil
			l.bufferedBytes = 0
		}
	}
	s.bufferEmptied.Broadcast()
	s.mu.Unlock()

	for _, b := range batches {
		chunks := packAll(&b.lease.packer, b.events)
		s.mu.Lock()
		b.lease.unsaved = append(b.lease.unsaved, chunks...)
		b.lease.result = b.result
		b.lease.dirty = true
		s.mu.Unlock()
	}
}

// packAll packs the events. If one cannot be encoded, packAll finds it by bisection and puts a note in its place.
func packAll(packer *trajectory.Packer, events []*pb.Event) []*pb.Chunk {
	chunks, err := packer.Pack(events)
	if err == nil {
		return chunks
	}
	if len(events) > 1 {
		half := len(events) / 2
		chunks = packAll(packer, events[:half])
		return append(chunks, packAll(packer, events[half:])...)
	}
	note := &pb.Note{Topic: "limit", Text: []byte("an event was dropped: " + err.Error())}
	return packAll(packer, []*pb.Event{{Time: events[0].GetTime(), Body: &pb.Event_Note{Note: note}}})
}

func (s *Spool) takeChanges() (writes []write, retired []key) {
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
	return writes, retired
}

// dropUnsaved forgets the chunks below index, which are on disk or delivered.
func (l *Lease) dropUnsaved(index uint64) {
	for len(l.unsaved) > 0 && l.unsaved[0].GetIndex() < index {
		l.saved = l.unsaved[0].GetIndex() + 1
		l.unsaved = l.unsaved[1:]
	}
	if len(l.unsaved) == 0 {
		l.unsaved = nil // This frees the array, which still points to the dropped chunks.
	}
}
