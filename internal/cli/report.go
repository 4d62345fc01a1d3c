package cli

import (
	"cmp"
	"context"
	"io"
	"iter"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/export"
	"github.com/gauntlet-grid/gauntlet/internal/render"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	"github.com/gauntlet-grid/gauntlet/internal/runreport"
	"github.com/gauntlet-grid/gauntlet/internal/web"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

const maxK = 10_000

// reportFlags are those that report and score share.
type reportFlags struct {
	k        int
	markdown bool
	html     string
	by       []string
	exclude  []string
}

func (f *reportFlags) register(cmd *cobra.Command, defaultK string) {
	flags := cmd.Flags()
	flags.IntVarP(&f.k, "k", "k", 0, "count the first `K` valid repeats of each task (default "+defaultK+")")
	flags.BoolVar(&f.markdown, "markdown", false, "print Markdown")
	flags.StringVar(&f.html, "html", "", "write one self-contained page to this `file`")
	flags.StringSliceVar(&f.by, "by", nil, "break every figure down by a `label`, by tool, or by model")
	flags.StringArrayVar(&f.exclude, "exclude", nil, "leave out the tasks in this `file`: ids, or the output of tasks validate --json")
}

func checkK(cmd *cobra.Command, k int) error {
	if cmd.Flags().Changed("k") && (k < 1 || k > maxK) {
		return usagef("-k must be from 1 to %d", maxK)
	}
	return nil
}

func (a *app) reportCommand() *cobra.Command {
	var flags reportFlags
	var set string
	cmd := &cobra.Command{
		Use:   "report RUN",
		Short: "Print a run's figures",
		Long: `Print a run's rates, each with its coverage, interval and bounds. A run need not have ended.
docs/reference/scoring.md defines every figure.`,
		Example: `  gauntlet report nightly
  gauntlet report nightly -k 1 --by category,tool --markdown
  gauntlet report nightly --html nightly.html`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeRuns,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			exclude, err := readExclusions(flags.exclude)
			err = cmp.Or(checkK(cmd, flags.k), err)
			if err != nil {
				return err
			}
			c, err := a.Connect(ctx)
			if err != nil {
				return err
			}
			defer c.Close()
			report, err := runreport.Fetch(ctx, c, &pb.GetReportRequest{Run: args[0], K: uint32(flags.k), VerdictSet: set, Exclude: exclude})
			if err != nil {
				return err
			}
			if err := a.writeReport(report, flags, c.Attempts(ctx, &pb.ListAttemptsRequest{Run: report.Run, VerdictSet: set})); err != nil {
				return err
			}
			return a.checkStrict(report.Warnings)
		},
	}
	flags.register(cmd, "the run's")
	a.addStrictFlag(cmd)
	cmd.Flags().StringVar(&set, "verdicts", "", "use the `set` of verdicts that rescore made under this name")
	return cmd
}

// printReport prints the report of a run that has ended. Its error tells of incomplete cells and of --strict too.
func (a *app) printReport(ctx context.Context, c *runner.Conn, run string) error {
	return a.printFinalReport(ctx, c, &pb.GetReportRequest{Run: run})
}

func (a *app) printFinalReport(ctx context.Context, c *runner.Conn, request *pb.GetReportRequest) error {
	report, err := runreport.Fetch(ctx, c, request)
	if err != nil {
		return err
	}
	if err := a.writeReport(report, reportFlags{}, nil); err != nil {
		return err
	}
	n := report.Incomplete()
	if n > 0 {
		cells := 0
		for i := range report.Agents {
			cells += report.Agents[i].Tasks
		}
		return exitf(exitIncomplete, "%d of %d cells are incomplete; `gauntlet attempts %s` shows why", n, cells, report.Run)
	}
	return a.checkStrict(report.Warnings)
}

// writeReport gives a report in the form that the flags ask for. Only a page uses the attempts, which may be nil.
func (a *app) writeReport(report *scorer.Report, flags reportFlags, attempts iter.Seq2[*pb.Attempt, error]) error {
	if err := checkBreakdowns(report, flags.by); err != nil {
		return err
	}
	if flags.html != "" {
		if err := writePage(flags.html, report, attempts); err != nil {
			return err
		}
		a.Notef("Wrote %s.", flags.html)
	}
	switch {
	case flags.markdown:
	case a.json:
		return a.printJSON(report)
	case flags.html != "":
		return nil
	}
	options := a.renderOptions(flags.markdown)
	options.By = flags.by
	return render.Report(a.stdout, report, options)
}

func (a *app) renderOptions(markdown bool) render.Options {
	return render.Options{Markdown: markdown, Colour: colourful(a.stdout), Width: terminalWidth(a.stdout)}
}

func checkBreakdowns(report *scorer.Report, by []string) error {
	known := render.Breakdowns(report)
	for _, name := range by {
		if slices.ContainsFunc(report.Agents, func(r scorer.AgentReport) bool { return slices.Contains(r.LabelsSkipped, name) }) {
			return usagef("--by: the label %s has too many values to break down by", textfile.Quote(name))
		}
		if !slices.Contains(known, name) {
			return usagef("--by: no task has the label %s%s", textfile.Quote(name), textfile.Suggest(name, known))
		}
	}
	return nil
}

func writePage(path string, report *scorer.Report, attempts iter.Seq2[*pb.Attempt, error]) error {
	return export.ToFile(path, func(w io.Writer) error { return web.WriteReport(w, report, attempts) })
}
