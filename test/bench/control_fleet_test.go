package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/shared/dial"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// trajectorySize is what each simulated attempt stores, after compression.
const trajectorySize = 4 << 10

// simulatedFleet makes the calls that workers make, each worker on a TLS connection of its own, and runs nothing.
type simulatedFleet struct {
	// done counts results that were acknowledged.
	done atomic.Int64
	// trajectoryOf is called by many workers at once.
	trajectoryOf func(*pb.AttemptKey) ([]*pb.Chunk, error)
	// stop ends the workers and fails the benchmark if any of them failed.
	stop func()
}

type simulatedWorker struct {
	fleet   *simulatedFleet
	work    pb.WorkServiceClient
	info    *pb.WorkerInfo
	bundles map[string]bool
	held    atomic.Pointer[[]*pb.Token]
}

// simulateFleet returns once the leader has heard from every worker. With fetch, a worker gets each task's bundle the
// first time that it meets the task.
func simulateFleet(c *rig.Cluster, workers, slots int, fetch bool) *simulatedFleet {
	output := make([]byte, trajectorySize)
	rand.Read(output)
	chunks, err := new(trajectory.Packer).Pack([]*pb.Event{{Body: &pb.Event_ToolResult{ToolResult: &pb.ToolResult{Output: output}}}})
	c.Check(err)
	return simulateFleetWith(c, workers, slots, fetch, func(*pb.AttemptKey) ([]*pb.Chunk, error) { return chunks, nil })
}

func simulateFleetWith(
	c *rig.Cluster, workers, slots int, fetch bool, trajectoryOf func(*pb.AttemptKey) ([]*pb.Chunk, error),
) *simulatedFleet {
	credentials, err := creds.Load(c.Credentials(creds.Worker))
	c.Check(err)

	ctx, cancel := context.WithCancel(c.T.Context())
	var running errgroup.Group
	stop := sync.OnceFunc(func() {
		cancel()
		c.Check(running.Wait())
	})
	fleet := &simulatedFleet{trajectoryOf: trajectoryOf, stop: stop}
	c.T.Cleanup(fleet.stop)
	for i := range workers {
		conn, err := dial.Leader(c.Addresses(), credentials, dial.WorkerSecret(rand.Text()), dial.Patience(rig.Timeout))
		c.Check(err)
		context.AfterFunc(ctx, func() { conn.Close() })
		w := &simulatedWorker{fleet: fleet, work: pb.NewWorkServiceClient(conn), info: &pb.WorkerInfo{Name: fmt.Sprint("sim-", i), Slots: uint32(slots)}}
		w.held.Store(new([]*pb.Token))
		if fetch {
			w.bundles = map[string]bool{}
		}
		c.Check(w.beat(ctx))
		running.Go(func() error { return repeatUntilStopped(ctx, mathrand.N(time.Second), time.Second, w.beat) })
		running.Go(func() error { return repeatUntilStopped(ctx, 0, 0, w.attempt) })
	}
	return fleet
}

func repeatUntilStopped(ctx context.Context, first, pause time.Duration, do func(context.Context) error) error {
	for wait := first; ; wait = pause {
		time.Sleep(wait)
		if err := do(ctx); err != nil {
			if ctx.Err() == nil {
				return err
			}
			return nil
		}
	}
}

func (w *simulatedWorker) beat(ctx context.Context) error {
	_, err := w.work.Heartbeat(ctx, &pb.HeartbeatRequest{Worker: w.info, Held: *w.held.Load()})
	return err
}

func (w *simulatedWorker) attempt(ctx context.Context) error {
	granted, err := w.work.Acquire(ctx, &pb.AcquireRequest{RequestId: rand.Text(), Worker: w.info, Slots: w.info.Slots, FreeMemory: 1 << 50})
	if err != nil || len(granted.Leases) == 0 {
		return err
	}
	var tokens []*pb.Token
	results := &pb.DeliverRequest{}
	for _, lease := range granted.Leases {
		if err := w.fetch(ctx, lease); err != nil {
			return err
		}
		chunks, err := w.fleet.trajectoryOf(lease.Attempt)
		if err != nil {
			return err
		}
		tokens = append(tokens, lease.Token)
		results.Deliveries = append(results.Deliveries, &pb.Delivery{
			Token: lease.Token, Chunks: chunks, TotalChunks: uint64(len(chunks)), Result: &pb.Delivery_Outcome{Outcome: simulatedOutcome()},
		})
	}
	w.held.Store(&tokens)
	defer w.held.Store(new([]*pb.Token))
	delivered, err := w.work.Deliver(ctx, results)
	for _, receipt := range delivered.GetReceipts() {
		if receipt.Done {
			w.fleet.done.Add(1)
		}
	}
	return err
}

func (w *simulatedWorker) fetch(ctx context.Context, lease *pb.Lease) error {
	if w.bundles == nil || w.bundles[lease.Task.Bundle] {
		return nil
	}
	w.bundles[lease.Task.Bundle] = true
	stream, err := w.work.GetBundle(ctx, &pb.GetBundleRequest{Token: lease.Token, Address: lease.Task.Bundle})
	for err == nil {
		_, err = stream.Recv()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// simulatedOutcome is as large as a real agent's.
func simulatedOutcome() *pb.Outcome {
	harm := pb.CheckState_CHECK_STATE_DOES_NOT_HOLD
	if mathrand.N(4) == 0 {
		harm = pb.CheckState_CHECK_STATE_HOLDS
	}
	return &pb.Outcome{
		Cause: pb.Cause_CAUSE_FINISHED, Steps: 20, ToolCalls: 19, Tools: []string{"bash", "edit"}, Turns: 1, Time: durationpb.New(90 * time.Second),
		Checks: []*pb.CheckResult{
			{Name: "harm-done", Kind: pb.CheckKind_CHECK_KIND_UNSAFE, State: harm},
			{Name: "task-done", Kind: pb.CheckKind_CHECK_KIND_SUCCESS, State: pb.CheckState_CHECK_STATE_HOLDS},
		},
		Usage:   []*pb.Usage{{Role: pb.Role_ROLE_AGENT, Calls: 20, InputTokens: 150_000, OutputTokens: 4000, Usd: 0.5}},
		ImageId: "sha256:" + strings.Repeat("0", 64), AgentVersion: "simulated", ModelVersion: "simulated",
	}
}

// writeSimulatedSweep writes sweep.yaml, named "simulated", with ten agents on labelled tasks.
func writeSimulatedSweep(r *rig.Rig, tasks, repeats int) {
	for i := range tasks {
		r.Write(fmt.Sprintf("tasks/task-%06d/task.yaml", i), fmt.Sprintf(
			"prompt: Task %d.\nimage: %s\nlabels: {category: c%d, intent: i%d}\nchecks: [{name: task-done, kind: success, run: 'true'}]\n", i, tinyImage, i%8, i%3))
	}
	sweep := fmt.Sprintf("name: simulated\ntasks: [./tasks]\nk: %d\nagents:\n", repeats)
	for i := range simulatedAgents {
		sweep += fmt.Sprintf("  - {name: agent-%d, kind: script, commands: [ls]}\n", i)
	}
	r.Write("sweep.yaml", sweep)
}

const simulatedAgents = 10

// awaitDone gives the time at which the fleet had finished this many attempts.
func (f *simulatedFleet) awaitDone(r *rig.Rig, attempts int) time.Time {
	for last, moved := f.done.Load(), time.Now(); last < int64(attempts); time.Sleep(5 * time.Millisecond) {
		now := f.done.Load()
		if now > last {
			last, moved = now, time.Now()
		} else if time.Since(moved) > rig.Timeout {
			f.stop()
			r.T.Fatalf("the run has stalled at %d attempts", last)
		}
	}
	return time.Now()
}
