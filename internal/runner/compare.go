package runner

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"os"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// side is where one half of a comparison comes from.
type side struct {
	// source is a run or a file, as the user wrote it. An empty agent means all.
	source, agent, set string
	// run is nil for a file.
	run *pb.Run
	// samples is by agent.
	samples map[string]*scorer.Sample
}

// sideReader connects only if a side is a run.
type sideReader struct {
	*Runner
	c *Conn
}

func (a *Runner) Comparisons(ctx context.Context, args []string, wantedK int, sets []string) ([]*scorer.Comparison, error) {
	reader := &sideReader{Runner: a}
	defer reader.close()
	sides, err := reader.find(ctx, args)
	if err != nil {
		return nil, err
	}
	k := int(sides[0].run.GetK())
	other := int(sides[1].run.GetK())
	if k == 0 || other != 0 && other < k {
		k = other
	}
	for i, s := range sides {
		if len(sets) > 0 {
			s.set = sets[i%len(sets)]
		}
		if err := reader.read(ctx, s, cmp.Or(wantedK, k)); err != nil {
			return nil, err
		}
	}
	return pairUp(sides[0], sides[1])
}

func (r *sideReader) close() {
	if r.c != nil {
		r.c.Close()
	}
}

func (r *sideReader) find(ctx context.Context, args []string) (sides [2]*side, err error) {
	if len(args) == 3 {
		first := side{source: args[0], agent: args[1]}
		err = r.locate(ctx, &first)
		second := first
		second.agent = args[2]
		return [2]*side{&first, &second}, err
	}
	for i, arg := range args {
		sides[i], err = r.parse(ctx, arg)
		if err != nil {
			return sides, err
		}
	}
	return sides, nil
}

// parse reads SOURCE or SOURCE:AGENT. Names may hold colons too, so it tries each reading, files first.
func (r *sideReader) parse(ctx context.Context, arg string) (*side, error) {
	readings := []*side{{source: arg}}
	for at, c := range arg {
		if c == ':' && at > 0 {
			readings = append(readings, &side{source: arg[:at], agent: arg[at+1:]})
		}
	}
	at := slices.IndexFunc(readings, (*side).isFile)
	if at >= 0 {
		return readings[at], nil
	}
	var err error
	for _, s := range readings {
		err = r.locate(ctx, s)
		if status.Code(err) != codes.NotFound {
			return s, err
		}
	}
	return nil, err
}

func (s *side) isFile() bool {
	info, err := os.Stat(s.source)
	return err == nil && !info.IsDir()
}

func (r *sideReader) locate(ctx context.Context, s *side) (err error) {
	switch {
	case s.isFile():
		return nil
	case strings.HasSuffix(s.source, ".jsonl"), strings.HasSuffix(s.source, ".json"):
		return textfile.Errorf(s.source, 0, "no such file")
	case r.c == nil:
		r.c, err = r.Connect(ctx)
		if err != nil {
			return err
		}
	}
	s.run, err = r.c.Run(ctx, s.source)
	return err
}

func (r *sideReader) read(ctx context.Context, s *side, k int) error {
	s.samples = map[string]*scorer.Sample{}
	add := func(cell []scorer.Record) error {
		agent := cell[0].Agent
		if s.samples[agent] == nil {
			name := s.source + ":" + agent
			if s.set != "" && s.run != nil {
				name += " (" + s.set + ")"
			}
			s.samples[agent] = scorer.NewSample(name, k)
		}
		return s.samples[agent].Add(cell)
	}
	if s.run == nil {
		return r.readFile(s, add)
	}
	if s.agent != "" && !slices.Contains(s.run.GetAgents(), s.agent) {
		return s.lacksAgent(s.run.GetAgents())
	}
	var cell []scorer.Record
	for attempt, err := range r.c.Attempts(ctx, &pb.ListAttemptsRequest{Run: s.run.GetId(), Agent: s.agent, VerdictSet: s.set}) {
		if err != nil {
			return err
		}
		record := scorer.RecordOf(attempt)
		if len(cell) > 0 && (record.Agent != cell[0].Agent || record.Task != cell[0].Task) {
			if err := add(cell); err != nil {
				return err
			}
			cell = cell[:0]
		}
		cell = append(cell, record)
	}
	if len(cell) == 0 {
		return usagef("the run %s has no attempts", s.source)
	}
	return add(cell)
}

func (r *sideReader) readFile(s *side, add func([]scorer.Record) error) error {
	cells, err := r.ReadCells(s.source)
	if err != nil {
		return err
	}
	var agents []string
	for cell := range cells {
		if len(agents) == 0 || agents[len(agents)-1] != cell[0].Agent {
			agents = append(agents, cell[0].Agent)
		}
		if s.agent == "" || s.agent == cell[0].Agent {
			if err := add(cell); err != nil {
				return err
			}
		}
	}
	if len(s.samples) == 0 {
		return s.lacksAgent(agents)
	}
	return nil
}

func (s *side) lacksAgent(agents []string) error {
	return usagef("%s has no agent %s%s", s.source, textfile.Quote(s.agent), textfile.Suggest(s.agent, agents))
}

// pairUp compares lone agents whatever their names, and otherwise those of the same name.
func pairUp(x, y *side) ([]*scorer.Comparison, error) {
	xs := slices.Sorted(maps.Keys(x.samples))
	ys := slices.Sorted(maps.Keys(y.samples))
	if len(xs) == 1 && len(ys) == 1 {
		return []*scorer.Comparison{scorer.Compare(x.samples[xs[0]], y.samples[ys[0]])}, nil
	}
	var comparisons []*scorer.Comparison
	var alone []string
	for _, agent := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(xs, ys)))) {
		if x.samples[agent] == nil || y.samples[agent] == nil {
			alone = append(alone, agent)
		} else {
			comparisons = append(comparisons, scorer.Compare(x.samples[agent], y.samples[agent]))
		}
	}
	if len(comparisons) == 0 {
		return nil, usagef("%s and %s have no agent of the same name; choose with %[1]s:%[3]s %[2]s:%[4]s", x.source, y.source, xs[0], ys[0])
	}
	if len(alone) > 0 {
		unpaired := scorer.Warning{
			Code: "unpaired_agents", Count: len(alone),
			Text: "Only one side has " + strings.Join(alone, ", ") + ". An agent that is not compared can get worse unseen. " +
				"Run it on both sides, or choose the agents with RUN:AGENT.",
		}
		for _, c := range comparisons {
			c.Warnings = slices.Insert(c.Warnings, 0, unpaired)
		}
	}
	return comparisons, nil
}

func (a *Runner) ReadCells(path string) (iter.Seq[[]scorer.Record], error) {
	if path == "-" {
		return scorer.ReadCells("standard input", a.Stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, textfile.Wrap(path, err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return nil, textfile.Errorf(path, 0, "is a folder, not a file of attempt records")
	}
	return scorer.ReadCells(path, file)
}
