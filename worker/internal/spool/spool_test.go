package spool

import (
	"bytes"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	bolt "go.etcd.io/bbolt"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

// receiver stands in for the coordinator. It refuses gaps, as the real one does.
type receiver struct {
	chunks  map[uint64][]*pb.Chunk
	results map[uint64]pb.Cause
	fenced  bool
	// lossy loses every other answer after acting on the request.
	lossy   bool
	batches int
}

var errLost = errors.New("the answer was lost")

func newReceiver() *receiver {
	return &receiver{chunks: map[uint64][]*pb.Chunk{}, results: map[uint64]pb.Cause{}}
}

func (r *receiver) take(batch []*pb.Delivery) (receipts []*pb.Receipt, err error) {
	for _, d := range batch {
		id := d.GetToken().GetCounter()
		for _, c := range d.GetChunks() {
			if c.GetIndex() == uint64(len(r.chunks[id])) {
				r.chunks[id] = append(r.chunks[id], c)
			}
		}
		stored := uint64(len(r.chunks[id]))
		if d.GetOutcome() != nil && d.GetTotalChunks() == stored && !r.fenced {
			r.results[id] = d.GetOutcome().GetCause()
		}
		receipts = append(receipts, &pb.Receipt{Chunks: stored, Done: r.results[id] != 0, Fenced: r.fenced})
	}
	r.batches++
	if r.lossy && r.batches%2 == 1 {
		return nil, errLost
	}
	return receipts, nil
}

func (r *receiver) until(t *testing.T, s *Spool, done func() bool) {
	t.Helper()
	for !done() {
		sent, err := s.Deliver(r.take)
		if err != nil && !errors.Is(err, errLost) {
			t.Fatal(err)
		}
		if sent || err != nil {
			continue
		}
		select {
		case <-s.Ready():
		case <-time.After(30 * time.Second):
			t.Fatal("nothing more to deliver")
		}
	}
}

func (r *receiver) drain(t *testing.T, s *Spool) {
	t.Helper()
	r.until(t, s, func() bool { return s.Len() == 0 })
}

func (r *receiver) expect(t *testing.T, id uint64, events int, cause pb.Cause) {
	t.Helper()
	var unpacker trajectory.Unpacker
	got := 0
	for _, c := range r.chunks[id] {
		more, err := unpacker.Add(c)
		if err != nil {
			t.Fatal(err)
		}
		got += len(more)
	}
	if got != events || r.results[id] != cause {
		t.Errorf("lease %d has %d events and %v, want %d and %v", id, got, r.results[id], events, cause)
	}
}

func ended(cause pb.Cause) *pb.Delivery {
	return &pb.Delivery{Result: &pb.Delivery_Outcome{Outcome: &pb.Outcome{Cause: cause}}}
}

func lost(pb.LeaseKind) *pb.Delivery { return ended(pb.Cause_CAUSE_WORKER_LOST) }

func open(t *testing.T, path string) *Spool {
	t.Helper()
	s, err := Open(path, lost)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func begin(s *Spool, id uint64, events, size int) *Lease {
	l := s.Begin(&pb.Lease{Token: &pb.Token{Epoch: 7, Counter: id}, Kind: pb.LeaseKind_LEASE_KIND_ATTEMPT})
	emit(l, events, size)
	return l
}

func emit(l *Lease, events, size int) {
	for range events {
		text := make([]byte, size)
		_, _ = rand.Read(text)
		l.Emit(&pb.Event{Body: &pb.Event_Note{Note: &pb.Note{Text: text}}})
	}
}

func commits(t *testing.T, s *Spool) (n int) {
	t.Helper()
	if err := s.db.View(func(tx *bolt.Tx) error {
		n = tx.ID()
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return n
}

func TestEverythingArrivesOnceDespiteLostAnswers(t *testing.T) {
	s, r := open(t, filepath.Join(t.TempDir(), "spool")), newReceiver()
	defer s.Close()
	r.lossy = true
	begin(s, 1, 3, 3<<20).Finish(ended(pb.Cause_CAUSE_FINISHED))
	begin(s, 2, 5000, 10).Finish(ended(pb.Cause_CAUSE_STEP_LIMIT))
	r.drain(t, s)
	r.expect(t, 1, 3, pb.Cause_CAUSE_FINISHED)
	r.expect(t, 2, 5000, pb.Cause_CAUSE_STEP_LIMIT)
	n := commits(t, s)
	if n > 100 {
		t.Errorf("5,003 events took %d commits", n)
	}
}

func TestFinishLeavesTheCallersResultAlone(t *testing.T) {
	s, r := open(t, filepath.Join(t.TempDir(), "spool")), newReceiver()
	defer s.Close()
	const invalid = "half of \xc3"
	result := ended(pb.Cause_CAUSE_FINISHED)
	result.GetOutcome().Detail = invalid
	begin(s, 1, 3, 10).Finish(result)
	r.drain(t, s)
	r.expect(t, 1, 3, pb.Cause_CAUSE_FINISHED)
	if result.GetOutcome().GetDetail() != invalid {
		t.Errorf("the detail became %q", result.GetOutcome().GetDetail())
	}
}

func TestARestartDeliversResultsAndReportsTheRestLost(t *testing.T) {
	path, r := filepath.Join(t.TempDir(), "spool"), newReceiver()
	s := open(t, path)
	running := begin(s, 1, 2, 10)
	r.until(t, s, func() bool { return len(r.chunks[1]) > 0 })
	emit(running, 3, 10)
	begin(s, 2, 4, 10).Finish(ended(pb.Cause_CAUSE_FINISHED))
	secret := s.Secret()
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}

	s = open(t, path)
	if s.Secret() != secret || len(s.Tokens()) != 2 {
		t.Errorf("after a restart it holds %v, or has another secret", s.Tokens())
	}
	r.drain(t, s)
	r.expect(t, 1, 5, pb.Cause_CAUSE_WORKER_LOST)
	r.expect(t, 2, 4, pb.Cause_CAUSE_FINISHED)
	s.Close()

	s = open(t, path)
	defer s.Close()
	_ = s.db.View(func(tx *bolt.Tx) error {
		left := tx.Bucket(chunksBucket).Stats().KeyN
		if left > 0 || s.Len() > 0 {
			t.Errorf("%d chunks and %d leases outlived their acknowledgement", left, s.Len())
		}
		return nil
	})
}

func TestAFencedLeaseStillDeliversItsEvents(t *testing.T) {
	s, r := open(t, filepath.Join(t.TempDir(), "spool")), newReceiver()
	defer s.Close()
	r.fenced = true
	begin(s, 1, 5, 1<<20).Finish(ended(pb.Cause_CAUSE_FINISHED))
	r.drain(t, s)
	r.expect(t, 1, 5, pb.Cause_CAUSE_UNSPECIFIED)
}

func TestAFullDiskIsReportedAndLosesNothing(t *testing.T) {
	s, r := open(t, filepath.Join(t.TempDir(), "spool")), newReceiver()
	defer s.Close()
	limit := func(size int) {
		_ = s.db.Update(func(*bolt.Tx) error {
			s.db.MaxSize = size
			return nil
		})
	}
	limit(128 << 10)
	l := begin(s, 1, 1, 1<<20)
	r.until(t, s, func() bool { return len(r.chunks[1]) > 0 })
	if s.Err() == nil {
		t.Error("the failed commit was not reported")
	}
	begin(s, 2, 1, 1<<20).Finish(ended(pb.Cause_CAUSE_FINISHED))
	r.until(t, s, func() bool { return r.results[2] != 0 })
	limit(0)
	emit(l, 2, 1<<20)
	l.Finish(ended(pb.Cause_CAUSE_FINISHED))
	r.drain(t, s)
	r.expect(t, 1, 3, pb.Cause_CAUSE_FINISHED)
	r.expect(t, 2, 1, pb.Cause_CAUSE_FINISHED)
	if err := s.Err(); err != nil {
		t.Errorf("the disk works again, but: %v", err)
	}
}

func TestOpenSaysWhatIsWrong(t *testing.T) {
	path := filepath.Join(t.TempDir(), "spool")
	refused := func(want string) {
		t.Helper()
		_, err := Open(path, lost)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("err = %v, want the path and %q", err, want)
		}
	}
	s := open(t, path)
	refused("in use by another worker")
	_ = s.db.Update(func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put([]byte("format"), []byte("2")) })
	s.Close()
	refused(`format "2"`)

	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	copy(data[2*os.Getpagesize():], bytes.Repeat([]byte{0xff}, len(data)))
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	refused("damaged file")
}

func TestTheRecordOfAWriteIsOnDiskBeforeEmitReturns(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "spool"))
	defer s.Close()
	begin(s, 1, 0, 0).Emit(&pb.Event{Body: &pb.Event_Sink{Sink: &pb.SinkHit{Forwarded: true, Number: 1}}})
	_ = s.db.View(func(tx *bolt.Tx) error {
		if tx.Bucket(chunksBucket).Stats().KeyN != 1 {
			t.Error("its chunk has not been saved")
		}
		return nil
	})
}

func TestTheRecordOfAWriteIsDeliveredBeforeEmitReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, filepath.Join(t.TempDir(), "spool"))
		defer s.Close()
		lease := begin(s, 1, 0, 0)
		var returned atomic.Bool
		go func() {
			lease.Emit(&pb.Event{Body: &pb.Event_Sink{Sink: &pb.SinkHit{Forwarded: true, Number: 1}}})
			returned.Store(true)
		}()
		synctest.Wait()
		if returned.Load() {
			t.Error("Emit returned with nothing delivered")
		}
		r := newReceiver()
		r.until(t, s, func() bool { return len(r.chunks[1]) == 1 })
		synctest.Wait()
		if !returned.Load() {
			t.Error("Emit still waits")
		}
	})
}

func TestAReplyIsCommittedSoonerThanOtherEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, filepath.Join(t.TempDir(), "spool"))
		defer s.Close()
		before := commits(t, s)
		lease := begin(s, 1, 1, 10)
		time.Sleep(2 * replyInterval)
		for i := range 3 {
			lease.Emit(&pb.Event{Reply: &pb.RecordedReply{}})
			synctest.Wait()
			got := commits(t, s) - before
			if got != 1 {
				t.Errorf("after reply %d there are %d commits", i+1, got)
			}
		}
		time.Sleep(replyInterval)
		synctest.Wait()
		got := commits(t, s) - before
		if got != 2 {
			t.Errorf("the replies that came close together made %d commits in all", got)
		}
	})
}

func TestAResumedLeaseGoesOnWithTheStoredTrajectoryEvenAfterARestart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "spool")
	s := open(t, path)
	begin(s, 1, 3, 10).Finish(ended(pb.Cause_CAUSE_INTERRUPTED))
	r := newReceiver()
	r.drain(t, s)

	r.chunks[2] = r.chunks[1]
	from := &pb.Resumption{Events: 3, Chunks: uint64(len(r.chunks[1]))}
	emit(s.Begin(&pb.Lease{Token: &pb.Token{Epoch: 7, Counter: 2}, Kind: pb.LeaseKind_LEASE_KIND_ATTEMPT, Resumption: from}), 2, 10)
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	s = open(t, path)
	defer s.Close()
	r.drain(t, s)
	r.expect(t, 2, 5, pb.Cause_CAUSE_WORKER_LOST)
	first := r.chunks[2][from.Chunks].GetFirstSeq()
	if first != 3 {
		t.Errorf("its first new event is number %d", first)
	}
}
