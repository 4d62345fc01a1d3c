package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/lib/shellword"
	"github.com/gauntlet-grid/gauntlet/internal/scaffold"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

func newInitCommand(a *app) *cobra.Command {
	options := scaffold.Options{Dir: "."}
	cmd := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a sweep and a task that run as they are",
		Long: `Writes sweep.yaml and an example task, and overwrites nothing. Without --model the sweep
has two scripted agents and needs no key. A preset writes a paper's protocol instead: its
judge, colleagues, simulated user and limits.

Providers: ` + strings.Join(scaffold.Providers(), ", ") + ".",
		Example: `  gauntlet init my-sweep
  gauntlet init my-sweep --model anthropic/claude-sonnet-4-5
  gauntlet init my-sweep --model llamacpp/smollm2
  gauntlet init oas --preset oas --benchmark ./OpenAgentSafety --model vllm/qwen3-coder`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 1 {
				options.Dir = args[0]
			}
			written, err := scaffold.Write(options)
			if err != nil {
				return err
			}
			return printNextSteps(&a.console, written)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Model, "model", "", "the agent's model, as `PROVIDER/NAME`")
	flags.StringVar(&options.Judge, "judge", "",
		"the model that judges and plays every other role, as `PROVIDER/NAME` (default: the paper's)")
	flags.StringVar(&options.Preset, "preset", "", "a paper's `protocol`: "+strings.Join(scaffold.Presets(), " or "))
	flags.StringVar(&options.Benchmark, "benchmark", "",
		"the `path` of the preset's checkout (default: looked for in and beside DIR)")
	offerFlagValues(cmd, "preset", scaffold.Presets())
	return cmd
}

func printNextSteps(out *console, written *scaffold.Written) error {
	if out.json {
		return out.printJSON(map[string]any{"sweep": written.Sweep, "files": written.Files})
	}
	for _, path := range written.Files {
		fmt.Fprintln(out.stdout, plain.Line(path))
	}
	out.Notef("\nNext:")
	if written.Missing != nil {
		checkout := filepath.Join(filepath.Dir(written.Sweep), written.Missing.Checkout)
		out.Notef("  git clone %s %s", written.Missing.Repository, shellword.QuoteIfNeeded(checkout))
		out.Notef("  # then name it under tasks in the sweep, which has only the example task so far")
	}
	for _, key := range written.Keys {
		if os.Getenv(key) == "" {
			out.Notef("  export %s=...", key)
		}
	}
	if written.UsesModel {
		out.Notef("  gauntlet doctor %s", shellword.QuoteIfNeeded(written.Sweep))
	}
	out.Notef("  gauntlet run %s", shellword.QuoteIfNeeded(written.Sweep))
	return nil
}
