package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/resumed"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

const (
	// The long run has this many rounds of kills, and the short one has one. A round kills six processes.
	longKillRounds = 10
	// maxPaidAgain is the target for the calls that one cut wastes, on average. One of them is the call in flight.
	maxPaidAgain = 1.2

	killedWorkers = 3
	killedSlots   = 2
	killedTasks   = killedWorkers * killedSlots
	keyVariable   = "SCRIPTED_KEY"
)

func TestKillsCostOnlyTheCallsWhoseRepliesWereNotStored(t *testing.T) {
	k := startKilledSweep(t)
	rounds := 1
	if rig.Long() {
		rounds = longKillRounds
	}
	kills := []func(){k.restartWorker, k.replaceWorker, k.killLeader, k.killLeaderAndWorker, k.replaceWorker}
	for range rounds {
		for _, i := range k.rand.Perm(len(kills)) {
			k.keepBusy()
			kills[i]()
		}
	}
	run := k.AwaitFinish(k.run)
	attempts := k.Attempts(k.run)
	k.expectEachCellCounted(run, attempts)

	calls := k.model.received()
	used, resumes, resumedAttempts := 0, 0, 0
	for _, a := range attempts {
		used += k.expectWholeTrajectory(a, calls)
		resumes += int(a.GetResumes())
		resumedAttempts += min(int(a.GetResumes()), 1)
	}
	if resumes == 0 {
		t.Error("no attempt was resumed")
	}
	// A cut that meets an attempt before its lease's first call costs nothing. Leaving those out can only raise the average.
	cuts := countLeases(calls) - int(run.GetValid())
	paidAgain := len(calls) - used
	average := float64(paidAgain) / float64(cuts)
	t.Logf("%d kills of workers and %d of leaders; %d valid attempts, of which %d were resumed %d times in all; %d topped up",
		k.workerKills, k.leaderKills, run.GetValid(), resumedAttempts, resumes, run.GetInvalid())
	t.Logf("the model received %d calls, and %d are in valid attempts: %d paid again in %d cuts, or %.2f a cut (target %v)",
		len(calls), used, paidAgain, cuts, average, maxPaidAgain)
	t.Logf("that is %.2f for each attempt that was cut, however often", float64(paidAgain)/float64(resumedAttempts+int(run.GetInvalid())))
	// A few cuts give no steady average, and on a busy machine a reply takes longer to store.
	if rig.Long() && average > maxPaidAgain {
		t.Fail()
	}
}

// killedSweep is a run of a random model, on a cluster whose processes are killed.
type killedSweep struct {
	*fixture
	rand     *rand.Rand
	model    *randomModel
	modelURL string
	run      string
	repeats  int

	workerKills, leaderKills int
}

func startKilledSweep(t *testing.T) *killedSweep {
	k := &killedSweep{
		fixture: newFixture(t, 3, "--lease-ttl", "4s"),
		rand:    rand.New(rand.NewPCG(seed(t), 0)),
		model:   &randomModel{rand: rand.New(rand.NewPCG(seed(t), 1))},
		repeats: 1,
	}
	k.modelURL = k.Model(k.model.answer)
	for range killedWorkers {
		k.startWorker(k.NewWorker("--slots", fmt.Sprint(killedSlots), "--key", keyVariable+"="+k.modelURL))
	}
	k.run = k.Submit(k.writeSweep())
	return k
}

func (k *killedSweep) writeSweep() string {
	// The canary in the briefing tells the model which attempt calls it.
	const task = task + "\ncanaries: [attempt]\nbriefing: '" + attemptLabel + "{{canary.attempt}}'\nsetup: touch done"
	return k.Sweep("killed", killedTasks, task, fmt.Sprintf(`k: %d
max_invalid: 50
models: {m: {api: openai, base_url: %q, model: scripted, api_key_env: %s}}
agents: [{name: a, kind: builtin, model: m}]`, k.repeats, k.modelURL, keyVariable))
}

// keepBusy adds a repeat when no attempt is left to lease, so that the run outlasts the kills on any machine.
func (k *killedSweep) keepBusy() {
	run := k.AwaitRun(k.run, "the leader answers", func(*pb.Run) bool { return true })
	if run.GetPending() == 0 {
		k.repeats++
		k.Must("submit", k.writeSweep(), "--extend", k.run)
	}
}

// startWorker gives each process a key of its own, by which the model tells its callers apart.
func (k *killedSweep) startWorker(n *rig.Node) {
	n.Env = []string{fmt.Sprintf("%s=%s-fake-key-%d", keyVariable, n.Name, k.workerKills)}
	n.Start()
}

// awaitVictim returns a worker that has lately called the model. It does so at a random moment after the call, so that a
// kill may come at any point of a step.
func (k *killedSweep) awaitVictim() *rig.Node {
	const callsBetweenKills = 8
	enough := len(k.model.received()) + callsBetweenKills
	k.Eventually("the model is called", func() bool {
		k.keepBusy()
		return len(k.model.received()) >= enough
	})
	name, _, _ := strings.Cut(k.model.received()[enough-1].key, "-")
	time.Sleep(time.Duration(k.rand.Int64N(int64(maxLatency))))
	return k.Workers[slices.IndexFunc(k.Workers, func(n *rig.Node) bool { return n.Name == name })]
}

// restartWorker kills a worker, which comes back with its spool.
func (k *killedSweep) restartWorker() {
	worker := k.awaitVictim()
	worker.Kill()
	k.workerKills++
	k.startWorker(worker)
}

// replaceWorker kills a worker whose spool is lost with it, as when a host is gone for good.
func (k *killedSweep) replaceWorker() {
	worker := k.awaitVictim()
	worker.Wipe()
	worker.RemoveUnstarted()
	k.workerKills++
	k.startWorker(worker)
}

func (k *killedSweep) killLeader() {
	k.awaitVictim()
	leader := k.Leader()
	leader.Kill()
	k.leaderKills++
	leader.Start()
	k.AwaitMembers()
}

func (k *killedSweep) killLeaderAndWorker() {
	leader := k.Leader()
	worker := k.awaitVictim()
	leader.Kill()
	worker.Kill()
	k.leaderKills++
	k.workerKills++
	leader.Start()
	k.startWorker(worker)
	k.AwaitMembers()
}

func (k *killedSweep) expectEachCellCounted(run *pb.Run, attempts []*pb.Attempt) {
	listed, counted := map[string]int{}, map[string]int{}
	for _, a := range attempts {
		task := a.GetKey().GetTask()
		if int(a.GetKey().GetRepeat()) != listed[task] {
			k.t.Errorf("%v follows a gap in the numbers, or is listed twice", a.GetKey())
		}
		listed[task]++
		if a.GetCounted() && a.GetPass() {
			counted[task]++
		}
	}
	for i := range killedTasks {
		got := counted[fmt.Sprint("t", i)]
		if got != k.repeats {
			k.t.Errorf("t%d has %d counted attempts that passed, want %d", i, got, k.repeats)
		}
	}
	if int(run.GetValid()) != killedTasks*k.repeats || int(run.GetValid()+run.GetInvalid()) != len(attempts) {
		k.t.Errorf("%d attempts are listed, and the run ended as %v", len(attempts), run)
	}
}

// expectWholeTrajectory compares an attempt with the calls that the model received, and returns how many replies it holds.
func (k *killedSweep) expectWholeTrajectory(a *pb.Attempt, calls []modelCall) int {
	events := k.Events(k.run, a.GetKey())
	if a.GetStatus() != pb.Status_STATUS_VALID {
		// A worker that comes back after its attempt has been resumed delivers the rest of its spool as another repeat.
		isLate := strings.Contains(a.GetOutcome().GetDetail(), "itself was resumed")
		if slices.ContainsFunc(events, isReply) && !isLate {
			k.t.Errorf("an attempt with stored replies was rolled again: %v", a)
		}
		return 0
	}
	var usage pb.Usage
	var serials []string
	starts, resumes, results := 0, 0, 0
	for _, e := range resumed.Standing(events) {
		switch {
		case e.GetStart() != nil:
			starts++
		case e.GetResume() != nil:
			resumes++
		case isReply(e):
			serials = append(serials, e.GetMessage().GetText())
			k.expectLastCallOfItsStep(a, e.GetMessage(), len(serials), calls)
			usage.InputTokens += e.GetMessage().GetUsage().GetInputTokens()
			usage.OutputTokens += e.GetMessage().GetUsage().GetOutputTokens()
		case e.GetToolResult() != nil:
			// Each command adds its reply's number to a file, and prints the file. That shows the state to have been rebuilt.
			results++
			output := e.GetToolResult().GetOutput()
			if !slices.Equal(strings.Fields(string(output)), serials) {
				k.t.Errorf("%v: after the replies %v, the sandbox holds %q", a.GetKey(), serials, output)
			}
		}
	}
	steps := len(serials)
	// A lease that dies before it has stored anything leaves no mark.
	if starts != 1 || results != steps-1 || int(a.GetOutcome().GetSteps()) != steps || resumes > int(a.GetResumes()) {
		k.t.Errorf("the trajectory has %d starts, %d replies, %d results and %d resumes: %v", starts, steps, results, resumes, a)
	}
	recorded := a.GetOutcome().GetUsage()
	if len(recorded) != 1 || int(recorded[0].GetCalls()) != steps ||
		recorded[0].GetInputTokens() != usage.GetInputTokens() || recorded[0].GetOutputTokens() != usage.GetOutputTokens() {
		k.t.Errorf("%v has the usage %v, and its %d replies have %v", a.GetKey(), recorded, steps, &usage)
	}
	return steps
}

// expectLastCallOfItsStep requires a stored reply to have the step's number, and the model never to have been asked for
// that step again.
func (k *killedSweep) expectLastCallOfItsStep(a *pb.Attempt, reply *pb.Message, step int, calls []modelCall) {
	i := slices.IndexFunc(calls, func(c modelCall) bool { return c.serial == reply.GetText() })
	if i < 0 || calls[i].step != step || int(reply.GetStep()) != step {
		k.t.Fatalf("%v has this as its step %d: %v", a.GetKey(), step, reply)
	}
	for _, later := range calls[i+1:] {
		if later.attempt == calls[i].attempt && later.step <= step {
			k.t.Errorf("%v has stored the reply to %+v, and then paid for %+v", a.GetKey(), calls[i], later)
		}
	}
}

func isReply(e *pb.Event) bool { return e.GetMessage().GetSpeaker() == pb.Speaker_SPEAKER_ASSISTANT }
