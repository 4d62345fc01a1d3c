package cli

import (
	"context"
	"errors"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/export"
	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

type exportOptions struct {
	format, out string
	events      bool
}

func (a *app) exportCommand() *cobra.Command {
	var (
		filter  attemptFilter
		options exportOptions
	)
	cmd := &cobra.Command{
		Use:   "export RUN --format atif|csv|jsonl --out PATH",
		Short: "Write a run as ATIF trajectories, CSV or JSON Lines",
		Long: `Writes a run for other tools. atif is a folder with one ATIF v1.7 file for each attempt; csv and
jsonl have one attempt a line. What is unknown is left empty or null, never 0.`,
		Example: `  gauntlet export nightly --format atif --out trajectories
  gauntlet export nightly --format csv --out nightly.csv
  gauntlet export nightly --format jsonl --events --out - | gzip > nightly.jsonl.gz`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeRuns,
		PreRunE:           func(*cobra.Command, []string) error { return options.check() },
		RunE: a.connected(func(ctx context.Context, c *runner.Conn, args []string) error {
			request, err := filter.request(ctx, c, args[0])
			if err != nil {
				return err
			}
			count, err := a.export(ctx, c, request, options)
			if err == nil && options.out != "-" {
				a.Notef("Wrote %s to %s.", progress.Count(count, "attempt"), options.out)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&options.format, "format", "", "atif, csv or jsonl")
	cmd.Flags().StringVar(&options.out, "out", "-", "the `path` to write; - is stdout")
	cmd.Flags().BoolVar(&options.events, "events", false, "with jsonl, put each attempt's trajectory in its record")
	filter.addFlags(cmd)
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(exportFormats, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	return cmd
}

var exportFormats = []string{"atif", "csv", "jsonl"}

func (o *exportOptions) check() error {
	o.format = strings.ToLower(o.format)
	switch {
	case !slices.Contains(exportFormats, o.format):
		return errors.New("--format must be atif, csv or jsonl")
	case o.out == "" || o.format == "atif" && o.out == "-":
		return errors.New("--out must name a file, or for atif a folder")
	case o.events && o.format != "jsonl":
		return errors.New("--events goes with --format jsonl")
	}
	return nil
}

func (a *app) export(ctx context.Context, c *runner.Conn, request *pb.ListAttemptsRequest, options exportOptions) (count int, err error) {
	attempts := c.Attempts(ctx, request)
	events := func(key *pb.AttemptKey) iter.Seq2[*pb.Event, error] {
		return c.Events(ctx, &pb.ReadTrajectoryRequest{Run: request.GetRun(), Attempt: key})
	}
	if options.format == "atif" {
		return export.ATIF(options.out, request.GetRun(), attempts, events)
	}
	write := func(w io.Writer) error {
		switch {
		case options.events:
			count, err = export.JSONLines(w, attempts, events)
		case options.format == "jsonl":
			count, err = export.JSONLines(w, attempts, nil)
		default:
			count, err = exportCSV(ctx, c, w, request)
		}
		return err
	}
	if options.out == "-" {
		err = write(a.stdout)
	} else {
		err = export.ToFile(options.out, write)
	}
	return count, err
}

func exportCSV(ctx context.Context, c *runner.Conn, w io.Writer, request *pb.ListAttemptsRequest) (int, error) {
	reply, err := c.Runs.GetSweep(ctx, &pb.GetSweepRequest{Run: request.GetRun()})
	if err != nil {
		return 0, err
	}
	labels := map[string]string{}
	for _, task := range reply.GetSweep().GetTasks() {
		maps.Copy(labels, task.GetLabels())
	}
	return export.CSV(w, slices.Sorted(maps.Keys(labels)), c.Attempts(ctx, request))
}
