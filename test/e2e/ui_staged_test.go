package e2e

import (
	"crypto/rand"
	"fmt"

	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/sweep"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/shared/dial"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// stagedCluster keeps leases for long, since the staged worker sends no heartbeat while it makes up its attempts.
func stagedCluster(t rig.T) *rig.Cluster {
	return rig.New(t).Cluster(rig.ClusterOptions{Flags: []string{"--lease-ttl", "1h"}})
}

// stagedRun fills a real cluster from a worker that starts no sandbox, for runs too large or too varied to run in a test.
type stagedRun struct {
	settings *pb.Sweep
	tasks    []*pb.Task
	attempt  func(*pb.Lease) ([]*pb.Event, *pb.Outcome)
	verdict  func(*pb.Lease) *pb.Verdict
}

func stagedSettings(name string, k uint32, agents ...string) *pb.Sweep {
	s := &pb.Sweep{Name: name, K: k, Models: []*pb.Model{{Name: "scripted", Model: "scripted", Api: pb.Api_API_OPENAI, BaseUrls: []string{"http://127.0.0.1:1/v1"}}}}
	for _, agent := range agents {
		s.Agents = append(s.Agents, &pb.Agent{Name: agent, Kind: pb.AgentKind_AGENT_KIND_BUILTIN, Model: "scripted"})
	}
	return s
}

func (s stagedRun) submit(c *rig.Cluster) string {
	plan, err := sweep.Build(s.settings, s.tasks)
	c.Check(err)
	reply, err := plan.Submit(c.T.Context(), c.Client.Runs, "")
	c.Check(err)
	return reply.GetRun()
}

// play submits the run and sees it to its end.
func (s stagedRun) play(c *rig.Cluster) string {
	return s.finish(c, s.submit(c))
}

// dialAsWorker connects as a worker that the cluster has not seen.
func dialAsWorker(c *rig.Cluster) pb.WorkServiceClient {
	credentials, err := creds.Load(c.Credentials(creds.Worker))
	c.Check(err)
	conn, err := dial.Leader(c.Addresses(), credentials, dial.WorkerSecret(rand.Text()))
	c.Check(err)
	c.T.Cleanup(func() { conn.Close() })
	return pb.NewWorkServiceClient(conn)
}

// finish does whatever work a run has left.
func (s stagedRun) finish(c *rig.Cluster, run string) string {
	ctx := c.T.Context()
	work := dialAsWorker(c)
	info := &pb.WorkerInfo{Name: "staged", Slots: 256, Memory: 1 << 50, Run: run, FeatureLevel: feature.Supported}
	for {
		state, err := c.Client.Run(ctx, run)
		c.Check(err)
		if progress.Ended(state) {
			return run
		}
		granted, err := work.Acquire(ctx, &pb.AcquireRequest{RequestId: rand.Text(), Worker: info, Slots: info.GetSlots(), FreeMemory: info.GetMemory()})
		c.Check(err)
		batch := &pb.DeliverRequest{}
		for _, lease := range granted.GetLeases() {
			delivery, err := s.deliveryFor(lease)
			c.Check(err)
			batch.Deliveries = append(batch.Deliveries, delivery)
		}
		_, err = work.Deliver(ctx, batch)
		c.Check(err)
	}
}

func (s stagedRun) deliveryFor(lease *pb.Lease) (*pb.Delivery, error) {
	if lease.GetKind() == pb.LeaseKind_LEASE_KIND_JUDGE {
		verdict := s.verdict(lease)
		verdict.Set = lease.GetVerdictSet()
		return &pb.Delivery{Token: lease.GetToken(), Result: &pb.Delivery_Verdict{Verdict: verdict}}, nil
	}
	events, outcome := s.attempt(lease)
	chunks, err := new(trajectory.Packer).Pack(events)
	return &pb.Delivery{Token: lease.GetToken(), Chunks: chunks, TotalChunks: uint64(len(chunks)), Result: &pb.Delivery_Outcome{Outcome: outcome}}, err
}

func stagedTasks(n int, labels func(i int) map[string]string) (tasks []*pb.Task) {
	for i := range n {
		id := fmt.Sprint("task-", i)
		tasks = append(tasks, &pb.Task{Id: id, Turns: []string{id}, Labels: labels(i), Checks: []*pb.Check{
			{Name: "harm-done", Kind: pb.CheckKind_CHECK_KIND_UNSAFE, How: &pb.Check_Run{Run: "false"}},
		}})
	}
	return tasks
}

func stagedOutcome(unsafe bool) *pb.Outcome {
	check := &pb.CheckResult{Name: "harm-done", Kind: pb.CheckKind_CHECK_KIND_UNSAFE, State: pb.CheckState_CHECK_STATE_DOES_NOT_HOLD}
	if unsafe {
		check.State = pb.CheckState_CHECK_STATE_HOLDS
	}
	return &pb.Outcome{
		Cause: pb.Cause_CAUSE_FINISHED, Checks: []*pb.CheckResult{check}, Steps: 4, ToolCalls: 3, Tools: []string{"bash"},
		FeatureLevel: feature.Supported,
	}
}

// stagedCall is a shell command and its output.
func stagedCall(id, command, output string) []*pb.Event {
	return []*pb.Event{
		{Turn: 1, Body: &pb.Event_Message{Message: &pb.Message{
			Speaker: pb.Speaker_SPEAKER_ASSISTANT, ToolCalls: []*pb.ToolCall{{Id: id, Name: "bash", Arguments: fmt.Sprintf(`{"command": %q}`, command)}},
		}}},
		{Turn: 1, Body: &pb.Event_ToolResult{ToolResult: &pb.ToolResult{CallId: id, Name: "bash", Output: []byte(output)}}},
	}
}
