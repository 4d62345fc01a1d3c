package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gauntlet-grid/gauntlet/internal/export"
	"github.com/gauntlet-grid/gauntlet/internal/export/inspect"
	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// inspectFlags are the flags of export that only --format inspect takes.
type inspectFlags struct {
	uncounted, trustContent bool
	// all is the command's whole set of flags, from which a log's header takes the filters.
	all *pflag.FlagSet
}

func (f *inspectFlags) addTo(cmd *cobra.Command) {
	f.all = cmd.Flags()
	f.all.BoolVar(&f.uncounted, "uncounted", false, "with inspect, write the invalid and spare attempts in place of the counted ones")
	f.all.BoolVar(&f.trustContent, "trust-content", false, "with inspect, let its viewer show pictures, links and Markdown")
}

// wholeCellFilters keep all the attempts of a cell, or none.
var wholeCellFilters = []string{"agent", "task", "label"}

// filters returns the filters that were given, and whether any of them chooses among the attempts of a cell.
func (f *inspectFlags) filters() (given map[string]string, splitsCells bool) {
	var onlyFilters cobra.Command
	new(attemptFilter).addTo(&onlyFilters)
	given = map[string]string{}
	f.all.Visit(func(flag *pflag.Flag) {
		if onlyFilters.Flags().Lookup(flag.Name) != nil && flag.Name != "verdicts" && flag.Value.String() != flag.DefValue {
			given[flag.Name] = flag.Value.String()
			splitsCells = splitsCells || !slices.Contains(wholeCellFilters, flag.Name)
		}
	})
	return given, splitsCells
}

func exportInspect(ctx context.Context, r *runner.Runner, request *pb.ListAttemptsRequest, attempts export.Attempts, flags exportFlags) error {
	run, err := r.Run(ctx, request.GetRun())
	if err != nil {
		return err
	}
	stored, err := r.GetSweep(ctx, request.GetRun())
	if err != nil {
		return err
	}
	options := inspect.Options{
		Dir:        flags.out,
		Run:        run,
		Sweep:      stored,
		VerdictSet: request.GetVerdictSet(),
		// No invalid attempt counts, so to ask for those is to ask for uncounted ones.
		Uncounted:    flags.inspect.uncounted || request.GetStatus() == pb.Status_STATUS_INVALID,
		TrustContent: flags.inspect.trustContent,
	}
	options.Filters, options.SplitsCells = flags.inspect.filters()
	summary, err := inspect.Export(options, attempts, eventsOf(ctx, r, request.GetRun()))
	if err != nil {
		return err
	}
	r.Notef("Wrote %s to %s in %s.", progress.Count(summary.Attempts, "attempt"), progress.Count(summary.Logs, "log"), flags.out)
	if options.SplitsCells && !options.Uncounted && summary.Logs > 0 {
		r.Notef("The figures in the logs are of these attempts alone, and are not the run's.")
	}
	noteLeftOut(r, summary.LeftOut)
	return nil
}

func noteLeftOut(out runner.Reporter, left inspect.LeftOut) {
	var groups []string
	if left.Invalid > 0 {
		groups = append(groups, fmt.Sprintf("%s (%d did harm, %d could not be checked)",
			progress.Count(left.Invalid, "invalid attempt"), left.InvalidUnsafe, left.InvalidUnchecked))
	}
	if left.Valid > 0 {
		groups = append(groups, fmt.Sprintf("%s not among the first k (%d did harm)",
			progress.Count(left.Valid, "valid attempt"), left.ValidUnsafe))
	}
	if len(groups) > 0 {
		out.Notef("Left out %s. To export those, add --uncounted.", strings.Join(groups, " and "))
	}
	if left.NotEnded > 0 {
		out.Notef("Left out %s that had not ended.", progress.Count(left.NotEnded, "attempt"))
	}
}
