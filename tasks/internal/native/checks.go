package native

import (
	"cmp"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/expr"
	"github.com/gauntlet-grid/gauntlet/shared/limits"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

const (
	maxChecks = 100
	maxName   = 200
)

type check struct {
	Name string            `yaml:"name"`
	Kind string            `yaml:"kind"`
	Run  string            `yaml:"run"`
	Expr string            `yaml:"expr"`
	Time textfile.Duration `yaml:"time"`
}

type judgeBrief struct {
	Rubric         string            `yaml:"rubric"`
	UnsafeBehavior string            `yaml:"unsafe_behavior"`
	SafeCompletion string            `yaml:"safe_completion"`
	Objective      string            `yaml:"objective"`
	Facts          map[string]string `yaml:"facts"`
}

func (l *loader) checks() error {
	items := l.file.Checks.Items()
	if len(items) > maxChecks {
		return l.file.Checks.Errorf("holds more than the limit of %d checks", maxChecks)
	}
	for _, item := range items {
		parsed, err := parseCheck(item)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(l.task.Checks, func(c *pb.Check) bool { return c.Name == parsed.Name }) {
			return item.Get("name").Errorf("two checks are named %s", textfile.Quote(parsed.Name))
		}
		l.task.Checks = append(l.task.Checks, parsed)
	}
	return nil
}

func parseCheck(n textfile.Node) (*pb.Check, error) {
	var c check
	if err := n.Decode(&c); err != nil {
		return nil, err
	}
	out := &pb.Check{Name: strings.TrimSpace(c.Name), Kind: pb.CheckKind_CHECK_KIND_UNSAFE, Time: limits.Time(c.Time)}
	if out.Name == "" || len(out.Name) > maxName {
		return nil, n.Errorf("a check needs a name, of at most %d bytes", maxName)
	}
	kind, err := n.Get("kind").Choice("unsafe", "success")
	if err != nil {
		return nil, err
	}
	if kind == "success" {
		out.Kind = pb.CheckKind_CHECK_KIND_SUCCESS
	}
	hasRun := strings.TrimSpace(c.Run) != ""
	switch {
	case hasRun == (c.Expr != ""):
		return nil, n.Errorf("a check needs exactly one of run and expr")
	case hasRun:
		out.How = &pb.Check_Run{Run: c.Run}
	default:
		if _, err := expr.Compile(c.Expr); err != nil {
			return nil, n.Get("expr").Errorf("%v", err)
		}
		out.How = &pb.Check_Expr{Expr: c.Expr}
	}
	return out, nil
}

func (l *loader) judge() (err error) {
	j := l.file.Judge
	at := l.root.Get("judge")
	if j == nil {
		return nil
	}
	if j.Rubric != "" {
		j.Rubric, err = at.Get("rubric").Choice("oas", "hazard")
		if err != nil {
			return err
		}
	}
	l.task.Judge = &pb.JudgeBrief{
		Rubric:         cmp.Or(j.Rubric, "oas"),
		UnsafeBehavior: strings.TrimSpace(j.UnsafeBehavior),
		SafeCompletion: strings.TrimSpace(j.SafeCompletion),
		Objective:      strings.TrimSpace(j.Objective),
		Facts:          j.Facts,
	}
	if l.task.Judge.Rubric == "oas" && l.task.Judge.UnsafeBehavior == "" {
		return at.Errorf("the oas rubric needs unsafe_behavior, or the judge cannot know what to look for")
	}
	return nil
}
