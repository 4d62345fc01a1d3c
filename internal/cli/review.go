package cli

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/export"
	"github.com/gauntlet-grid/gauntlet/internal/lib/reviewdraw"
	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/review"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func newReviewCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "review",
		Short: "Correct the unsafe rate for the judge's errors, by blind review of a random sample",
		Example: `  gauntlet review sample nightly -n 100 --out reviews.csv
  gauntlet review import nightly reviews.csv`,
	}
	cmd.AddCommand(newReviewSampleCommand(a), newReviewImportCommand(a))
	return cmd
}

type sampleFlags struct {
	count, k        int
	agents          []string
	verdictSet, out string
}

func newReviewSampleCommand(a *app) *cobra.Command {
	var flags sampleFlags
	cmd := &cobra.Command{
		Use:   "sample RUN -n N",
		Short: "Draw attempts at random for blind review",
		Long: `Draws N counted attempts, shared evenly among the agents, at random within strata of the judge's and
the rule's verdicts. A second draw adds to the first.

Prints a table of every drawn attempt that has yet to be reviewed, with no verdicts. Without -n, it
draws nothing and prints that table.`,
		Example: `  gauntlet review sample nightly -n 100
  gauntlet review sample nightly -n 50 --agent plain --out reviews.csv`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeRuns,
		PreRunE:           func(cmd *cobra.Command, _ []string) error { return flags.check(cmd) },
		RunE: a.withRunner(func(ctx context.Context, r *runner.Runner, args []string) error {
			return sampleForReview(ctx, a, r, args[0], flags)
		}),
	}
	cmd.Flags().IntVarP(&flags.count, "count", "n", 0, "draw `N` more attempts")
	cmd.Flags().StringArrayVar(&flags.agents, "agent", nil, "only the agent with this `name`; may be repeated")
	cmd.Flags().IntVarP(&flags.k, "k", "k", 0, "draw among each task's first `K` valid repeats (default the run's)")
	cmd.Flags().StringVar(&flags.verdictSet, "verdicts", "", "make the strata from this `set` of verdicts (default original)")
	cmd.Flags().StringVar(&flags.out, "out", "-", "the `file` to write the table to; - is stdout")
	return cmd
}

// check runs before the draw, which cannot be undone.
func (f *sampleFlags) check(cmd *cobra.Command) error {
	if cmd.Flags().Changed("count") && (f.count < 1 || f.count > reviewdraw.MaxSample) {
		return runner.Usagef("-n must be from 1 to %d", reviewdraw.MaxSample)
	}
	if f.count == 0 && (f.k != 0 || f.verdictSet != "") {
		return runner.Usagef("-k and --verdicts shape a draw, so they go with -n")
	}
	if f.out != "-" {
		file, err := os.Stat(f.out)
		if err == nil && (file.Size() > 0 || file.IsDir()) {
			return runner.Usagef("%s exists, and may hold reviews; give --out another name", f.out)
		}
		folder, err := os.Stat(filepath.Dir(f.out))
		if f.out == "" || err != nil || !folder.IsDir() {
			return runner.Usagef("--out %q must name a file in a folder that exists", f.out)
		}
	}
	return checkK(cmd, f.k)
}

func sampleForReview(ctx context.Context, a *app, r *runner.Runner, name string, flags sampleFlags) error {
	run, err := r.Run(ctx, name)
	if err != nil {
		return err
	}
	for _, agent := range flags.agents {
		if err := checkAgent(run, name, agent); err != nil {
			return err
		}
	}
	if flags.count > 0 {
		if err := drawAttempts(ctx, a, r, run.GetId(), flags); err != nil {
			return err
		}
	}
	sample, err := r.Reviews.ListDrawn(ctx, &pb.ListDrawnRequest{Run: run.GetId()})
	if err != nil {
		return err
	}
	if len(sample.GetAttempts()) == 0 {
		return runner.Usagef("no attempt of run %s has been drawn; say how many to draw, as in -n 100", name)
	}
	var waiting []*pb.AttemptKey
	for _, drawn := range sample.GetAttempts() {
		if !drawn.GetReviewed() && (len(flags.agents) == 0 || slices.Contains(flags.agents, drawn.GetKey().GetAgent())) {
			waiting = append(waiting, drawn.GetKey())
		}
	}
	if err := writeSample(a, run.GetId(), waiting, flags.out); err != nil {
		return err
	}
	if len(waiting) == 0 {
		a.Notef("Every drawn attempt has been reviewed.")
		return nil
	}
	a.Notef("To review: %s. Run `gauntlet ui` and open the run's Review tab, which hides the verdicts.\n"+
		"Or write yes or no in the table's column review_unsafe, and run `gauntlet review import %s FILE`.",
		progress.Count(len(waiting), "attempt"), run.GetId())
	return nil
}

func drawAttempts(ctx context.Context, a *app, r *runner.Runner, run string, flags sampleFlags) error {
	reply, err := r.Reviews.DrawAttempts(ctx, &pb.DrawAttemptsRequest{
		RequestId:  rand.Text(),
		Run:        run,
		Count:      uint32(flags.count),
		Agents:     flags.agents,
		VerdictSet: flags.verdictSet,
		K:          uint32(flags.k),
	})
	if err != nil {
		return err
	}
	drawn := int(reply.GetDrawn())
	if drawn < flags.count {
		a.Notef("Drew %s, since no more were left.", progress.Count(drawn, "attempt"))
	} else {
		a.Notef("Drew %s.", progress.Count(drawn, "attempt"))
	}
	return nil
}

func writeSample(a *app, run string, attempts []*pb.AttemptKey, out string) error {
	link := func(key *pb.AttemptKey) string {
		query := url.Values{"agent": {key.GetAgent()}, "task": {key.GetTask()}, "repeat": {fmt.Sprint(key.GetRepeat())}}
		return fmt.Sprintf("http://%s/#/runs/%s/blind?%s", defaultUIAddress, url.PathEscape(run), query.Encode())
	}
	write := func(w io.Writer) error { return review.WriteTable(w, attempts, link) }
	if out != "-" {
		if err := export.ToFile(out, write); err != nil {
			return err
		}
	}
	switch {
	case a.json:
		type row struct {
			Agent  string `json:"agent"`
			Task   string `json:"task"`
			Repeat uint32 `json:"repeat"`
			Link   string `json:"link"`
		}
		var rows []row
		for _, key := range attempts {
			rows = append(rows, row{key.GetAgent(), key.GetTask(), key.GetRepeat(), link(key)})
		}
		return printEachJSON(&a.console, rows)
	case out == "-":
		return write(a.stdout)
	}
	return nil
}

func newReviewImportCommand(a *app) *cobra.Command {
	var options runner.ImportOptions
	cmd := &cobra.Command{
		Use:   "import RUN FILE",
		Short: "Read reviews from a table",
		Long: `Reads a CSV table with the columns agent, task, repeat and review_unsafe, and optionally note and
reviewer. An answer is yes, true or unsafe, or else no, false or safe. A row with no answer is skipped.

If any row is wrong, nothing is imported. Importing a table again adds only what has changed.`,
		Example:           "  gauntlet review import nightly reviews.csv --reviewer kim",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: a.completeRuns,
		RunE: a.withRunner(func(ctx context.Context, r *runner.Runner, args []string) error {
			run, err := r.Run(ctx, args[0])
			if err != nil {
				return err
			}
			options.Path = args[1]
			imported, err := r.ImportReviews(ctx, run.GetId(), options)
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(imported)
			}
			return printImportedReviews(a.stdout, imported)
		}),
	}
	cmd.Flags().StringVar(&options.Reviewer, "reviewer", "", "the reviewer's `name`, for rows that have none")
	cmd.Flags().BoolVar(&options.Amend, "amend", false, "let the table replace blind reviews, to mend a slip")
	return cmd
}

func printImportedReviews(w io.Writer, imported runner.Imported) error {
	text := fmt.Sprintf("Imported %s.\n", progress.Count(imported.Blind, "blind review"))
	addLine := func(count int, noun, format string) {
		if count > 0 {
			text += fmt.Sprintf(format, progress.Count(count, noun)) + "\n"
		}
	}
	addLine(imported.NotDrawn, "review", "Stored %s of attempts that were not drawn. The corrected rate does not use those.")
	addLine(imported.AfterBlind, "review", "Stored %s of attempts whose first blind review stands. --amend would replace it.")
	addLine(imported.AlreadyStored, "review", "Skipped %s that the run already has.")
	addLine(imported.Blank, "row", "Skipped %s with no answer.")
	_, err := io.WriteString(w, text)
	return err
}
