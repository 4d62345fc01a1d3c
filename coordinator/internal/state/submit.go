package state

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/plan"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func (tx *Tx) submit(c *sp.Submit) (*pb.SubmitResponse, error) {
	r, err := tx.extended(c)
	if err != nil {
		return nil, err
	}
	if r == nil || r.Sweep != c.Sweep {
		p, blobs, err := tx.checkSweep(c.Sweep)
		if err != nil {
			return nil, err
		}
		if r == nil {
			r = tx.createRun(c.Id, p.Scratch)
		}
		r.use(blobs)
		r.adopt(c.Sweep, p)
	}
	r.Paused = false
	r.Cancelled = false
	r.Rescoring = false
	r.Holds = nil
	r.settle()
	return &pb.SubmitResponse{Run: r.Id, Reused: r.Totals.Valid, Wanted: r.Totals.Pending + r.Totals.Running, Superseded: r.superseded()}, nil
}

// extended gives the run that the command extends, or nil if it starts one.
func (tx *Tx) extended(c *sp.Submit) (*Run, error) {
	if c.Extend == "" {
		if tx.bucket(idsBucket).has(key(c.Id)) {
			return nil, refuse(codes.Unavailable, "the run id %s is taken; submit again", c.Id)
		}
		return nil, nil
	}
	r, err := tx.Find(c.Extend)
	if err == nil && r.Scratch {
		return nil, refuse(codes.FailedPrecondition, "run %s is a scratch run, which cannot be extended", r.Id)
	}
	return r, err
}

func (tx *Tx) checkSweep(address string) (*plan.Plan, []key, error) {
	p, err := tx.readSweep(address)
	if err != nil {
		if _, refused := status.FromError(err); !refused {
			err = refuse(codes.InvalidArgument, "%v", err)
		}
		return nil, nil, err
	}
	addresses := []string{address}
	for _, task := range p.Tasks {
		addresses = append(addresses, task.Bundle)
	}
	blobs, err := tx.requireBlobs(addresses)
	return p, blobs, err
}

func (tx *Tx) createRun(id string, scratch bool) *Run {
	head := tx.header()
	head.Runs++
	r := &Run{Run: &sp.Run{Number: head.Runs, Id: id, Scratch: scratch, CreatedMilli: tx.now}, tx: tx}
	tx.remember(r.Number, r)
	tx.bucket(idsBucket).put(key(id), key64(r.Number))
	data, err := tx.bucket(dataBucket).raw.CreateBucket(key64(r.Number))
	must(err)
	for _, name := range runBuckets() {
		_, err := data.CreateBucket([]byte(name))
		must(err)
	}
	return r
}

// adopt gives the run a new sweep. No attempt is moved or removed: those of cells that the sweep lacks are merely out
// of sight, until a later sweep has these cells again.
func (r *Run) adopt(address string, p *plan.Plan) {
	if !r.Scratch {
		r.tx.bucket(namesBucket).remove(nameKey(r.Name, r.Number))
		r.tx.bucket(namesBucket).put(nameKey(p.Name, r.Number))
	}
	r.Sweep = address
	r.Name = p.Name
	r.K = p.K
	r.Repeats = p.Repeats
	r.MaxInvalid = p.MaxInvalid
	r.Agents = nil
	r.Tasks = uint32(len(p.Tasks))
	for _, agent := range p.Agents {
		r.Agents = append(r.Agents, agent.Name)
	}
	if p.BudgetUsd != r.SweepBudgetUsd {
		r.BudgetUsd, r.SweepBudgetUsd = p.BudgetUsd, p.BudgetUsd
	}
	r.Generation++
	var slots *sp.Slots
	r.planned, slots = r.tie(p)
	r.bucket(slotsBucket).store(key(singleKey), slots)
	r.tx.machine.plans.add(r.planned, r.tx.machine.Live())
	r.recount()
	r.adoptJudge()
}

// superseded counts the valid attempts of cells that the sweep no longer has.
func (r *Run) superseded() (valid uint64) {
	p := r.Plan()
	if p.agents.usesAll() && p.tasks.usesAll() {
		return 0
	}
	for _, value := range r.bucket(cellsBucket).all(nil) {
		valid += uint64(decodeCell(value).tally(r.Run).valid)
	}
	return valid - r.Totals.Valid
}
