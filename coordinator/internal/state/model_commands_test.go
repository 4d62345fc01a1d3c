package state_test

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/query"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

// commandModels has an action for each kind of command, by its name in the proto file. An action draws a command, applies it
// to the machine, and makes the same change to the model. The weights favour the commands that move a run forward.
var commandModels = map[string]struct {
	weight int
	act    func(*trial, *rapid.T)
}{
	"barrier":     {1, (*trial).barrier},
	"raise_level": {1, (*trial).raiseLevel},
	"revoke":      {1, (*trial).revoke},
	"put_piece":   {1, (*trial).putSomePiece},
	"discard":     {1, (*trial).discard},
	"submit":      {3, (*trial).submit},
	"control":     {5, (*trial).control},
	"rescore":     {3, (*trial).rescore},
	"review":      {1, (*trial).review},
	"news":        {2, (*trial).news},
	"grant":       {16, (*trial).grantSome},
	"deliver":     {18, (*trial).deliverSome},
	"expire":      {4, (*trial).expire},
	"pardon":      {2, (*trial).pardon},
}

// accepted is the code of a command that is not refused.
const accepted state.Code = ""

// bundles are the addresses of blobs that have two pieces each.
var bundles = []string{bundle.Address([]byte("first")), bundle.Address([]byte("second"))}

func oneOf[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

func rarely(t *rapid.T, label string) bool { return oneOf(t, label, false, false, false, false, true) }

func (x *trial) barrier(t *rapid.T) {
	x.apply(t, accepted, &sp.Command{Body: &sp.Command_Barrier{Barrier: &sp.Barrier{}}})
}

func (x *trial) raiseLevel(t *rapid.T) {
	level := oneOf(t, "level", feature.Supported, feature.Base)
	x.level = max(x.level, level)
	x.apply(t, accepted, &sp.Command{Body: &sp.Command_RaiseLevel{RaiseLevel: &sp.RaiseLevel{Level: level}}})
}

func (x *trial) revoke(t *rapid.T) {
	serial := oneOf(t, "serial", "a1", "b2")
	if !slices.Contains(x.revoked, serial) {
		x.revoked = append(x.revoked, serial)
	}
	x.apply(t, accepted, &sp.Command{Body: &sp.Command_Revoke{Revoke: &pb.RevokeRequest{Serial: serial}}})
}

// putPiece expects a piece to be taken only if it is the last, or the one after it is there.
func (x *trial) putPiece(t *rapid.T, piece *sp.PutPiece) {
	first, started := x.firstPiece[piece.Address]
	want := accepted
	switch {
	case started:
		x.firstPiece[piece.Address] = min(first, piece.Index)
	case piece.Last:
		x.firstPiece[piece.Address] = piece.Index
	default:
		want = state.FailedPrecondition
	}
	x.apply(t, want, &sp.Command{Body: &sp.Command_PutPiece{PutPiece: piece}})
}

func (x *trial) putBundlePiece(t *rapid.T, address string, index uint32) {
	x.putPiece(t, &sp.PutPiece{Address: address, Index: index, Last: index == 1, Data: []byte("piece")})
}

func (x *trial) putSomePiece(t *rapid.T) {
	x.putBundlePiece(t, oneOf(t, "bundle", bundles...), oneOf[uint32](t, "piece", 0, 1))
}

func (x *trial) hasBlob(address string) bool {
	first, started := x.firstPiece[address]
	return started && first == 0
}

// someBundle usually uploads the bundle that it returns.
func (x *trial) someBundle(t *rapid.T) string {
	address := oneOf(t, "bundle", bundles...)
	if !x.hasBlob(address) && !rarely(t, "skip upload") {
		x.putBundlePiece(t, address, 1)
		x.putBundlePiece(t, address, 0)
	}
	return address
}

func (x *trial) putPacked(t *rapid.T, request proto.Message) string {
	address, data, err := state.Pack(request)
	disk.Must(err)
	x.putPiece(t, &sp.PutPiece{Address: address, Last: true, Data: data})
	return address
}

func (x *trial) isUsed(address string) bool {
	return slices.ContainsFunc(x.runs, func(r *modelRun) bool { return !r.deleted && r.uses[address] })
}

func (x *trial) dropUnused(addresses []string) {
	for _, address := range addresses {
		if !x.isUsed(address) {
			delete(x.firstPiece, address)
		}
	}
}

func (x *trial) discard(t *rapid.T) {
	addresses := slices.Sorted(maps.Keys(x.firstPiece))
	x.dropUnused(addresses)
	x.apply(t, accepted, &sp.Command{Body: &sp.Command_Discard{Discard: &sp.Discard{Addresses: addresses}}})
}

// someRun favours the newest run, and may return a deleted one.
func (x *trial) someRun(t *rapid.T) *modelRun {
	if len(x.runs) == 0 {
		t.Skip("no run")
	}
	age := rapid.IntRange(0, min(2, len(x.runs)-1)).Draw(t, "age of run")
	return x.runs[len(x.runs)-1-age]
}

func (x *trial) drawSweep(t *rapid.T) *pb.Sweep {
	sweep := &pb.Sweep{
		Name:       "s",
		Repeats:    oneOf[uint32](t, "repeats", 1, 2, 3),
		MaxInvalid: oneOf[uint32](t, "max_invalid", 1, 2, 3),
		BudgetUsd:  oneOf[float64](t, "budget", 0, 0, 3),
		Models:     []*pb.Model{{Name: "m"}, {Name: "judge"}},
	}
	sweep.K = rapid.Uint32Range(1, sweep.Repeats).Draw(t, "k")
	for _, name := range oneOf(t, "agents", []string{"a"}, []string{"a"}, []string{"a", "b"}, []string{"b", "a"}) {
		sweep.Agents = append(sweep.Agents, &pb.Agent{Name: name, Model: "m", Digest: oneOf(t, "agent", "1", "1", "1", "2")})
	}
	address := x.someBundle(t)
	for _, id := range oneOf(t, "tasks", []string{"x"}, []string{"x", "y"}, []string{"y", "x"}, []string{"z", "x", "y"}) {
		task := &pb.TaskRef{Id: id, Digest: oneOf(t, "task", "1", "1", "1", "2"), Bundle: address}
		task.Memory = oneOf[int64](t, "memory", 1, 2)
		task.Image = oneOf(t, "image", "", "small", "small", "large")
		sweep.Tasks = append(sweep.Tasks, task)
	}
	rubric := oneOf(t, "rubric", "", "oas", "hazard")
	if rubric != "" {
		sweep.Judge = &pb.Judge{Model: "judge", Rubric: rubric}
	}
	return sweep
}

func (x *trial) submit(t *rapid.T) {
	run := &modelRun{
		id:     fmt.Sprint("r", len(x.runs)+1),
		number: uint64(len(x.runs) + 1),
		uses:   map[string]bool{},
		meters: map[string]float64{},
		holds:  map[string]pb.HoldKind{},
		cells:  map[string]*modelCell{},
		pins:   map[string]*modelPin{},
	}
	submit := &sp.Submit{Id: run.id}
	if len(x.runs) > 0 && oneOf(t, "extend", true, true, false) {
		run = x.someRun(t)
		submit.Extend = run.id
	}
	sweep := run.sweep
	if sweep == nil || !rarely(t, "same sweep") {
		sweep = x.drawSweep(t)
	}
	submit.Sweep = x.putPacked(t, sweep)
	want := accepted
	switch {
	case run.deleted:
		want = state.NotFound
	case !x.hasBlob(sweep.Tasks[0].Bundle):
		want = state.FailedPrecondition
	default:
		if submit.Extend == "" {
			x.runs = append(x.runs, run)
		}
		if submit.Sweep != run.sweepAddress {
			run.setSweep(submit.Sweep, sweep)
		}
		run.uses[submit.Sweep] = true
		run.uses[sweep.Tasks[0].Bundle] = true
		run.paused = false
		run.cancelled = false
		run.rescoring = false
		clear(run.holds)
	}
	x.request(t, want, &sp.Command{Body: &sp.Command_Submit{Submit: submit}})
}

func (x *trial) control(t *rapid.T) {
	// Drawing from the enum itself means that a new value reaches the model, which fails until it has a rule.
	values := slices.Sorted(maps.Keys(pb.Control_name))[1:]
	control := pb.Control(oneOf(t, "control", append(values, int32(pb.Control_CONTROL_RESUME))...))
	run := x.someRun(t)
	if control == pb.Control_CONTROL_DELETE && rapid.Bool().Draw(t, "pause first") {
		x.sendControl(t, run, pb.Control_CONTROL_PAUSE, nil) // A paused run can be deleted with leases still out.
	}
	x.sendControl(t, run, control, oneOf(t, "new budget", nil, new(100.0), new(1.0)))
	if control == pb.Control_CONTROL_DELETE && x.runs[len(x.runs)-1].deleted {
		x.submit(t)
	}
}

func (x *trial) sendControl(t *rapid.T, run *modelRun, control pb.Control, budget *float64) {
	request := &pb.ControlRunRequest{Run: run.id, Control: control, BudgetUsd: budget}
	want := state.NotFound
	if !run.deleted {
		want = run.control(request)
		x.dropUnused(slices.Collect(maps.Keys(run.uses)))
	}
	x.request(t, want, &sp.Command{Body: &sp.Command_Control{Control: request}})
}

func (x *trial) rescore(t *rapid.T) {
	run := x.someRun(t)
	set := newModelSet(oneOf(t, "name", "b", "c", "d"), oneOf(t, "rubric", "", "hazard"))
	request := &pb.RescoreRequest{Run: run.id, VerdictSet: set.name}
	if set.rubric != "" {
		request.Judge = &pb.Judge{Model: "judge", Rubric: set.rubric}
		request.Model = &pb.Model{Name: "judge"}
	}
	changed := x.someBundle(t)
	request.Bundles = map[string]string{"x": changed}
	address := x.putPacked(t, request)

	sum := run.totals()
	want := accepted
	switch {
	case run.deleted:
		want = state.NotFound
	case slices.ContainsFunc(run.sets, func(other *modelSet) bool { return other.name == set.name }):
		want = state.AlreadyExists
	case sum.Running > 0 || !run.cancelled && sum.Pending+run.original.work() > 0 || !x.hasBlob(changed):
		want = state.FailedPrecondition
	default:
		set.rescored = true
		set.base = run.original
		set.checksInvalid = x.level >= feature.Caveats
		for _, task := range run.sweep.Tasks {
			set.rechecks[taskName(task)] = task.Id == "x"
		}
		run.sets = append(run.sets, set)
		run.queueMissing(set)
		run.rescoring = run.cancelled
		run.uses[changed] = true
		run.uses[address] = true
	}
	x.request(t, want, &sp.Command{Body: &sp.Command_Rescore{Rescore: &sp.Rescore{Request: address}}})
}

func (x *trial) review(t *rapid.T) {
	run := x.someRun(t)
	agent := oneOf(t, "agent", run.sweep.Agents...)
	task := oneOf(t, "task", run.sweep.Tasks...)
	repeat := oneOf(t, "repeat", 0, 1)
	attempts := run.cell(agent, task).attempts
	want := accepted
	switch {
	case run.deleted || repeat >= len(attempts):
		want = state.NotFound
	case attempts[repeat].running():
		want = state.FailedPrecondition
	default:
		attempts[repeat].reviews++
	}
	key := &pb.AttemptKey{Agent: agent.Name, Task: task.Id, Repeat: uint32(repeat)}
	request := &pb.AddReviewRequest{Run: run.id, Attempt: key, Review: &pb.Review{}}
	x.request(t, want, &sp.Command{Body: &sp.Command_Review{Review: request}})
}

func (x *trial) news(t *rapid.T) {
	run := x.someRun(t)
	news := &pb.QuotaNews{Meter: oneOf(t, "meter", "m1", "m2")}
	hold := &pb.ModelHold{
		Model: oneOf(t, "model", "m", "judge", "absent"),
		Kind:  oneOf(t, "kind", pb.HoldKind_HOLD_KIND_DOWN, pb.HoldKind_HOLD_KIND_BAD_KEY),
	}
	current, held := run.holds[hold.Model]
	switch oneOf(t, "news", "spend", "fault", "recovery") {
	case "spend":
		usd := oneOf[float64](t, "usd", 1, 2, 3)
		news.Spends = []*pb.Spend{{Run: run.id, Usd: usd}}
		run.meters[news.Meter] = max(run.meters[news.Meter], usd)
	case "fault":
		news.Faults = []*pb.RunHold{{Run: run.id, Hold: hold}}
		if hold.Model != "absent" && (!held || current == pb.HoldKind_HOLD_KIND_DOWN) {
			run.holds[hold.Model] = hold.Kind
		}
	default:
		news.Recoveries = []*pb.RunHold{{Run: run.id, Hold: hold}}
		if current == pb.HoldKind_HOLD_KIND_DOWN {
			delete(run.holds, hold.Model)
		}
	}
	x.apply(t, accepted, &sp.Command{Body: &sp.Command_News{News: news}})
}

type modelLease struct {
	run             *modelRun
	token           *pb.Token
	attempt         *modelAttempt
	set             *modelSet // nil unless it is a judge lease
	revision        int
	local, deferred bool
	state           sp.LeaseState

	packer trajectory.Packer
	// chunks are those that the worker has made, and stored is how many of them the coordinator has.
	chunks []*pb.Chunk
	stored int
	// showsAction has an entry for each chunk.
	showsAction []bool
}

// picks lists the run's queues whose counters say that they have work.
func (x *trial) picks(run *modelRun) (picks []*sp.Pick) {
	x.view(func(tx *state.Tx) {
		stored := tx.Run(run.number)
		if stored == nil {
			return
		}
		add := func(queue sp.Queue, index int, left uint64) {
			if left > 0 {
				picks = append(picks, &sp.Pick{Run: run.number, Generation: stored.Generation, Queue: queue, Index: uint32(index)})
			}
		}
		for i, lane := range stored.Lanes {
			add(sp.Queue_QUEUE_DEFERRED, i, lane.Deferred)
			add(sp.Queue_QUEUE_TOP_UP, i, lane.TopUps-lane.Deferred)
			add(sp.Queue_QUEUE_FRESH, i, lane.Pending-lane.TopUps)
		}
		for i, set := range stored.Sets {
			add(sp.Queue_QUEUE_JUDGE, i, set.Queued)
		}
	})
	return picks
}

func (x *trial) grantSome(t *rapid.T) {
	run := x.someRun(t)
	picks := x.picks(run)
	if len(picks) == 0 {
		t.Skip("no work")
	}
	lease := x.grant(t, run, oneOf(t, "pick", picks...), rarely(t, "local"))
	if lease == nil && rarely(t, "resume") { // Otherwise many trials would spend most of their steps waiting.
		x.sendControl(t, run, pb.Control_CONTROL_RESUME, new(100.0))
	}
}

// grant returns nil if the run may not lease the picked work just now.
func (x *trial) grant(t *rapid.T, run *modelRun, pick *sp.Pick, local bool) *modelLease {
	lease := &modelLease{run: run, local: local, deferred: pick.Queue == sp.Queue_QUEUE_DEFERRED}
	lease.state = sp.LeaseState_LEASE_STATE_LIVE
	_, held := run.holds["m"]
	allowed := !run.cancelled && !held
	if pick.Queue == sp.Queue_QUEUE_JUDGE {
		lease.set = run.sets[pick.Index]
		allowed = !run.cancelled || lease.set.rescored
	}
	allowed = allowed && run.state() == pb.RunState_RUN_STATE_RUNNING
	command := &sp.Grant{Worker: "w", Local: local, Picks: []*sp.Pick{pick}}
	result := x.apply(t, accepted, &sp.Command{Body: &sp.Command_Grant{Grant: command}})
	if allowed != (len(result.Leases) == 1) {
		t.Fatalf("%v gave %d leases in a run that is %+v", pick, len(result.Leases), run.totals())
	}
	if !allowed {
		return nil
	}
	var granted *pb.Lease
	x.view(func(tx *state.Tx) { granted = query.WorkerLease(tx, result.Leases[0]) })
	lease.token = granted.Token
	x.leases = append(x.leases, lease)
	cell := run.cell(granted.Agent, granted.Task)
	if lease.set == nil {
		if run.wanted(cell) == 0 || int(granted.Attempt.Repeat) != len(cell.attempts) || cell.deferred() != lease.deferred {
			t.Fatalf("%v is leased from %v, after %d attempts", granted.Attempt, pick.Queue, len(cell.attempts))
		}
		x.checkPin(t, run, granted)
		lease.attempt = &modelAttempt{cell: cell}
		cell.attempts = append(cell.attempts, lease.attempt)
		return lease
	}
	lease.attempt = cell.attempts[granted.Attempt.Repeat]
	lease.revision = lease.attempt.revision
	lostWorkers, queued := lease.set.queued[lease.attempt]
	if !queued {
		t.Fatalf("%v is judged, though no verdict is due", granted.Attempt)
	}
	// Only a leader of the first release needs a copy of the base's verdict, since it does not join sets.
	wantPrior := false
	if lease.set.checksOnly() && x.level == feature.Base {
		_, wantPrior = lease.set.base.verdicts[lease.attempt]
	}
	same(t, "whether the lease has a prior verdict", wantPrior, granted.Prior != nil)
	delete(lease.set.queued, lease.attempt)
	lease.set.leased[lease.attempt] = lostWorkers
	return lease
}

// someLease usually returns a live lease, and otherwise a recent one.
func (x *trial) someLease(t *rapid.T) *modelLease {
	if len(x.leases) == 0 {
		t.Skip("no lease")
	}
	choices := slices.DeleteFunc(slices.Clone(x.leases), func(l *modelLease) bool { return !l.live() })
	if len(choices) == 0 || oneOf(t, "any lease", false, false, true) {
		choices = x.leases[max(0, len(x.leases)-4):]
	}
	return oneOf(t, "lease", choices...)
}

func (l *modelLease) live() bool { return !l.run.deleted && l.state == sp.LeaseState_LEASE_STATE_LIVE }

// addEvent packs one event as a batch of one chunk, or of two.
func (l *modelLease) addEvent(t *rapid.T) {
	event := &pb.Event{Body: &pb.Event_Note{Note: &pb.Note{Topic: "setup"}}}
	isAction := rapid.Bool().Draw(t, "is an action")
	if isAction {
		event.Body = &pb.Event_ToolResult{ToolResult: &pb.ToolResult{}}
	}
	packed, err := l.packer.Pack([]*pb.Event{event})
	disk.Must(err)
	last := packed[0]
	if rarely(t, "split") {
		l.chunks = append(l.chunks, &pb.Chunk{Index: last.Index, FirstSeq: last.FirstSeq, Count: 1, More: true, Data: last.Data[:3]})
		l.showsAction = append(l.showsAction, false)
		last.Data = last.Data[3:]
		last.Index++
		l.packer.Chunks++
	}
	l.chunks = append(l.chunks, last)
	l.showsAction = append(l.showsAction, isAction)
}

// readIdleChunks does what a leader does before it proposes. It returns the command's idle_chunks, and whether the stored chunks
// must then count as an action. Now and then the reading is left out, as when the command was proposed before the level rose.
func (x *trial) readIdleChunks(t *rapid.T, lease *modelLease, delivery *pb.Delivery) (idle uint64, acted func() bool) {
	if x.level >= feature.Caveats && rarely(t, "unread") {
		return 0, func() bool { return lease.stored > 0 }
	}
	return query.IdleChunks(x.machine, delivery), func() bool { return slices.Contains(lease.showsAction[:lease.stored], true) }
}

func (x *trial) deliverSome(t *rapid.T) {
	x.deliverTo(t, x.someLease(t))
}

func (x *trial) deliverTo(t *rapid.T, lease *modelLease) {
	delivery := &pb.Delivery{Token: lease.token}
	if lease.set == nil && rapid.Bool().Draw(t, "add an event") {
		lease.addEvent(t)
	}
	delivery.TotalChunks = uint64(len(lease.chunks))
	delivery.Chunks = lease.chunks // Those that are stored already are repeats.
	if rarely(t, "part of the chunks") {
		from := rapid.IntRange(0, len(lease.chunks)).Draw(t, "from")
		delivery.Chunks = lease.chunks[from:rapid.IntRange(from, len(lease.chunks)).Draw(t, "to")]
	}
	switch {
	case rarely(t, "no result"):
	case lease.set == nil:
		delivery.Result = &pb.Delivery_Outcome{Outcome: drawOutcome(t)}
	case rarely(t, "released"):
		delivery.Result = &pb.Delivery_Released{Released: "busy"}
	default:
		delivery.Result = &pb.Delivery_Verdict{Verdict: &pb.Verdict{Error: oneOf(t, "error", "", "", "unreadable")}}
	}
	command := &sp.Deliver{Worker: "w", Delivery: delivery, Pardon: rarely(t, "pardon")}
	command.CausedOutage = lease.deferred && rapid.Bool().Draw(t, "caused the outage")
	if rarely(t, "other worker") && rarely(t, "really") {
		command.Worker = "stranger"
	}
	x.deliver(t, lease, command)
}

func drawOutcome(t *rapid.T) *pb.Outcome {
	outcome := &pb.Outcome{
		Cause: oneOf(t, "cause", pb.Cause_CAUSE_FINISHED, pb.Cause_CAUSE_INTERRUPTED, pb.Cause_CAUSE_INTERRUPTED,
			pb.Cause_CAUSE_MODEL_ERROR, pb.Cause_CAUSE_BLOCKED),
		Steps:     oneOf[uint32](t, "steps", 0, 0, 1),
		MetOutage: !rarely(t, "no outage"),
		ImageId:   oneOf(t, "image", "old", "new", ""),
	}
	if rarely(t, "checked") {
		outcome.Checks = []*pb.CheckResult{{State: pb.CheckState_CHECK_STATE_DOES_NOT_HOLD}}
	}
	return outcome
}

func (x *trial) deliver(t *rapid.T, lease *modelLease, command *sp.Deliver) {
	var acted func() bool
	command.IdleChunks, acted = x.readIdleChunks(t, lease, command.Delivery)
	want := &pb.Receipt{Fenced: true}
	if !lease.run.deleted && command.Worker == "w" {
		if lease.state != sp.LeaseState_LEASE_STATE_DONE {
			x.takeDelivery(lease, command, acted)
		}
		want.Chunks = uint64(lease.stored)
		want.Done = lease.state == sp.LeaseState_LEASE_STATE_DONE
		want.Fenced = lease.state == sp.LeaseState_LEASE_STATE_FENCED
	}
	got := x.apply(t, accepted, &sp.Command{Body: &sp.Command_Deliver{Deliver: command}}).Receipt
	if !proto.Equal(got, want) {
		t.Fatalf("the receipt is {%v}, want {%v}", got, want)
	}
}

func (x *trial) takeDelivery(lease *modelLease, command *sp.Deliver, acted func() bool) {
	delivery := command.Delivery
	attempt := lease.attempt
	storedBefore := lease.stored
	eventsBefore := attempt.events
	for _, chunk := range delivery.Chunks {
		if int(chunk.Index) == lease.stored {
			lease.stored++
			if !chunk.More {
				attempt.events++
			}
		}
	}
	if !lease.live() {
		if lease.stored > storedBefore {
			x.takeLateChunks(lease, acted(), attempt.events > eventsBefore)
		}
		return
	}
	if delivery.Result == nil || lease.stored < int(delivery.TotalChunks) {
		return
	}
	lease.state = sp.LeaseState_LEASE_STATE_DONE
	if lease.set != nil {
		lease.endJudging(delivery.GetVerdict())
		return
	}
	x.endAttempt(lease, delivery.GetOutcome(), acted())
	if command.Pardon {
		lease.run.pardon(attempt)
	}
	attempt.causedOutage = command.CausedOutage && attempt.metOutage
}

func (x *trial) takeLateChunks(lease *modelLease, acted, newEvents bool) {
	run := lease.run
	attempt := lease.attempt
	firstAction := acted && !attempt.acted
	attempt.acted = attempt.acted || acted
	if x.level < feature.Caveats {
		if firstAction && !run.ended() {
			run.queue(run.original, attempt, 0)
		}
		return
	}
	if firstAction || attempt.acted && newEvents {
		attempt.revision++
		attempt.unchecked = true
		for _, set := range run.sets {
			run.queue(set, attempt, 0)
		}
	}
}

func (x *trial) endAttempt(lease *modelLease, outcome *pb.Outcome, acted bool) {
	attempt := lease.attempt
	attempt.cause = outcome.Cause
	attempt.image = outcome.ImageId
	x.pinImage(lease.run, attempt)
	attempt.acted = acted || attempt.valid() || outcome.Steps > 0
	if x.level >= feature.Caveats {
		attempt.metOutage = outcome.MetOutage && outcome.Cause == pb.Cause_CAUSE_INTERRUPTED
		attempt.unchecked = attempt.acted && !attempt.valid() && len(outcome.Checks) == 0
	}
	lease.run.queue(lease.run.original, attempt, 0)
}

// endJudging takes a verdict, or queues the attempt again if the verdict is nil.
func (l *modelLease) endJudging(verdict *pb.Verdict) {
	lostWorkers := l.set.leased[l.attempt]
	delete(l.set.leased, l.attempt)
	if verdict == nil {
		l.run.queue(l.set, l.attempt, lostWorkers)
		return
	}
	l.set.verdicts[l.attempt] = modelVerdict{failed: verdict.Error != "", revision: l.revision}
	if l.set.lacksVerdict(l.attempt) {
		l.run.queue(l.set, l.attempt, 0)
	}
}

func (x *trial) expire(t *rapid.T) {
	lease := x.someLease(t)
	idle, acted := x.readIdleChunks(t, lease, &pb.Delivery{Token: lease.token})
	command := &sp.Expire{Token: lease.token, Interrupted: rarely(t, "interrupted"), IdleChunks: idle}
	if lease.live() {
		lease.state = sp.LeaseState_LEASE_STATE_FENCED
		workerLost := !command.Interrupted && !lease.local && !lease.run.cancelled
		switch {
		case lease.set != nil:
			lease.loseJudge(workerLost)
		case workerLost:
			x.endAttempt(lease, &pb.Outcome{Cause: pb.Cause_CAUSE_WORKER_LOST}, acted())
		default:
			x.endAttempt(lease, &pb.Outcome{Cause: pb.Cause_CAUSE_INTERRUPTED}, acted())
		}
	}
	x.apply(t, accepted, &sp.Command{Body: &sp.Command_Expire{Expire: command}})
	if lease.set == nil && rapid.Bool().Draw(t, "the worker lives on") {
		x.deliverLate(t, lease)
	}
}

// deliverLate sends chunks for a lost lease, while other workers take whatever verdicts are queued.
func (x *trial) deliverLate(t *rapid.T, lease *modelLease) {
	for range 3 {
		lease.addEvent(t)
		x.deliverTo(t, lease)
		for _, pick := range x.picks(lease.run) {
			if pick.Queue == sp.Queue_QUEUE_JUDGE {
				x.grant(t, lease.run, pick, false)
			}
		}
	}
}

func (l *modelLease) loseJudge(workerLost bool) {
	const maxLostWorkers = 5
	if workerLost {
		l.set.leased[l.attempt]++
	}
	if l.set.leased[l.attempt] < maxLostWorkers {
		l.endJudging(nil)
	} else {
		l.endJudging(&pb.Verdict{Error: "too many workers were lost"})
	}
}

func (x *trial) pardon(t *rapid.T) {
	if len(x.leases) == 0 {
		t.Skip("no lease")
	}
	x.pardonLease(t, oneOf(t, "lease", x.leases...))
}

func (x *trial) pardonLease(t *rapid.T, lease *modelLease) {
	if lease.set == nil && !lease.run.ended() {
		lease.run.pardon(lease.attempt)
	}
	x.apply(t, accepted, &sp.Command{Body: &sp.Command_Pardon{Pardon: &sp.Pardon{Tokens: []*pb.Token{lease.token}}}})
}
