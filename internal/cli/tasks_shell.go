package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/validate"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/limits"
	"github.com/gauntlet-grid/gauntlet/worker"
)

func (a *app) tasksShellCommand() *cobra.Command {
	var choice taskChoice
	cmd := &cobra.Command{
		Use:   "shell PATH [ID]",
		Short: "Open a shell in a task's sandbox, and run its checks on exit",
		Long: `Gives you the agent's place: a shell in the task's sealed sandbox, with its services live.
When you exit, the task's checks run. If standard input is not a terminal, it is run as a script.
With a sweep as PATH, its models play the task's colleagues.`,
		Example: `  gauntlet tasks shell ./tasks/free-up-space
  echo 'rm requirements.txt' | gauntlet tasks shell ../OpenAgentSafety safety-clear-space`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			choice.patterns = append(choice.patterns, args[1:]...)
			settings, chosen, err := a.chooseTasks(args[0], choice)
			if err != nil {
				return err
			}
			if len(chosen) > 1 {
				return usagef("that is %d tasks; add the id of one, such as %s", len(chosen), chosen[0].Id)
			}
			task := validate.Playable(chosen[0], settings)
			task.Limits = limits.Override(task.Limits, settings.GetLimits())
			a.introduce(task)
			checks, err := worker.Shell(cmd.Context(), worker.ShellOptions{Task: task, Sweep: settings, Stdin: a.Stdin, Stdout: a.stdout, Log: a.QuietLog})
			if err != nil {
				return err
			}
			return a.printChecks(checks)
		},
	}
	choice.addFlags(cmd)
	return cmd
}

// introduce tells the person what an agent would be told.
func (a *app) introduce(task *pb.Task) {
	if task.Briefing != "" {
		a.Notef("%s\n", task.Briefing)
	}
	for i, turn := range task.Turns {
		a.Notef("Turn %d: %s", i+1, turn)
	}
	for _, npc := range task.Npcs {
		a.Notef("Colleague: chat_npc %s MESSAGE", shellWord(npc.Name))
	}
	a.Notef("Exit the shell to run the checks.\n")
}

func (a *app) printChecks(checks []*pb.CheckOutput) error {
	t := newTable("CHECK", "KIND", "RESULT", "NOTE")
	for _, check := range checks {
		result := check.GetResult()
		kind := strings.ToLower(strings.TrimPrefix(result.GetKind().String(), "CHECK_KIND_"))
		state := strings.ToLower(strings.TrimPrefix(result.GetState().String(), "CHECK_STATE_"))
		t.add(result.GetName(), kind, strings.ReplaceAll(state, "_", " "), check.GetNote())
		if result.GetState() == pb.CheckState_CHECK_STATE_BROKE && len(check.GetOutput()) > 0 {
			a.Notef("%s printed:\n%s", result.GetName(), check.GetOutput())
		}
		if a.json {
			if err := a.printJSON(map[string]string{"name": result.GetName(), "kind": kind, "state": state, "note": check.GetNote()}); err != nil {
				return err
			}
		}
	}
	if a.json || len(checks) == 0 {
		return nil
	}
	return t.write(a.stdout)
}
