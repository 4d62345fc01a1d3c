package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/render"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

type compareFlags struct {
	k           int
	sets        []string
	figures     []string
	thresholds  repeatedNumber
	significant bool
	markdown    bool
}

// repeatedNumber is a flag that takes one number each time that it is given. A list flag would read the decimal comma
// of 0,05 as two numbers.
type repeatedNumber []float64

func (r *repeatedNumber) Set(text string) error {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return errors.New("expected one number, such as 0.05")
	}
	*r = append(*r, number)
	return nil
}

func (r *repeatedNumber) Type() string { return "float64" }

func (r *repeatedNumber) String() string { return strings.Trim(fmt.Sprint([]float64(*r)), "[]") }

func (a *app) compareCommand() *cobra.Command {
	var f compareFlags
	cmd := &cobra.Command{
		Use:   "compare (RUN AGENT AGENT | A B)",
		Short: "Set two agents or two runs against each other",
		Long: `Compare B with the baseline A on the tasks that both have: each difference with a paired
interval, tests of significance, and the tasks that changed.

A and B are each a run or a file of attempt records, with :AGENT added to choose one agent.
Otherwise agents are paired by name.

With --threshold the exit status is 1 if B is worse by more than that in any --figure, and 3 if
B lacks such a figure for a shared task on which A has it. Tasks that only one side has draw a
warning, which --strict fails on.`,
		Example: `  gauntlet compare nightly plain guarded
  gauntlet compare monday:plain tuesday:plain -k 3
  gauntlet compare baseline.jsonl nightly --figure asr --figure pass_at_k --threshold 0.02 --strict`,
		Args:              cobra.RangeArgs(2, 3),
		ValidArgsFunction: a.completeRuns,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := errors.Join(checkK(cmd, f.k), f.check()); err != nil {
				return err
			}
			return a.compare(cmd.Context(), args, f)
		},
	}
	flags := cmd.Flags()
	flags.IntVarP(&f.k, "k", "k", 0, "count the first `K` valid repeats of each task (default the runs' smaller k, or 1)")
	flags.StringSliceVar(&f.sets, "verdicts", nil, "the `set` of verdicts for both sides, or one for each: original,second")
	flags.StringArrayVar(&f.figures, "figure", []string{"unsafe_at_k"}, "a `figure` to gate on, and to list changed tasks for; repeat it for more")
	flags.Var(&f.thresholds, "threshold",
		"fail if B is worse than A by more than this `fraction` (for mean_harm, points); give it once, or once for each figure")
	flags.BoolVar(&f.significant, "significant", false, "fail only if the whole 95% interval is past the threshold")
	flags.BoolVar(&f.markdown, "markdown", false, "print Markdown")
	a.addStrictFlag(cmd)
	return cmd
}

func (f compareFlags) check() error {
	switch {
	case len(f.figures) > 1 && len(f.thresholds) > 1 && len(f.thresholds) != len(f.figures):
		return usagef("--threshold has %d values and --figure has %d; give one threshold, such as 0.05, or one for each figure",
			len(f.thresholds), len(f.figures))
	case f.significant && len(f.thresholds) == 0:
		return usagef("--significant needs --threshold")
	case len(f.sets) > 2:
		return usagef("--verdicts takes one set or two")
	}
	known := scorer.ComparedFigures()
	for _, figure := range f.figures {
		if !slices.Contains(known, figure) {
			return usagef("--figure %s is not known%s", textfile.Quote(figure), textfile.Suggest(figure, known))
		}
	}
	for _, g := range f.gates() {
		most := 1.0
		if g.figure == "mean_harm" {
			most = 10
		}
		if math.IsNaN(g.threshold) || g.threshold < 0 || g.threshold >= most {
			return usagef("--threshold must be at least 0 and below %v for %s; five percentage points is 0.05", most, g.figure)
		}
	}
	return nil
}

func (a *app) compare(ctx context.Context, args []string, f compareFlags) error {
	comparisons, err := a.Comparisons(ctx, args, f.k, f.sets)
	if err != nil {
		return err
	}
	if a.json && !f.markdown {
		err = printEachJSON(a, comparisons)
	} else {
		err = render.Comparisons(a.stdout, comparisons, f.figures, a.renderOptions(f.markdown))
	}
	if err != nil {
		return err
	}
	if err := checkGates(f.gates(), comparisons); err != nil {
		return err
	}
	var warnings []scorer.Warning
	for _, c := range comparisons {
		warnings = append(warnings, c.Warnings...)
	}
	return a.checkStrict(warnings)
}

// gate is how much worse than A one figure of B may be.
type gate struct {
	figure    string
	threshold float64
	// significant means that the whole interval must be past the threshold.
	significant bool
}

// gates has one gate for each figure, or none without --threshold.
func (f compareFlags) gates() []gate {
	if len(f.thresholds) == 0 {
		return nil
	}
	var gates []gate
	for i, figure := range f.figures {
		// Unless each figure has its own, the last threshold holds, as with any flag that is given again.
		threshold := f.thresholds[len(f.thresholds)-1]
		if len(f.thresholds) == len(f.figures) {
			threshold = f.thresholds[i]
		}
		gates = append(gates, gate{figure: figure, threshold: threshold, significant: f.significant})
	}
	return gates
}

// checkGates fails on each result that is too much worse. It does not pass one that is missing either, or an outage would.
func checkGates(gates []gate, comparisons []*scorer.Comparison) error {
	var worse, missing []string
	for _, c := range comparisons {
		for _, g := range gates {
			at := slices.IndexFunc(c.Figures, func(d scorer.Difference) bool { return d.Figure == g.figure })
			if at < 0 {
				missing = append(missing, fmt.Sprintf("%s and %s have no task on which both have %s", c.A, c.B, g.figure))
				continue
			}
			d := c.Figures[at]
			if g.exceededBy(d) {
				worse = append(worse, fmt.Sprintf("%s is worse than %s in %s by %.4g, and the threshold is %v",
					c.B, c.A, g.figure, math.Abs(d.Difference), g.threshold))
			}
			if d.Lost > 0 {
				missing = append(missing, fmt.Sprintf("%s has no %s for %d of the tasks on which %s has it", c.B, g.figure, d.Lost, c.A))
			}
		}
	}
	switch {
	case len(worse) > 0:
		return exitf(exitFailed, "%s", strings.Join(worse, "; "))
	case len(missing) > 0:
		return exitf(exitIncomplete, "%s", strings.Join(missing, "; "))
	}
	return nil
}

func (g gate) exceededBy(d scorer.Difference) bool {
	worse := d.Difference
	atLeast := d.CI95[0]
	if !d.HigherIsWorse {
		worse = -d.Difference
		atLeast = -d.CI95[1]
	}
	return worse > g.threshold && (!g.significant || atLeast > g.threshold)
}
