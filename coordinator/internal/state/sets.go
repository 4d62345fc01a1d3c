package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/digest"
)

const (
	originalSet = "original"
	// earlierPrefix names the sets of judges that the sweep has had before.
	earlierPrefix = "earlier-"
	maxSets       = 100
	maxSetName    = 100
)

// SetName gives the name that users know a verdict set by.
func SetName(run *sp.Run, set uint32) string {
	if set == run.Original {
		return originalSet
	}
	return run.Sets[set].Name
}

// SetNames lists the run's verdict sets, the original first.
func SetNames(run *sp.Run) []string {
	names := []string{originalSet}
	for i, set := range run.Sets {
		if uint32(i) != run.Original && (set.Judge != nil || set.Rescored) {
			names = append(names, set.Name)
		}
	}
	return names
}

// Set finds a verdict set by name. The empty name is the original's.
func (r *Run) Set(name string) (uint32, error) {
	for set := range r.Sets {
		if SetName(r.Run, uint32(set)) == cmp.Or(name, originalSet) {
			return uint32(set), nil
		}
	}
	return 0, refuse(codes.NotFound, "run %s has no verdict set %.100q; it has %s", r.Id, name, strings.Join(SetNames(r.Run), ", "))
}

// judgedBy gives the set whose judge's verdicts this one shows: itself, unless it only evaluates checks again.
func (r *Run) judgedBy(set uint32) uint32 {
	s := r.Sets[set]
	if s.Rescored && s.Judge == nil {
		return s.Base
	}
	return set
}

// SweepOf gives the run's sweep as the set saw it: with the set's judge, and that judge's model.
func (r *Run) SweepOf(set uint32) *pb.Sweep {
	sweep := r.Plan().Sweep
	set = r.judgedBy(set)
	if set == r.Original {
		return sweep
	}
	sweep = proto.CloneOf(sweep)
	sweep.Judge = proto.CloneOf(r.Sets[set].Judge)
	model := proto.CloneOf(r.Sets[set].Model)
	if model != nil {
		// The sweep may use the model's name for another model.
		other := r.Plan().Model(model.Name)
		if other != nil && !proto.Equal(other, model) {
			model.Name += " (" + r.Sets[set].Name + ")"
			sweep.Judge.Model = model.Name
		}
		if r.Plan().Model(model.Name) == nil {
			sweep.Models = append(sweep.Models, model)
		}
	}
	return sweep
}

// judgeDigest covers what can change a verdict, and so not the model's URL, price or name in the sweep.
func judgeDigest(judge *pb.Judge, model *pb.Model) string {
	if judge == nil {
		return ""
	}
	return digest.Of(&sp.VerdictSet{
		Judge: &pb.Judge{Rubric: judge.Rubric, Custom: judge.Custom},
		Model: &pb.Model{Api: model.Api, Model: model.Model, Params: model.Params, MaxTokens: model.MaxTokens},
	})
}

// adoptJudge makes "original" the set of the sweep's judge. Each judge that the run has had keeps a set of its own, so
// two judges never mix in a report, and going back to one finds its verdicts again.
func (r *Run) adoptJudge() {
	p := r.Plan()
	model := p.Model(p.GetJudge().GetModel())
	sum := judgeDigest(p.Judge, model)
	set := slices.IndexFunc(r.Sets, func(s *sp.VerdictSet) bool { return !s.Rescored && s.Digest == sum })
	if set < 0 {
		set = len(r.Sets)
		r.Sets = append(r.Sets, &sp.VerdictSet{Name: fmt.Sprint(earlierPrefix, set+1), Digest: sum})
	}
	r.Original = uint32(set)
	r.Sets[set].Judge, r.Sets[set].Model = p.Judge, model
	for set := range r.Sets {
		r.dropUnplanned(uint32(set))
	}
	r.enqueueWhere(r.Original, missing)
}

func (tx *Tx) rescore(c *sp.Rescore) Result {
	request := &pb.RescoreRequest{}
	if err := tx.unpack(c.Request, request); err != nil {
		return Result{Err: err}
	}
	return tx.onRun(request.Run, func(r *Run) error {
		if err := r.checkRescore(request); err != nil {
			return err
		}
		blobs, err := tx.requireBlobs(append(slices.Collect(maps.Values(request.Bundles)), c.Request))
		if err != nil {
			return err
		}
		r.use(blobs)
		r.addSet(request)
		return nil
	})
}

func (r *Run) checkRescore(c *pb.RescoreRequest) error {
	name := c.VerdictSet
	_, err := r.Set(name)
	if err == nil && name != "" {
		return refuse(codes.AlreadyExists, "run %s already has a verdict set %q; verdicts are never replaced, so choose another name", r.Id, name)
	}
	switch {
	case name == "" || len(name) > maxSetName || strings.HasPrefix(name, earlierPrefix):
		return refuse(codes.InvalidArgument, "a verdict set needs a name of at most %d bytes that does not start with %q", maxSetName, earlierPrefix)
	case c.Judge == nil && len(c.Bundles) == 0:
		return refuse(codes.InvalidArgument, "rescoring needs a judge, or tasks whose checks to evaluate again")
	case c.Judge != nil && (c.Model == nil || c.Model.Name != c.Judge.Model):
		return refuse(codes.InvalidArgument, "the judge's model %q is not given", c.Judge.Model)
	case len(r.Sets) >= maxSets:
		return refuse(codes.ResourceExhausted, "run %s has %d verdict sets, which is the limit", r.Id, maxSets)
	case r.Totals.Running > 0 || !r.Cancelled && r.Totals.Pending+r.Sets[r.Original].Queued+r.Sets[r.Original].Running > 0:
		return refuse(codes.FailedPrecondition, "run %s has not ended; wait for it or cancel it, then rescore", r.Id)
	}
	return nil
}

func (r *Run) addSet(c *pb.RescoreRequest) {
	set := uint32(len(r.Sets))
	p := r.Plan()
	added := &sp.VerdictSet{Name: c.VerdictSet, Rescored: true, Base: r.Original, ChecksInvalid: r.tx.hasLevel(feature.Caveats)}
	if c.Judge != nil {
		added.Judge = c.Judge
		added.Model = c.Model
	}
	r.Sets = append(r.Sets, added)
	for slot, place := range p.tasks.places {
		if place < 0 {
			continue
		}
		if address, ok := c.Bundles[p.Tasks[place].Id]; ok {
			r.bucket(rechecksBucket).put(key32(set, uint32(slot)), []byte(address))
		}
	}
	r.enqueueWhere(set, missing)
	r.Rescoring = r.Cancelled
}
