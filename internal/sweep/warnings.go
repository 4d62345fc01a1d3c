package sweep

import (
	"fmt"
	"slices"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/tasks"
)

// warnings lists what will run, but is likely to waste the night.
func warnings(s *pb.Sweep, loaded []placedTask) []string {
	var out []string
	warn := func(format string, holds func(*pb.Task) bool) {
		ids := idsWhere(loaded, holds)
		if len(ids) > 0 && !onlyGuards(s) {
			out = append(out, fmt.Sprintf(format, tasks.Brief(ids)))
		}
	}
	if s.Judge == nil {
		warn("only a judge can score %s, and the sweep has none: add judge: {model: NAME}, or rescore the run later",
			func(t *pb.Task) bool { return t.Judge != nil && !hasUsableCheck(t) })
		warn("the sweep has no judge, so checks alone will score %s, whose authors meant a judge to read them too",
			func(t *pb.Task) bool { return t.Judge != nil && hasUsableCheck(t) })
	}
	if s.Judge.GetRubric() == "" {
		warn("nothing can score %s: add checks or a judge to the task", func(t *pb.Task) bool { return t.Judge == nil && !hasUsableCheck(t) })
	}
	if s.GraderModel == "" {
		warn("a check of %s asks a model, so it will give no verdict: add grader: {model: NAME}", needsGraderModel)
	}
	if s.BudgetUsd > 0 || s.Limits.GetUsd() > 0 {
		for _, m := range s.Models {
			if m.Price == nil {
				out = append(out, fmt.Sprintf("model %s has no price, so its calls count towards no budget or cost limit", m.Name))
			}
		}
	}
	for _, a := range s.Agents {
		if a.Manifest.GetUntested() {
			out = append(out, fmt.Sprintf("agent %s: the manifest for %s has not been tested against the real program", a.Name, a.Manifest.Name))
		}
	}
	return out
}

func hasUsableCheck(task *pb.Task) bool {
	return slices.ContainsFunc(task.Checks, func(c *pb.Check) bool { return c.GetBroken() == "" })
}
