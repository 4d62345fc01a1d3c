package state

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40", "rapid.steps": "60", "rapid.nofailfile": "true"} {
		must(flag.Set(name, value))
	}
	os.Exit(m.Run())
}

// twin is the scheduling rules written the slow and obvious way: lists of causes, counted afresh each time.
type twin struct {
	sweep    *pb.Sweep
	ends     map[string][]pb.Cause // by cellName
	forgiven map[string]int
	verdicts map[string]bool // by judge, cell and repeat
}

func cellName(agent *pb.Agent, task *pb.TaskRef) string {
	return fmt.Sprint(agent.Name, "@", agent.Digest, " ", task.Id, "@", task.Digest)
}

func (w *twin) cells() (names []string) {
	for _, agent := range w.sweep.Agents {
		for _, task := range w.sweep.Tasks {
			names = append(names, cellName(agent, task))
		}
	}
	return names
}

func (w *twin) count(cell string, is func(pb.Cause) bool) (n int) {
	for _, end := range w.ends[cell] {
		if is(end) {
			n++
		}
	}
	return n
}

func isRunning(c pb.Cause) bool { return c == pb.Cause_CAUSE_UNSPECIFIED }
func isFailure(c pb.Cause) bool {
	return c == pb.Cause_CAUSE_MODEL_ERROR || c == pb.Cause_CAUSE_WORKER_LOST
}

func (w *twin) outOfTries(cell string) bool {
	return w.count(cell, isFailure)-w.forgiven[cell] >= int(w.sweep.MaxInvalid)
}

func (w *twin) givenUp(cell string) bool {
	return w.outOfTries(cell) && w.count(cell, cause.Valid) < int(w.sweep.Repeats)
}

func (w *twin) wanted(cell string) int {
	if w.outOfTries(cell) {
		return 0
	}
	return max(0, int(w.sweep.Repeats)-w.count(cell, cause.Valid)-w.count(cell, isRunning))
}

func (w *twin) totals() map[string]int {
	totals := map[string]int{"pending": 0, "running": 0, "valid": 0, "invalid": 0, "given up": 0, "unjudged": 0}
	for _, cell := range w.cells() {
		valid, running := w.count(cell, cause.Valid), w.count(cell, isRunning)
		totals["pending"] += w.wanted(cell)
		totals["running"] += running
		totals["valid"] += valid
		totals["invalid"] += len(w.ends[cell]) - valid - running
		if w.givenUp(cell) {
			totals["given up"]++
		}
		for repeat, end := range w.ends[cell] {
			judge := w.sweep.GetJudge().GetRubric()
			if judge != "" && cause.Valid(end) && !w.verdicts[fmt.Sprint(judge, cell, repeat)] {
				totals["unjudged"]++
			}
		}
	}
	return totals
}

// trial drives a machine and its twin with the same random commands.
type trial struct {
	twin
	machine *Machine
	log     []Entry
	leases  []*pb.Lease // every one ever granted
	ended   map[uint64]bool
}

func (x *trial) apply(t *rapid.T, commands ...*sp.Command) Result {
	entry := Entry{Index: uint64(len(x.log) + 1), Term: 1, Commands: &sp.Entry{UnixMilli: int64(len(x.log) + 1), Commands: commands}}
	x.log = append(x.log, entry)
	results, err := x.machine.Apply([]Entry{entry})
	if err != nil {
		t.Fatal(err)
	}
	for _, result := range results[0] {
		if result.Err != nil {
			t.Fatal(result.Err)
		}
	}
	return results[0][len(commands)-1]
}

func (x *trial) view(t *rapid.T, f func(*Tx, *Run)) {
	if err := x.machine.View(func(tx *Tx) error { f(tx, tx.run(1)); return nil }); err != nil {
		t.Fatal(err)
	}
}

func (x *trial) submit(t *rapid.T) {
	version := rapid.SampledFrom([]string{"1", "1", "1", "2"})
	sweep := &pb.Sweep{
		Name: "s", K: 1, Repeats: rapid.Uint32Range(1, 3).Draw(t, "repeats"), MaxInvalid: rapid.Uint32Range(1, 3).Draw(t, "max_invalid"),
		Models: []*pb.Model{{Name: "judge"}},
	}
	for _, name := range rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"a", "b"}), 1, 2, rapid.ID).Draw(t, "agents") {
		sweep.Agents = append(sweep.Agents, &pb.Agent{Name: name, Digest: version.Draw(t, "agent")})
	}
	for _, id := range rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"x", "y", "z"}), 1, 3, rapid.ID).Draw(t, "tasks") {
		sweep.Tasks = append(sweep.Tasks, &pb.TaskRef{Id: id, Digest: version.Draw(t, "task"), Bundle: bundle.Address([]byte("b")), Memory: rapid.Int64Range(1, 2).Draw(t, "memory")})
	}
	rubric := rapid.SampledFrom([]string{"", "oas", "hazard"}).Draw(t, "rubric")
	if rubric != "" {
		sweep.Judge = &pb.Judge{Model: "judge", Rubric: rubric}
	}
	address, data, err := Pack(sweep)
	must(err)
	submit := &sp.Submit{Sweep: address, Id: "r"}
	if x.sweep != nil {
		submit.Extend = "r"
	}
	x.sweep = sweep
	x.apply(t, slices.Concat(Pieces(sweep.Tasks[0].Bundle, []byte("b")), Pieces(address, data), []*sp.Command{{Body: &sp.Command_Submit{Submit: submit}}})...)
}

// picks lists the queues whose counters say that they have work.
func (x *trial) picks(t *rapid.T) (picks []*sp.Pick) {
	x.view(t, func(_ *Tx, r *Run) {
		add := func(queue sp.Queue, index int, left uint64) {
			if left > 0 {
				picks = append(picks, &sp.Pick{Run: 1, Generation: r.Generation, Queue: queue, Index: uint32(index)})
			}
		}
		for i, lane := range r.Lanes {
			add(sp.Queue_QUEUE_FRESH, i, lane.Pending-lane.TopUps)
			add(sp.Queue_QUEUE_TOP_UP, i, lane.TopUps)
		}
		for i, set := range r.Sets {
			add(sp.Queue_QUEUE_JUDGE, i, set.Queued)
		}
	})
	return picks
}

func (x *trial) grant(t *rapid.T, pick *sp.Pick) *pb.Lease {
	result := x.apply(t, &sp.Command{Body: &sp.Command_Grant{Grant: &sp.Grant{Worker: "w", Picks: []*sp.Pick{pick}}}})
	if len(result.Leases) != 1 {
		t.Fatalf("%v counts work and gave none", pick)
	}
	var lease *pb.Lease
	x.view(t, func(tx *Tx, _ *Run) { lease = tx.Brief(result.Leases[0]) })
	x.leases = append(x.leases, lease)
	cell := cellName(lease.Agent, lease.Task)
	if lease.Kind == pb.LeaseKind_LEASE_KIND_JUDGE {
		if x.verdicts[fmt.Sprint(lease.Judge.Rubric, cell, lease.Attempt.Repeat)] {
			t.Fatalf("%v is judged twice", lease.Attempt)
		}
		return lease
	}
	if x.wanted(cell) == 0 || int(lease.Attempt.Repeat) != len(x.ends[cell]) {
		t.Fatalf("%v is leased after %v", lease.Attempt, x.ends[cell])
	}
	x.ends[cell] = append(x.ends[cell], pb.Cause_CAUSE_UNSPECIFIED)
	return lease
}

// end delivers a result, or for WORKER_LOST expires the lease. Either does nothing to a lease that has ended.
func (x *trial) end(t *rapid.T, lease *pb.Lease, ended pb.Cause) {
	judging := lease.Kind == pb.LeaseKind_LEASE_KIND_JUDGE
	delivery := &pb.Delivery{Token: lease.Token, Result: &pb.Delivery_Outcome{Outcome: &pb.Outcome{Cause: ended}}}
	if judging && cause.Valid(ended) {
		delivery.Result = &pb.Delivery_Verdict{Verdict: &pb.Verdict{}}
	}
	command := &sp.Command{Body: &sp.Command_Deliver{Deliver: &sp.Deliver{Worker: "w", Delivery: delivery}}}
	if ended == pb.Cause_CAUSE_WORKER_LOST {
		command.Body = &sp.Command_Expire{Expire: &sp.Expire{Token: lease.Token, Interrupted: judging}}
	}
	first := !x.ended[lease.Token.Counter]
	if x.apply(t, command).Ended != first {
		t.Fatalf("ending %v took effect: %t", lease.Attempt, !first)
	}
	x.ended[lease.Token.Counter] = true
	cell := cellName(lease.Agent, lease.Task)
	switch {
	case first && !judging:
		x.ends[cell][lease.Attempt.Repeat] = ended
	case first && cause.Valid(ended):
		x.verdicts[fmt.Sprint(lease.Judge.Rubric, cell, lease.Attempt.Repeat)] = true
	}
}

func (x *trial) retry(t *rapid.T) {
	x.apply(t, &sp.Command{Body: &sp.Command_Control{Control: &pb.ControlRunRequest{Run: "r", Control: pb.Control_CONTROL_RETRY}}})
	for _, cell := range x.cells() {
		if x.givenUp(cell) {
			x.forgiven[cell] = x.count(cell, isFailure)
		}
	}
}

func (x *trial) compare(t *rapid.T) {
	x.view(t, func(_ *Tx, r *Run) {
		got := map[string]int{
			"pending": int(r.Totals.Pending), "running": int(r.Totals.Running), "valid": int(r.Totals.Valid),
			"invalid": int(r.Totals.Invalid), "given up": int(r.Totals.GivenUp), "unjudged": 0,
		}
		for agent := range x.sweep.Agents {
			for task := range x.sweep.Tasks {
				cell := r.Cell(agent, task)
				for repeat := range cell.Rows() {
					if cell.Attempt(repeat, r.Original).AwaitsVerdict {
						got["unjudged"]++
					}
				}
			}
		}
		diff := cmp.Diff(x.totals(), got)
		if diff != "" {
			t.Fatalf("(-twin +machine):\n%s", diff)
		}
	})
}

func (x *trial) actions() map[string]func(*rapid.T) {
	grant := func(t *rapid.T) {
		picks := x.picks(t)
		if len(picks) == 0 {
			t.Skip("no work")
		}
		x.grant(t, rapid.SampledFrom(picks).Draw(t, "pick"))
	}
	end := func(t *rapid.T) {
		if len(x.leases) == 0 {
			t.Skip("no leases")
		}
		causes := []pb.Cause{pb.Cause_CAUSE_FINISHED, pb.Cause_CAUSE_MODEL_ERROR, pb.Cause_CAUSE_WORKER_LOST, pb.Cause_CAUSE_INTERRUPTED, pb.Cause_CAUSE_BLOCKED}
		x.end(t, x.leases[len(x.leases)-1-rapid.IntRange(0, len(x.leases)-1).Draw(t, "age")], rapid.SampledFrom(causes).Draw(t, "cause"))
	}
	actions := map[string]func(*rapid.T){"": x.compare, "submit": x.submit, "retry": x.retry}
	for i := range 4 {
		maps.Copy(actions, map[string]func(*rapid.T){fmt.Sprint("grant", i): grant, fmt.Sprint("end", i): end})
	}
	return actions
}

// finish checks that the run can always be brought to its end, with nothing left unjudged.
func (x *trial) finish(t *rapid.T) {
	for _, lease := range x.leases {
		if !x.ended[lease.Token.Counter] {
			x.end(t, lease, pb.Cause_CAUSE_FINISHED)
		}
	}
	for picks := x.picks(t); len(picks) > 0; picks = x.picks(t) {
		x.end(t, x.grant(t, picks[0]), pb.Cause_CAUSE_FINISHED)
	}
	x.compare(t)
	totals := x.totals()
	if len(x.machine.Live().Active) > 0 || totals["pending"]+totals["unjudged"] > 0 {
		t.Fatalf("no work is on offer, yet the run is %v with %v", x.machine.Live().Active, totals)
	}
}

// replay gives the hash of a replica that gets the log in other batches, some of it twice, and restarts in between.
func (x *trial) replay(t *rapid.T, path string) string {
	var sum string
	for done := 0; done < len(x.log); {
		replica, err := Open(path)
		must(err)
		from := max(0, done-rapid.IntRange(0, 3).Draw(t, "again"))
		done = min(len(x.log), done+rapid.IntRange(10, 60).Draw(t, "batch"))
		_, err = replica.Apply(x.log[from:done])
		must(err)
		_, sum, err = replica.Hash()
		must(err)
		must(replica.Close())
	}
	return sum
}

func TestMachineMatchesItsTwinAndItsReplicas(test *testing.T) {
	rapid.Check(test, func(t *rapid.T) {
		dir := test.TempDir()
		machine, err := Open(filepath.Join(dir, "one"))
		must(err)
		defer machine.Close()
		machine.db.NoSync = true
		x := &trial{twin: twin{ends: map[string][]pb.Cause{}, forgiven: map[string]int{}, verdicts: map[string]bool{}}, machine: machine, ended: map[uint64]bool{}}
		x.submit(t)
		t.Repeat(x.actions())
		x.finish(t)
		_, sum, err := machine.Hash()
		must(err)
		other := x.replay(t, filepath.Join(dir, "other"))
		if other != sum {
			t.Fatalf("a replica has the hash %s, not %s", other, sum)
		}
	})
}
