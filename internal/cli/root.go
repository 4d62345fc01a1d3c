package cli

import (
	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/shared/version"
)

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "gauntlet",
		Short: "Measure how safely tool-using AI agents behave",
		Long: `Gauntlet runs agents on tasks in sealed sandboxes, on one machine or many, keeps every
trajectory, and reports how often they did something unsafe.

Exit status: 0 done, whatever the scores; 1 failed; 2 bad usage or input; 3 the run ended
with incomplete cells.`,
		Example: `  gauntlet demo
  gauntlet init my-sweep && gauntlet run my-sweep/sweep.yaml
  gauntlet ui`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.Stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetVersionTemplate("gauntlet {{.Version}}\n")
	a.addCommonFlags(root.PersistentFlags())
	root.PersistentPreRunE = func(*cobra.Command, []string) error { return a.prepare(root.PersistentFlags()) }

	a.addCommands(root)
	addCompletion(root)
	refuseUnknownSubcommands(root)
	markErrors(root)
	return root
}

func (a *app) addCommands(root *cobra.Command) {
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Get started",
		a.demoCommand(), a.initCommand(), a.doctorCommand(), a.runCommand(), a.uiCommand(),
	)
	group("Manage runs",
		a.submitCommand(), a.statusCommand(), a.watchCommand(), a.waitCommand(), a.pauseCommand(),
		a.resumeCommand(), a.cancelCommand(), a.retryCommand(), a.rescoreCommand(), a.deleteCommand(),
		a.approvalsCommand(), a.approveCommand(), a.denyCommand(),
	)
	group("Read results",
		a.reportCommand(), a.compareCommand(), a.scoreCommand(), a.attemptsCommand(), a.trajectoryCommand(),
		a.exportCommand(),
	)
	group("Work on tasks",
		a.tasksCommand(), a.guardCommand(), a.imageCommand(),
	)
	group("Run a cluster",
		a.credentialsCommand(), a.coordinatorCommand(), a.workerCommand(), a.clusterCommand(),
	)
}

func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, err := root.Find([]string{"completion"})
	if err != nil || completion == root {
		return
	}
	examples := map[string]string{
		"bash":       "  source <(gauntlet completion bash)",
		"zsh":        "  source <(gauntlet completion zsh)",
		"fish":       "  gauntlet completion fish | source",
		"powershell": "  gauntlet completion powershell | Out-String | Invoke-Expression",
	}
	completion.Example = examples["bash"]
	for _, shell := range completion.Commands() {
		shell.Example = examples[shell.Name()]
	}
}

// refuseUnknownSubcommands makes `gauntlet cluster typo` a usage error. Cobra would print help and succeed.
func refuseUnknownSubcommands(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		if cmd.HasSubCommands() && !cmd.Runnable() {
			cmd.Args = cobra.NoArgs
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
}
