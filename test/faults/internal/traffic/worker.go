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
	// A made-up trajectory has this many chunks, and is delivered one chunk at a time.
	chunks         = 3
	eventsPerChunk = 2
	chunkDelay     = 100 * time.Millisecond
)

var errStillRunning = errors.New("the attempt is still running")

// worker is a recording worker. It has one lease at a time.
type worker struct {
	*Traffic
	// late makes the worker keep each result back until the lease has expired.
	late bool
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

func (t *Traffic) runPunctualWorker(name string) {
	w := t.newWorker(name)
	defer w.conn.Close()
	for t.ctx.Err() == nil {
		lease := w.acquire()
		if lease != nil {
			w.attempt(lease)
		}
	}
}

// runLateWorkers runs one worker after another. Each takes one lease, falls silent until the lease has expired, and then delivers
// its result as if nothing had happened.
func (t *Traffic) runLateWorkers() {
	for n := 0; t.ctx.Err() == nil && !t.finishing.Load(); n++ {
		w := t.newWorker(fmt.Sprint("late", n))
		w.late = true
		var lease *pb.Lease
		for lease == nil && t.ctx.Err() == nil {
			lease = w.acquire()
		}
		if lease != nil {
			w.attempt(lease)
		}
		w.retry(func(ctx context.Context) error {
			_, err := w.work.Heartbeat(ctx, &pb.HeartbeatRequest{Worker: w.info, Leaving: true})
			return err
		})
		w.conn.Close()
	}
}

// acquire asks for work once. It returns nil unless it gets the lease of an attempt.
func (w *worker) acquire() (lease *pb.Lease) {
	request := &pb.AcquireRequest{RequestId: rand.Text(), Worker: w.info, Slots: 1, FreeMemory: w.info.GetMemory()}
	w.retry(func(ctx context.Context) error {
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
		w.deliver(&pb.Delivery{Token: lease.GetToken(), Result: &pb.Delivery_Verdict{Verdict: verdict}})
		return nil
	}
	return lease
}

// attempt delivers a made-up trajectory and result. Each delivery repeats the chunks before it, as a real worker
// does when a receipt is lost.
func (w *worker) attempt(lease *pb.Lease) {
	token := lease.GetToken()
	entry := history.Lease{
		Key:   keyOf(lease.GetRun(), lease.GetAttempt()),
		Nonce: rand.Text(),
		Token: fmt.Sprintf("%x/%x", token.GetEpoch(), token.GetCounter()),
	}
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.leases = append(w.leases, entry)
	}()
	var packer trajectory.Packer
	delivery := &pb.Delivery{Token: token}
	for i := range chunks {
		var events []*pb.Event
		for range eventsPerChunk {
			mark := fmt.Sprint(entry.Nonce, "/", len(entry.Marks))
			entry.Marks = append(entry.Marks, mark)
			events = append(events, &pb.Event{Body: &pb.Event_Note{Note: &pb.Note{Topic: markTopic, Text: []byte(mark)}}})
		}
		packed, _ := packer.Pack(events) // Notes always encode.
		delivery.Chunks = append(delivery.Chunks, packed...)
		if i == chunks-1 {
			delivery.TotalChunks = chunks
			delivery.Result = &pb.Delivery_Outcome{Outcome: &pb.Outcome{Cause: pb.Cause_CAUSE_FINISHED, Detail: entry.Nonce}}
			if w.late {
				entry.Late = w.awaitExpiry(lease)
			}
		}
		receipt := w.deliver(delivery)
		entry.Acked = max(entry.Acked, int(receipt.GetChunks())*eventsPerChunk)
		if receipt.GetDone() {
			entry.Answer = history.Done
			w.results.Add(1)
		} else if receipt.GetFenced() && delivery.GetResult() != nil {
			entry.Answer = history.Fenced
		}
		w.pause(chunkDelay)
	}
}

// deliver renews the lease and sends the delivery. A late result is sent with no heartbeat, which would learn of the fence first.
func (w *worker) deliver(delivery *pb.Delivery) (receipt *pb.Receipt) {
	isLateResult := w.late && delivery.GetOutcome() != nil
	w.retry(func(ctx context.Context) error {
		if !isLateResult {
			heartbeat := &pb.HeartbeatRequest{Worker: w.info, Held: []*pb.Token{delivery.GetToken()}}
			if _, err := w.work.Heartbeat(ctx, heartbeat); err != nil {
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

// awaitExpiry waits until the lease's attempt is listed as invalid. It returns false if the traffic stops first.
func (w *worker) awaitExpiry(lease *pb.Lease) bool {
	key := lease.GetAttempt()
	request := &pb.ListAttemptsRequest{Run: lease.GetRun(), Tasks: []string{key.GetTask()}, Repeat: &key.Repeat}
	return w.retry(func(ctx context.Context) error {
		w.pause(pollInterval)
		for attempt, err := range w.cluster.Client.Attempts(ctx, request) {
			if err != nil || attempt.GetStatus() == pb.Status_STATUS_INVALID {
				return err
			}
		}
		return errStillRunning
	})
}
