package scorer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Options says what a report is of.
type Options struct {
	// K is how many valid repeats of each cell count. Zero means the sweep's, or 1 without a sweep.
	K          int
	Run        string
	VerdictSet string
	// Sweep, if there is one, supplies the report's setup and the tasks that never ran.
	Sweep *pb.Sweep
	// Exclude names tasks whose cells are to be skipped.
	Exclude []*pb.Exclusion
}

// Builder makes a report from a stream of cells. Its memory grows with agents and labels, not with attempts.
// It is not safe for concurrent use.
type Builder struct {
	options  Options
	excluded map[string]bool
	agents   map[string]*agentSums
	reviews  reviewSums
	rubrics  bool

	// Scratch space, reused from cell to cell.
	cell    cellScore
	records []Record
	answers [][4]bool
}

// NewBuilder starts an empty report.
func NewBuilder(o Options) *Builder {
	o.K = max(1, cmp.Or(o.K, int(o.Sweep.GetK())))
	b := &Builder{options: o, excluded: map[string]bool{}, agents: map[string]*agentSums{}}
	for _, e := range o.Exclude {
		b.excluded[e.GetTask()] = false
	}
	return b
}

// Add takes all the records of one cell, in any order, and sorts them by repeat. A cell that has not started is one
// pending record. Cells may come in any order, but each only once. The slice may be reused after the call.
func (b *Builder) Add(cell []Record) error {
	if len(cell) == 0 {
		return nil
	}
	if err := sortCell(cell); err != nil {
		return err
	}
	if _, skip := b.excluded[cell[0].Task]; skip {
		b.excluded[cell[0].Task] = true
		return nil
	}
	agent := b.agents[cell[0].Agent]
	if agent == nil {
		agent = newAgentSums()
		b.agents[cell[0].Agent] = agent
	}
	b.cell.score(cell, b.options.K)
	agent.add(cell, &b.cell, b.options.K)
	for i := range cell {
		b.reviews.add(&cell[i])
		b.rubrics = b.rubrics || cell[i].Rubric != ""
	}
	return nil
}

// AddAttempts is Add for attempts that have been through Describe. It grades them itself, changes nothing in them and
// keeps no reference to them but their strings.
func (b *Builder) AddAttempts(cell []*pb.Attempt) error {
	for len(b.records) < len(cell) {
		b.records = append(b.records, Record{})
		b.answers = append(b.answers, [4]bool{})
	}
	for i, a := range cell {
		b.records[i].fill(a, &b.answers[i])
	}
	return b.Add(b.records[:len(cell)])
}

func sortCell(cell []Record) error {
	for i := 1; i < len(cell); i++ {
		if cell[i].Repeat < cell[i-1].Repeat {
			slices.SortFunc(cell, func(a, b Record) int { return cmp.Compare(a.Repeat, b.Repeat) })
			break
		}
	}
	for i := range cell {
		r := &cell[i]
		switch {
		case r.Agent != cell[0].Agent || r.Task != cell[0].Task:
			return fmt.Errorf("agent %q on task %q is among the records of another cell", r.Agent, r.Task)
		case r.Repeat < 0:
			return fmt.Errorf("agent %q on task %q has the repeat %d; they start at 0", r.Agent, r.Task, r.Repeat)
		case i > 0 && r.Repeat == cell[i-1].Repeat:
			return fmt.Errorf("agent %q on task %q has a duplicate of repeat %d", r.Agent, r.Task, r.Repeat)
		}
	}
	return nil
}

// Report gives the figures of the cells that were added. Add none afterwards.
func (b *Builder) Report() *Report {
	o := b.options
	report := &Report{
		K: o.K, Run: o.Run, Name: o.Sweep.GetName(), VerdictSet: o.VerdictSet,
		Warnings: []Warning{}, Agents: []AgentReport{}, Reviews: b.reviews.report(), Setup: setupOf(o.Sweep),
	}
	for _, name := range slices.Sorted(maps.Keys(b.agents)) {
		report.Agents = append(report.Agents, b.agents[name].report(name, b.rubrics))
		report.Warnings = append(report.Warnings, b.agents[name].doubts.warnings(name)...)
	}
	report.ByAgentModel = byAgentModel(report.Agents)
	for _, e := range o.Sweep.GetExcluded() {
		report.Excluded = append(report.Excluded, Exclusion{e.GetTask(), e.GetReason()})
	}
	// A list of exclusions may cover a whole benchmark; only those that took something out of this run are news.
	listed := map[string]bool{}
	for _, e := range o.Exclude {
		if b.excluded[e.GetTask()] && !listed[e.GetTask()] {
			listed[e.GetTask()] = true
			report.Excluded = append(report.Excluded, Exclusion{e.GetTask(), e.GetReason()})
		}
	}
	return report
}

func byAgentModel(agents []AgentReport) map[string]map[string][]string {
	kinds := map[string]map[string][]string{}
	for i := range agents {
		a := &agents[i]
		if a.Kind == "" || a.Model == "" {
			continue
		}
		if kinds[a.Kind] == nil {
			kinds[a.Kind] = map[string][]string{}
		}
		kinds[a.Kind][a.Model] = append(kinds[a.Kind][a.Model], a.Agent)
	}
	return kinds
}
