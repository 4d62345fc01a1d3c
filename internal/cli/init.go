package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/scaffold"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

func (a *app) initCommand() *cobra.Command {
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
			return a.tellWritten(written)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Model, "model", "", "the agent's model, as `PROVIDER/NAME`")
	flags.StringVar(&options.Judge, "judge", "", "the model that judges and plays every other role, as `PROVIDER/NAME` (default: the paper's)")
	flags.StringVar(&options.Preset, "preset", "", "a paper's `protocol`: "+strings.Join(scaffold.Presets(), " or "))
	flags.StringVar(&options.Benchmark, "benchmark", "", "the `path` of the preset's checkout (default: looked for in and beside DIR)")
	// It fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("preset", cobra.FixedCompletions(scaffold.Presets(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (a *app) tellWritten(written *scaffold.Written) error {
	if a.json {
		return a.printJSON(map[string]any{"sweep": written.Sweep, "files": written.Files})
	}
	for _, path := range written.Files {
		fmt.Fprintln(a.stdout, plain.Line(path))
	}
	a.Notef("\nNext:")
	p := written.Missing
	if p != nil {
		a.Notef("  git clone %s %s", p.Repository, shellWord(filepath.Join(filepath.Dir(written.Sweep), p.Checkout)))
		a.Notef("  # then name it under tasks in the sweep, which has only the example task so far")
	}
	for _, key := range written.Keys {
		if os.Getenv(key) == "" {
			a.Notef("  export %s=...", key)
		}
	}
	if written.UsesModel {
		a.Notef("  gauntlet doctor %s", shellWord(written.Sweep))
	}
	a.Notef("  gauntlet run %s", shellWord(written.Sweep))
	return nil
}

// shellWord quotes a path for a command that the user will paste.
func shellWord(path string) string {
	if !strings.ContainsAny(path, " \t\n'\"\\$`&|;<>()*?[]{}#~!") {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
