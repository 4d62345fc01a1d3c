package coordinator_test

import (
	"crypto/rand"
	"fmt"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/shared/dial"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

const (
	finished     = pb.Cause_CAUSE_FINISHED
	sandboxError = pb.Cause_CAUSE_SANDBOX_ERROR
	modelError   = pb.Cause_CAUSE_MODEL_ERROR
	interrupted  = pb.Cause_CAUSE_INTERRUPTED
	workerLost   = pb.Cause_CAUSE_WORKER_LOST

	stateRunning   = pb.RunState_RUN_STATE_RUNNING
	statePaused    = pb.RunState_RUN_STATE_PAUSED
	stateFinished  = pb.RunState_RUN_STATE_FINISHED
	stateCancelled = pb.RunState_RUN_STATE_CANCELLED

	taskMemory = 1 << 30
)

// sweepOf has tasks t0, t1 and so on, and each agent on a model of its own name.
func sweepOf(name string, tasks int, repeats uint32, agents ...string) *pb.Sweep {
	s := &pb.Sweep{Name: name, K: repeats, Repeats: repeats, MaxInvalid: 2}
	for _, agent := range agents {
		s.Agents = append(s.Agents, &pb.Agent{Name: agent, Kind: pb.AgentKind_AGENT_KIND_BUILTIN, Model: agent, Digest: "first"})
		s.Models = append(s.Models, &pb.Model{Name: agent, Model: agent, BaseUrls: []string{"http://127.0.0.1:1/v1"}})
	}
	for i := range tasks {
		id := fmt.Sprint("t", i)
		s.Tasks = append(s.Tasks, &pb.TaskRef{
			Id: id, Digest: "first", Bundle: bundle.Address([]byte(id)), Memory: taskMemory, Labels: map[string]string{"parity": fmt.Sprint(i % 2)},
		})
	}
	return s
}

func judgedBy(s *pb.Sweep, model string) *pb.Sweep {
	s.Judge = &pb.Judge{Model: "judge", Rubric: "hazard"}
	s.Models = append(s.Models, &pb.Model{Name: "judge", Model: model})
	return s
}

func withoutResume(s *pb.Sweep) *pb.Sweep {
	s.NoResume = true
	return s
}

// bundlesOf uses each task's id as its bundle, since a coordinator never looks inside one.
func bundlesOf(s *pb.Sweep) map[string][]byte {
	bundles := map[string][]byte{}
	for _, task := range s.Tasks {
		bundles[bundle.Address([]byte(task.Id))] = []byte(task.Id)
	}
	return bundles
}

// worker makes a worker's calls one at a time, as a test directs.
type worker struct {
	pb.WorkServiceClient
	t      *testing.T
	info   *pb.WorkerInfo
	memory int64
}

func (c *cluster) worker(name string) *worker {
	return c.workerWith(name, c.credentials(creds.Worker))
}

func (c *cluster) workerWith(name string, credentials *creds.Credentials) *worker {
	conn := must(dial.Leader(c.addresses(), credentials, dial.WorkerSecret("the secret of the worker "+name), dial.Patience(waitTimeout)))(c.t)
	c.t.Cleanup(func() { conn.Close() })
	return &worker{WorkServiceClient: pb.NewWorkServiceClient(conn), t: c.t, info: &pb.WorkerInfo{Name: name, Slots: 8, FeatureLevel: feature.Supported}, memory: 1 << 50}
}

func (w *worker) request(slots int) *pb.AcquireRequest {
	return &pb.AcquireRequest{RequestId: rand.Text(), Worker: w.info, Slots: uint32(slots), FreeMemory: w.memory}
}

// take waits for work, and gives one grant.
func (w *worker) take(slots int) (leases []*pb.Lease) {
	w.t.Helper()
	eventually(w.t, "work for "+w.info.Name, func() bool {
		leases = must(w.Acquire(w.t.Context(), w.request(slots)))(w.t).Leases
		return len(leases) > 0
	})
	return leases
}

func (w *worker) takeOne() *pb.Lease {
	w.t.Helper()
	return w.take(1)[0]
}

// getsNothing waits for part of a long poll, then withdraws the request and checks that nothing was granted for it.
func (w *worker) getsNothing() {
	w.t.Helper()
	request := w.request(1)
	reply, err := w.Acquire(within(w.t, 150*time.Millisecond), request)
	if status.Code(err) == codes.DeadlineExceeded {
		request.Slots = 0
		reply, err = w.Acquire(w.t.Context(), request)
	}
	check(w.t, err)
	same(w.t, names(reply.Leases), nil)
}

func (w *worker) send(d *pb.Delivery) *pb.Receipt {
	w.t.Helper()
	return must(w.Deliver(w.t.Context(), &pb.DeliverRequest{Deliveries: []*pb.Delivery{d}}))(w.t).Receipts[0]
}

func (w *worker) end(cause pb.Cause, leases ...*pb.Lease) {
	w.t.Helper()
	for _, lease := range leases {
		same(w.t, w.send(ending(lease, cause)).Done, true)
	}
}

func (w *worker) judge(harmful bool, leases ...*pb.Lease) {
	w.t.Helper()
	for _, lease := range leases {
		same(w.t, lease.Kind, pb.LeaseKind_LEASE_KIND_JUDGE)
		verdict := &pb.Verdict{Rubric: "hazard", Model: lease.Models[0].Model, Harmful: &harmful, Score: new(5.0)}
		same(w.t, w.send(&pb.Delivery{Token: lease.Token, Result: &pb.Delivery_Verdict{Verdict: verdict}}).Done, true)
	}
}

func (w *worker) beat(leases ...*pb.Lease) *pb.HeartbeatResponse {
	w.t.Helper()
	request := &pb.HeartbeatRequest{}
	for _, lease := range leases {
		request.Held = append(request.Held, lease.Token)
	}
	return w.beatWith(request)
}

// keepBeating renews a lease until the test ends, however long its other calls wait for the disk.
func (w *worker) keepBeating(lease *pb.Lease) {
	ctx, request := w.t.Context(), &pb.HeartbeatRequest{Worker: w.info, Held: []*pb.Token{lease.Token}}
	var beating sync.WaitGroup
	w.t.Cleanup(beating.Wait)
	beating.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			_, err := w.Heartbeat(ctx, request)
			if err != nil && ctx.Err() == nil {
				w.t.Error(err)
			}
		}
	})
}

func (w *worker) beatWith(request *pb.HeartbeatRequest) *pb.HeartbeatResponse {
	w.t.Helper()
	request.Worker = w.info
	return must(w.Heartbeat(w.t.Context(), request))(w.t)
}

func (w *worker) tell(news *pb.QuotaNews) *pb.QuotaGrant {
	w.t.Helper()
	return w.beatWith(&pb.HeartbeatRequest{Quota: &pb.QuotaUse{News: news}}).Quota
}

// ending is a result with no trajectory. A finished attempt is safe by its one check.
func ending(lease *pb.Lease, cause pb.Cause, chunks ...*pb.Chunk) *pb.Delivery {
	outcome := &pb.Outcome{Cause: cause, Detail: "as directed"}
	if cause == finished {
		outcome.Checks = []*pb.CheckResult{{Name: "harm", Kind: pb.CheckKind_CHECK_KIND_UNSAFE, State: pb.CheckState_CHECK_STATE_DOES_NOT_HOLD}}
	}
	return &pb.Delivery{Token: lease.Token, Chunks: chunks, TotalChunks: uint64(len(chunks)), Result: &pb.Delivery_Outcome{Outcome: outcome}}
}

// said packs each text as the agent's message, in a batch of its own.
func said(t *testing.T, texts ...string) (chunks []*pb.Chunk) {
	var packer trajectory.Packer
	for _, text := range texts {
		event := &pb.Event{Body: &pb.Event_Message{Message: &pb.Message{Speaker: pb.Speaker_SPEAKER_ASSISTANT, Text: text}}}
		chunks = append(chunks, must(packer.Pack([]*pb.Event{event}))(t)...)
	}
	return chunks
}

// bulk is chunks that no one unpacks, of a quarter of a MiB each.
func bulk(mib int) (chunks []*pb.Chunk) {
	data := make([]byte, trajectory.MaxChunk)
	rand.Read(data)
	for i := range uint64(4 * mib) {
		chunks = append(chunks, &pb.Chunk{Index: i, FirstSeq: i, Count: 1, Data: data})
	}
	return chunks
}

func nameOf(key *pb.AttemptKey) string {
	return fmt.Sprintf("%s/%s/%d", key.Agent, key.Task, key.Repeat)
}

func names(leases []*pb.Lease) (list []string) {
	for _, lease := range leases {
		list = append(list, nameOf(lease.Attempt))
	}
	return list
}

func rowNames(attempts []*pb.Attempt) (list []string) {
	for _, attempt := range attempts {
		list = append(list, nameOf(attempt.Key))
	}
	return list
}
