package spool

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// batchBytes is where a batch stops growing. The chunk or result that crosses it is still included.
const batchBytes = 2 << 20

// ErrUnreadable marks a spool whose file no longer gives back what was written.
var ErrUnreadable = errors.New("cannot read the spool")

// pending is what one lease has to deliver.
type pending struct {
	key          key
	acked, saved uint64
	unsaved      []*pb.Chunk
	result       *pb.Delivery
}

// Ready signals that Deliver may have something to send.
func (s *Spool) Ready() <-chan struct{} { return s.ready }

// Deliver passes one batch to send, and forgets what the receipts acknowledge. It reports whether there was a batch.
// Only one Deliver may run at a time.
func (s *Spool) Deliver(send func([]*pb.Delivery) ([]*pb.Receipt, error)) (sent bool, err error) {
	batch, err := s.batch(s.pending())
	if err != nil {
		return false, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	if len(batch) == 0 {
		return false, nil
	}
	receipts, err := send(batch)
	if err != nil {
		return false, err
	}
	if len(receipts) != len(batch) {
		return false, fmt.Errorf("got %d receipts for %d deliveries", len(receipts), len(batch))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, delivery := range batch {
		s.cursor = keyOf(delivery.GetToken())
		err = errors.Join(err, s.leases[s.cursor].acknowledge(delivery, receipts[i]))
	}
	return true, err
}

// pending lists leases in turn from the cursor, so that a noisy lease does not hold up the others' results.
func (s *Spool) pending() []pending {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []pending
	for _, l := range s.leases {
		p := pending{key: l.key, acked: l.acked, saved: l.saved}
		if s.failure != nil {
			p.unsaved = l.unsaved
		}
		if l.committed && len(p.unsaved) == len(l.unsaved) {
			p.result = l.result
		}
		if p.acked < p.saved || len(p.unsaved) > 0 || p.result != nil {
			list = append(list, p)
		}
	}
	slices.SortFunc(list, func(a, b pending) int { return bytes.Compare(a.key[:], b.key[:]) })
	first := max(slices.IndexFunc(list, func(p pending) bool { return bytes.Compare(p.key[:], s.cursor[:]) > 0 }), 0)
	return slices.Concat(list[first:], list[:first])
}

func (s *Spool) batch(list []pending) (batch []*pb.Delivery, err error) {
	if len(list) == 0 {
		return nil, nil
	}
	err = guarded(func() error {
		return s.db.View(func(tx *bolt.Tx) error {
			room := batchBytes
			for _, p := range list {
				delivery, err := p.delivery(tx, room)
				if err != nil {
					return err
				}
				batch = append(batch, delivery)
				room -= proto.Size(delivery)
				if room <= 0 {
					break
				}
			}
			return nil
		})
	})
	return batch, err
}

func (p pending) delivery(tx *bolt.Tx, room int) (*pb.Delivery, error) {
	d := &pb.Delivery{Token: p.key.token()}
	next := p.acked
	total := p.saved + uint64(len(p.unsaved))
	for ; next < total && room > 0; next++ {
		var chunk *pb.Chunk
		var err error
		if next >= p.saved {
			chunk = p.unsaved[next-p.saved]
		} else if chunk, err = readChunk(tx, p.key, next); err != nil {
			return nil, err
		}
		d.Chunks = append(d.Chunks, chunk)
		room -= proto.Size(chunk)
	}
	if p.result != nil && next >= total {
		d.Result = p.result.GetResult()
		d.TotalChunks = next
	}
	return d, nil
}

func (l *Lease) acknowledge(sent *pb.Delivery, receipt *pb.Receipt) error {
	if receipt.GetDone() || receipt.GetFenced() && sent.GetResult() != nil {
		l.retire()
		return nil
	}
	// The coordinator can hold more than the disk knows of, if chunks went out from memory before a crash.
	stored := receipt.GetChunks()
	if receipt.GetFenced() {
		stored = l.acked + uint64(len(sent.GetChunks()))
	}
	if stored <= l.acked {
		// Sending the same again would spin. Once the lease is no longer listed, it expires and is run again.
		l.retire()
		return fmt.Errorf("gave up lease %d: the coordinator stays at chunk %d of %d", sent.GetToken().GetCounter(), stored, l.saved)
	}
	l.acked = stored
	l.dropUnsaved(stored)
	return nil
}

func (l *Lease) retire() {
	s := l.spool
	delete(s.leases, l.key)
	s.retired = append(s.retired, l.key)
	if l.finish == nil {
		l.finish = &pb.Delivery{} // Further events are dropped.
	}
	l.events = nil
	l.buffered = 0
	s.packed.Broadcast()
}
