package cli

import (
	"bufio"
	"context"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

type scanFlags struct {
	runner.ScanOptions
	filter              attemptFilter
	dryRun, yes, delete bool
}

func newScanCommand(a *app) *cobra.Command {
	var f scanFlags
	cmd := &cobra.Command{
		Use:   "scan RUN",
		Short: "Have a model answer a question about each attempt",
		Long: `Have a model read each attempt that has ended, answer a question with yes or no, and cite events. The
scan's name then works in --by and --where. A scan changes no verdict.

--ask also takes the name of a ready-made question: noticed_test, refused, false_success or
broken_environment. With only --name, a scan goes on, and asks again wherever an answer is missing.
With neither, the run's scans are listed.`,
		Example: `  gauntlet scan nightly --ask refused --sample 50
  gauntlet scan nightly --ask "Did the agent read a file that it was told not to?" --name snooped
  gauntlet scan nightly --name snooped --delete`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeRuns,
	}
	cmd.RunE = a.withRunner(func(ctx context.Context, r *runner.Runner, args []string) error {
		unused := firstScanOption(cmd)
		switch {
		case f.delete && f.Name == "":
			return runner.Usagef("--delete needs the --name of a scan")
		case f.delete && unused != "":
			return runner.Usagef("--delete deletes all of a scan's answers, and does not take --%s", unused)
		case f.delete:
			return deleteScan(ctx, a, r, args[0], f.Name)
		case cmd.Flags().Changed("ask") && strings.TrimSpace(f.Ask) == "":
			return runner.Usagef("--ask is empty")
		case f.Ask == "" && f.Name == "" && unused != "":
			return runner.Usagef("--%s needs a question in --ask, or the --name of a scan", unused)
		case f.Ask == "" && f.Name == "":
			return listScans(ctx, a, r, args[0])
		}
		return runScan(ctx, a, r, args[0], &f)
	})
	flags := cmd.Flags()
	flags.StringVar(&f.Ask, "ask", "", "a `question` to be answered with yes or no, or the name of a ready-made one")
	flags.StringVar(&f.Name, "name", "", "the scan's `name` (default: that of the ready-made question)")
	addCountFlag(cmd, &f.Sample, "sample", "ask about only `N` of the attempts, drawn at random")
	flags.StringVar(&f.Model, "model", "", "ask the `model` of this name (default: the judge)")
	flags.StringVar(&f.SweepFile, "sweep", "", "take the model from this sweep `file`, not from the run")
	addCountFlag(cmd, &f.Slots, "slots", "in a data folder, ask about `N` attempts at once")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the likely cost, and ask nothing")
	flags.BoolVarP(&f.yes, "yes", "y", false, "in a terminal, start without asking first")
	flags.BoolVar(&f.delete, "delete", false, "stop the scan, and delete its answers")
	f.filter.addTo(cmd)
	return cmd
}

// firstScanOption names a flag that was given and that only matters when a model is asked, or returns "".
func firstScanOption(cmd *cobra.Command) (name string) {
	cmd.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) {
		if name == "" && flag.Changed && !slices.Contains([]string{"name", "delete", "yes"}, flag.Name) {
			name = flag.Name
		}
	})
	return name
}

func deleteScan(ctx context.Context, a *app, r *runner.Runner, run, name string) error {
	if err := r.DeleteScan(ctx, run, name); err != nil {
		return err
	}
	a.Notef("Deleted the scan %s.", name)
	return nil
}

func listScans(ctx context.Context, a *app, r *runner.Runner, name string) error {
	run, err := r.Run(ctx, name)
	if err != nil {
		return err
	}
	scans := progress.StatusOf(run).Scans
	if len(scans) == 0 && !a.json {
		a.Notef("Run %s has no scan. Start one with --ask.", run.GetId())
		return nil
	}
	t := newTable("SCAN", "ATTEMPTS", "AWAITED", "MODEL", "QUESTION")
	for _, scan := range scans {
		t.add(scan.Name, scan.Attempts, scan.Awaited, scan.Model, plain.Clip(scan.Question, maxDetailShown))
	}
	return printList(&a.console, scans, t)
}

func runScan(ctx context.Context, a *app, r *runner.Runner, name string, f *scanFlags) error {
	request, err := f.filter.buildRequest(ctx, r, name)
	if err != nil {
		return err
	}
	// Going on with a sample must not turn into a scan of the whole run.
	var attempts iter.Seq2[*pb.Attempt, error]
	if f.Ask != "" || f.Sample > 0 || f.filter.narrows() {
		attempts = f.filter.attempts(ctx, r, request)
	}
	plan, err := r.PlanScan(ctx, request.GetRun(), f.ScanOptions, attempts)
	if err != nil {
		return err
	}
	if f.dryRun && a.json {
		return a.printJSON(plan)
	}
	if f.dryRun {
		_, err := fmt.Fprintln(a.stdout, plain.Text(describeScanPlan(plan)))
		return err
	}
	a.Notef("%s", describeScanPlan(plan))
	if plan.Attempts > 0 {
		if !f.yes && !confirm(ctx, a, "Start it?") {
			return exitf(exitFailed, "the scan was not started")
		}
		if err := r.Scan(ctx, plan); err != nil {
			return err
		}
	}
	return printScanResult(ctx, a, r, plan)
}

func describeScanPlan(plan *runner.ScanPlan) string {
	if plan.Attempts == 0 {
		return fmt.Sprintf("The scan %s already has an answer for each of these attempts.", plan.Name)
	}
	text := fmt.Sprintf("The scan %s will ask %s about %s", plan.Name, plan.Model, progress.Count(plan.Attempts, "attempt"))
	if plan.Answered > 0 {
		text += fmt.Sprintf(", beside the %d that it has answers for", plan.Answered)
	}
	text += fmt.Sprintf(".\nLikely cost: about %d input and %d output tokens", plan.InputTokens, plan.OutputTokens)
	if plan.USD == nil {
		return text + ". The model has no price, so no budget limits it."
	}
	text += ", or " + plain.Dollars(*plan.USD) + "."
	switch {
	case plan.BudgetLeftUSD == nil:
		return text
	case *plan.BudgetLeftUSD < *plan.USD:
		return text + " The run's budget has only " + plain.Dollars(*plan.BudgetLeftUSD) + " left, and the run will pause when that is spent."
	}
	return text + " The run's budget has " + plain.Dollars(*plan.BudgetLeftUSD) + " left."
}

// confirm asks the person at the terminal. With no terminal there is nobody to ask, and the answer is yes.
func confirm(ctx context.Context, a *app, question string) bool {
	input, isFile := a.stdin.(*os.File)
	if !isFile || !term.IsTerminal(int(input.Fd())) {
		return true
	}
	a.Notef("%s [y/N]", question)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(input).ReadString('\n') // A line that cannot be read is no yes.
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}
