package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

func (a *app) addStrictFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.strict, "strict", false, "exit 4 if there is any warning, and nothing else has failed")
}

// checkStrict fails if --strict was given and there are warnings. Call it last, since any other status comes first.
func (a *app) checkStrict(warnings []scorer.Warning) error {
	if !a.strict || len(warnings) == 0 {
		return nil
	}
	var codes []string
	for _, warning := range warnings {
		codes = append(codes, warning.Code)
	}
	slices.Sort(codes)
	return exitf(exitWarnings, "--strict fails on %s: %s", progress.Count(len(warnings), "warning"), strings.Join(slices.Compact(codes), ", "))
}
