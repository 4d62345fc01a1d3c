package faults

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestKillingCoordinatorsCostsNoAttempt(t *testing.T) {
	s := newFixture(t, 3)
	for range 3 {
		s.AddWorker("--slots", "2")
	}
	held, gate := s.submitBlocked(4)
	gate.Await(4)
	flowing := s.submit(1000, func() { time.Sleep(300 * time.Millisecond) }, "")
	s.AwaitRun(flowing, "attempts flow", func(r *pb.Run) bool { return r.GetValid() > 0 })

	leader := s.Leader()
	leader.Kill()
	s.expectWithin("leases flowed again", s.firstLease(flowing, time.Now(), func(*pb.Attempt) bool { return true }), 5*time.Second)
	leader.Start()
	s.AwaitMembers()

	for _, n := range s.Coordinators {
		n.Kill()
	}
	gate.Open()
	s.Eventually("the attempts end without a leader", func() bool {
		running := 0.0
		for _, w := range s.Workers {
			running += w.Metrics()["gauntlet_worker_running"]
		}
		return running == 0
	})
	for _, n := range s.Coordinators {
		n.Start()
	}
	restarted := time.Now()
	s.AwaitMembers()
	s.expectWithin("after a full restart, leases flowed", s.firstLease(flowing, restarted, func(*pb.Attempt) bool { return true }), 5*time.Second)

	s.expectCauses(s.AwaitFinish(held), causes{"finished": 4})
	s.Must("pause", flowing)
	run := s.AwaitRun(flowing, "its attempts end", func(r *pb.Run) bool { return r.GetRunning() == 0 })
	s.expectCauses(run, causes{"finished": run.GetValid()})
	s.AwaitNoContainers()
}

func TestKillingTheLeaderAndThenAWorkerCutsOffOnlyThatWorkersAttempts(t *testing.T) {
	s := newFixture(t, 3, "--lease-ttl", "6s")
	victim := s.AddWorker("--slots", "2")
	s.AddWorker("--slots", "2")
	id, gate := s.submitBlocked(6)
	gate.Await(4)

	began := time.Now()
	added := s.AddWorker("--slots", "2")
	s.expectWithin("a new worker had work", s.firstLease(id, began, func(a *pb.Attempt) bool { return a.GetWorker() == added.Name }), 2*time.Second)
	gate.Await(6)
	s.awaitStoredResults(id)
	before := s.Attempts(id)

	s.Leader().Kill()
	victim.Kill()
	gate.Open()
	s.expectCauses(s.AwaitFinish(id), causes{"finished": 6})
	s.expectResumes(id, 2)
	for i, a := range s.Attempts(id) {
		cut := a.GetResumes() > 0
		if cut != (before[i].GetWorker() == victim.Name) {
			t.Errorf("%s was killed, and: %v", victim.Name, a)
		}
	}
	s.AwaitNoContainers()
}

func TestResultsSurviveTheLossOfEveryDiskInTurn(t *testing.T) {
	s := newFixture(t, 3)
	worker := s.AddWorker()
	id := s.submit(3, func() {}, "")
	s.expectCauses(s.AwaitFinish(id), causes{"finished": 3})
	everything := func() []any {
		all := []any{s.Must("report", id, "--json")}
		for _, a := range s.Attempts(id) {
			all = append(all, a, s.Events(id, a.GetKey()))
		}
		return all
	}
	before := everything()

	worker.Wipe()
	for _, n := range s.Coordinators {
		n.Wipe()
		s.Eventually("the others lead", func() bool { return s.Leader() != n })
		n.Start()
		s.AwaitMembers()
		s.awaitReplicated(id)
	}
	diff := cmp.Diff(before, everything(), protocmp.Transform())
	if diff != "" {
		t.Errorf("-before +after:\n%s", diff)
	}
}

func TestFiveMembersSurviveTheLossOfTwo(t *testing.T) {
	s := newFixture(t, 5)
	s.AddWorker("--slots", "2")
	id, gate := s.submitBlocked(4)
	gate.Await(2)

	first := s.Leader()
	first.Kill()
	s.Eventually("another member leads", func() bool { return s.Leader() != first })
	s.Leader().Kill()
	gate.Open()
	s.expectCauses(s.AwaitFinish(id), causes{"finished": 4})
}
