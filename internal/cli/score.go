package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/unicode/norm"

	"github.com/gauntlet-grid/gauntlet/internal/runner"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

func (a *app) scoreCommand() *cobra.Command {
	var flags reportFlags
	cmd := &cobra.Command{
		Use:   "score FILE",
		Short: "Print the report of a file of attempt records",
		Long: `Print the same figures as report, from attempt records in JSON, with no cluster or Docker.
Each record needs agent, task, repeat and status. The FILE - is standard input.`,
		Example: `  gauntlet score attempts.jsonl -k 3
  gauntlet attempts nightly --json | gauntlet score - -k 1 --json`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			exclude, err := readExclusions(flags.exclude)
			err = cmp.Or(checkK(cmd, flags.k), err)
			if err != nil {
				return err
			}
			cells, err := a.ReadCells(args[0])
			if err != nil {
				return err
			}
			builder := scorer.NewBuilder(scorer.Options{K: flags.k, Exclude: exclude})
			agents := spellings{}
			tasks := spellings{}
			for cell := range cells {
				agents.add(cell[0].Agent)
				tasks.add(cell[0].Task)
				if err := builder.Add(cell); err != nil {
					return err
				}
			}
			a.warnOfSpellings("agents", agents)
			a.warnOfSpellings("tasks", tasks)
			report := builder.Report()
			if err := a.writeReport(report, flags, nil); err != nil {
				return err
			}
			return a.checkStrict(report.Warnings)
		},
	}
	flags.register(cmd, "1")
	a.addStrictFlag(cmd)
	return cmd
}

// spellings gathers names that look alike. They may truly differ, so they are not merged, but a slip would split one
// agent or task in two.
type spellings map[string][]string

func (s spellings) add(name string) {
	key := strings.ToLower(strings.TrimRight(norm.NFKC.String(name), "."))
	if len(s[key]) < 2 && !slices.Contains(s[key], name) {
		s[key] = append(s[key], name)
	}
}

func (a *app) warnOfSpellings(what string, s spellings) {
	var pairs [][]string
	for _, names := range s {
		if len(names) > 1 {
			pairs = append(pairs, names)
		}
	}
	slices.SortFunc(pairs, slices.Compare)
	for _, names := range pairs[:min(len(pairs), runner.MaxListed)] {
		a.Notef("warning: %+q and %+q are counted as two %s", names[0], names[1], what)
	}
}
