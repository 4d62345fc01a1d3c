package traffic

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/dial"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
	"github.com/gauntlet-grid/gauntlet/test/faults/internal/history"
)

const (
	chunks, eventsPerChunk = 3, 2
	chunkTime              = 100 * time.Millisecond
)

var errStillRunning = errors.New("the attempt is still running")

// worker is a recording worker. It holds one lease at a time.
type worker struct {
	*Traffic
	info *pb.WorkerInfo
	conn *dial.Conn
	work pb.WorkServiceClient
}

func (t *Traffic) newWorker(name string) *worker {
	conn, err := dial.Leader(t.cluster.Addresses(), t.credentials, dial.WorkerSecret(rand.Text()))
	if err != nil {
		panic(err) // The rig's own client has dialled the same addresses.
	}
	info := &pb.WorkerInfo{Name: name, Labels: map[string]string{"kind": "recorded"}, Slots: 1, Memory: 1 << 40}
	return &worker{Traffic: t, info: info, conn: conn, work: pb.NewWorkServiceClient(conn)}
}

func (t *Traffic) promptWorker(name string) {
	w := t.newWorker(name)
	defer w.conn.Close()
	for t.ctx.Err() == nil {
		lease := w.acquire()
		if lease != nil {
			w.attempt(lease, false)
		}
	}
}

// lateWorkers each take one lease, fall silent until it has expired, and then deliver as if nothing had happened.
func (t *Traffic) lateWorkers() {
	for n := 0; t.ctx.Err() == nil && !t.winding.Load(); n++ {
		w := t.newWorker(fmt.Sprint("late", n))
		var lease *pb.Lease
		for lease == nil && t.ctx.Err() == nil {
			lease = w.acquire()
		}
		if lease != nil {
			w.attempt(lease, true)
		}
		w.insist(func(ctx context.Context) error {
			_, err := w.work.Heartbeat(ctx, &pb.HeartbeatRequest{Worker: w.info, Leaving: true})
			return err
		})
		w.conn.Close()
	}
}

func (w *worker) acquire() (lease *pb.Lease) {
	request := &pb.AcquireRequest{RequestId: rand.Text(), Worker: w.info, Slots: 1, FreeMemory: w.info.GetMemory()}
	w.insist(func(ctx context.Context) error {
		response, err := w.work.Acquire(ctx, request)
		leases := response.GetLeases()
		if len(leases) > 0 {
			lease = leases[0]
		}
		return err
	})
	// Any worker may be asked to check the events of an attempt that a real worker lost.
	if lease.GetKind() == pb.LeaseKind_LEASE_KIND_JUDGE {
		verdict := &pb.Verdict{Error: "a recording worker evaluates no checks"}
		w.deliver(&pb.Delivery{Token: lease.GetToken(), Result: &pb.Delivery_Verdict{Verdict: verdict}}, true)
		return nil
	}
	return lease
}

// attempt delivers a made-up trajectory and result. Each delivery repeats the chunks before it, as a worker does that
// has lost an answer.
func (w *worker) attempt(lease *pb.Lease, late bool) {
	token := lease.GetToken()
	record := history.Lease{
		Key: keyOf(lease.GetRun(), lease.GetAttempt()), Nonce: rand.Text(),
		Token: fmt.Sprintf("%x/%x", token.GetEpoch(), token.GetCounter()),
	}
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.leases = append(w.leases, record)
	}()
	var packer trajectory.Packer
	delivery := &pb.Delivery{Token: token}
	for i := range chunks {
		var events []*pb.Event
		for range eventsPerChunk {
			mark := fmt.Sprint(record.Nonce, "/", len(record.Marks))
			record.Marks = append(record.Marks, mark)
			events = append(events, &pb.Event{Body: &pb.Event_Note{Note: &pb.Note{Topic: markTopic, Text: []byte(mark)}}})
		}
		packed, _ := packer.Pack(events) // Notes always encode.
		delivery.Chunks = append(delivery.Chunks, packed...)
		if i == chunks-1 {
			delivery.TotalChunks = chunks
			delivery.Result = &pb.Delivery_Outcome{Outcome: &pb.Outcome{Cause: pb.Cause_CAUSE_FINISHED, Detail: record.Nonce}}
			record.Late = late && w.awaitExpiry(lease)
		}
		receipt := w.deliver(delivery, !record.Late)
		record.Acked = max(record.Acked, int(receipt.GetChunks())*eventsPerChunk)
		if receipt.GetDone() {
			record.Answer = history.Done
			w.results.Add(1)
		} else if receipt.GetFenced() && delivery.GetResult() != nil {
			record.Answer = history.Fenced
		}
		w.pause(chunkTime)
	}
}

func (w *worker) deliver(delivery *pb.Delivery, beat bool) (receipt *pb.Receipt) {
	w.insist(func(ctx context.Context) error {
		if beat {
			if _, err := w.work.Heartbeat(ctx, &pb.HeartbeatRequest{Worker: w.info, Held: []*pb.Token{delivery.GetToken()}}); err != nil {
				return err
			}
		}
		response, err := w.work.Deliver(ctx, &pb.DeliverRequest{Deliveries: []*pb.Delivery{delivery}})
		if err == nil {
			receipt = response.GetReceipts()[0]
		}
		return err
	})
	return receipt
}

func (w *worker) awaitExpiry(lease *pb.Lease) bool {
	key := lease.GetAttempt()
	request := &pb.ListAttemptsRequest{Run: lease.GetRun(), Tasks: []string{key.GetTask()}, Repeat: &key.Repeat}
	return w.insist(func(ctx context.Context) error {
		w.pause(pollEvery)
		for attempt, err := range w.cluster.Client.Attempts(ctx, request) {
			if err != nil || attempt.GetStatus() == pb.Status_STATUS_INVALID {
				return err
			}
		}
		return errStillRunning
	})
}
