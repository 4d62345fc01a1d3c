package traffic

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/resumed"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/shared/dial"
	"github.com/gauntlet-grid/gauntlet/test/faults/internal/history"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

const (
	markTopic = "mark"
	// settleTimeout is how long replicas get to catch up, and workers to clean up, before their state is taken as final.
	settleTimeout = time.Minute
)

// Finish lets the runs under way end, stops the traffic, and reads back all that the cluster holds. It checks nothing:
// a run that does not finish is recorded as it stands.
func (t *Traffic) Finish() *history.History {
	t.finishing.Store(true)
	giveUp := time.AfterFunc(rig.Timeout, t.stop)
	defer giveUp.Stop()
	t.submitters.Wait()
	t.stopAndWait()

	c := t.cluster
	h := &history.History{Leases: t.leases, Sightings: slices.Collect(maps.Values(t.sightings))}
	t.settle(func() bool {
		h.Containers = c.Containers()
		return len(h.Containers) == 0
	})
	for _, run := range t.runs {
		h.Runs = append(h.Runs, t.readRun(run))
	}
	listed, err := c.Client.Runs.ListRuns(c.T.Context(), &pb.ListRunsRequest{})
	c.Check(err)
	h.RunsListed = len(listed.GetRuns())
	t.settle(func() bool {
		h.Replicas = t.replicas()
		return !slices.ContainsFunc(h.Replicas, func(r history.Replica) bool { return r.Index != h.Replicas[0].Index })
	})
	return h
}

// settle waits until settled returns true, but carries on without it after settleTimeout.
func (t *Traffic) settle(settled func() bool) {
	began := time.Now()
	t.cluster.Eventually("the cluster settles", func() bool { return settled() || time.Since(began) > settleTimeout })
}

func (t *Traffic) readRun(run history.Run) history.Run {
	c := t.cluster
	progress, err := c.Client.Run(c.T.Context(), run.ID)
	if err != nil {
		c.T.Logf("run %s: %v", run.ID, err)
		return run
	}
	run.Finished = progress.GetState() == pb.RunState_RUN_STATE_FINISHED
	run.StatusValid = int(progress.GetValid())
	if !run.Finished {
		c.T.Logf("unfinished: %v", progress)
	}
	text, err := c.Client.Report(c.T.Context(), &pb.GetReportRequest{Run: run.ID})
	c.Check(err)
	var report struct{ Agents []struct{ Valid int } }
	c.Check(json.Unmarshal(text, &report))
	for _, agent := range report.Agents {
		run.ReportValid += agent.Valid
	}
	for _, attempt := range c.Attempts(run.ID) {
		if attempt.GetStatus() != pb.Status_STATUS_PENDING {
			run.Attempts = append(run.Attempts, t.readAttempt(run.ID, attempt))
		}
	}
	return run
}

func (t *Traffic) readAttempt(run string, attempt *pb.Attempt) history.Attempt {
	a := attemptOf(run, attempt)
	request := &pb.ReadTrajectoryRequest{Run: run, Attempt: attempt.GetKey()}
	var events []*pb.Event
	for event, err := range t.cluster.Client.Events(t.cluster.T.Context(), request) {
		if err != nil {
			a.ReadError = err.Error()
			break
		}
		if event.GetSeq() != uint64(len(events)) {
			a.ReadError = "its events are misnumbered"
		}
		events = append(events, event)
	}
	standing := resumed.Standing(events)
	a.Marks = make([]string, len(events))
	for i, event := range events {
		if slices.Contains(standing, event) {
			a.Marks[i] = markOf(event)
		}
	}
	return a
}

// markOf returns the short text by which the history knows an event. It is empty for events that the validator ignores.
func markOf(e *pb.Event) string {
	switch {
	case e.GetStart() != nil:
		return "start"
	case e.GetEnd() != nil:
		return "end"
	case e.GetNote().GetTopic() == markTopic:
		return string(e.GetNote().GetText())
	}
	return strings.TrimSpace(string(e.GetToolResult().GetOutput()))
}

func (t *Traffic) replicas() (replicas []history.Replica) {
	c := t.cluster
	admin, err := creds.Load(c.Credentials(creds.Admin))
	c.Check(err)
	for _, node := range c.Coordinators {
		conn, err := dial.Member(node.Address, admin)
		c.Check(err)
		// A member that does not answer has no hash, which the validator objects to.
		replica, _ := pb.NewClusterServiceClient(conn).GetReplica(c.T.Context(), &pb.GetReplicaRequest{Hash: true})
		conn.Close()
		replicas = append(replicas, history.Replica{Name: node.Name, Index: replica.GetAppliedIndex(), Hash: replica.GetHash()})
	}
	return replicas
}
