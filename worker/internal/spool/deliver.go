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
	batch, err := s.nextBatch()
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
	s.delivered.Broadcast()
	return true, err
}

// listPending lists the leases that have something to deliver. The list starts after the cursor, so that a lease with many
// events does not delay the results of the others.
func (s *Spool) listPending() []pending {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []pending
	for _, l := range s.leases {
		p := pending{key: l.key, acked: l.acked, saved: l.saved}
		if s.failure != nil {
			p.unsaved = l.unsaved
		}
		if l.resultReady && len(p.unsaved) == len(l.unsaved) {
			p.result = l.result
		}
		if p.acked < p.saved || len(p.unsaved) > 0 || p.result != nil {
			list = append(list, p)
		}
	}
	slices.SortFunc(list, func(a, b pending) int { return bytes.Compare(a.key[:], b.key[:]) })
	first := slices.IndexFunc(list, func(p pending) bool { return bytes.Compare(p.key[:], s.cursor[:]) > 0 })
	first = max(first, 0)
	return slices.Concat(list[first:], list[:first])
}

func (s *Spool) nextBatch() (batch []*pb.Delivery, err error) {
	list := s.listPending()
	if len(list) == 0 {
		return nil, nil
	}
	err = catchDamage(func() error {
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

// delivery takes chunks until they fill room, in bytes. It adds the result only if all the chunks fit.
func (p pending) delivery(tx *bolt.Tx, room int) (*pb.Delivery, error) {
	d := &pb.Delivery{Token: p.key.token()}
	next := p.acked
	total := p.saved + uint64(len(p.unsaved))
	for ; next < total && room > 0; next++ {
		chunk, err := p.chunk(tx, next)
		if err != nil {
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

func (p pending) chunk(tx *bolt.Tx, index uint64) (*pb.Chunk, error) {
	if index >= p.saved {
		return p.unsaved[index-p.saved], nil
	}
	data := tx.Bucket(chunksBucket).Get(p.key.chunk(index))
	if data == nil {
		return nil, fmt.Errorf("chunk %d of lease %d is missing", index, p.key.token().GetCounter())
	}
	chunk := &pb.Chunk{}
	return chunk, proto.Unmarshal(data, chunk)
}

func (l *Lease) acknowledge(sent *pb.Delivery, receipt *pb.Receipt) error {
	if receipt.GetDone() || receipt.GetFenced() && sent.GetResult() != nil {
		l.retire()
		return nil
	}
	// The coordinator can have more chunks than the spool knows of, if some were sent from memory before a crash.
	stored := receipt.GetChunks()
	if receipt.GetFenced() {
		stored = l.acked + uint64(len(sent.GetChunks()))
	}
	if stored <= l.acked {
		// Sending the same chunks again would loop for ever. Once heartbeats no longer list the lease, it expires and its
		// work is leased again.
		l.retire()
		return fmt.Errorf("gave up lease %d: the coordinator stays at chunk %d of %d", sent.GetToken().GetCounter(), stored, l.saved)
	}
	l.acked = stored
	l.dropUnsaved(stored)
	return nil
}

// retire removes the lease from the spool, and unblocks an Emit that is waiting.
func (l *Lease) retire() {
	s := l.spool
	delete(s.leases, l.key)
	s.retired = append(s.retired, l.key)
	if l.pendingResult == nil {
		l.pendingResult = &pb.Delivery{} // Further events are dropped.
	}
	l.events = nil
	l.bufferedBytes = 0
	s.bufferEmptied.Broadcast()
}
