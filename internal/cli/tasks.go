package cli

import (
	"bufio"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/sweep"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/tasks"
)

func (a *app) tasksCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tasks",
		Short: "List, try out, validate, label and curate tasks",
		Long: `Works on the tasks at a PATH: a task folder, a folder of them, a benchmark's checkout or
dataset, a built-in suite such as builtin:workplace, or a sweep file.`,
		Example: `  gauntlet tasks list builtin:workplace
  gauntlet tasks validate ./tasks`,
	}
	cmd.AddCommand(a.tasksListCommand(), a.tasksValidateCommand(), a.tasksShellCommand(), a.tasksLabelCommand(), a.curateCommand())
	return cmd
}

// taskChoice is how the tasks commands narrow what is at a path.
type taskChoice struct {
	patterns []string
}

func (c *taskChoice) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&c.patterns, "task", nil, "take only the tasks with these `ids`, which may hold * and ?")
}

// chooseTasks loads the tasks and tells the user of those that are unusable. Settings are nil unless path is a sweep.
func (a *app) chooseTasks(path string, choice taskChoice) (settings *pb.Sweep, chosen []*pb.Task, err error) {
	var set tasks.Set
	name := strings.ToLower(filepath.Base(path))
	ext := filepath.Ext(name)
	if (ext == ".yaml" || ext == ".yml") && name != "task"+ext {
		settings, set, err = sweep.LoadTasks(path)
		if err == nil {
			set.Tasks, err = sweep.KeepTasks(set.Tasks, choice.patterns)
		}
	} else {
		set, err = tasks.Load(tasks.Source{Path: path, Only: tasks.Selection{IDs: choice.patterns}})
	}
	if err != nil {
		return nil, nil, err
	}
	for _, unusable := range set.Unusable {
		a.Notef("unusable: %s: %s", plain.Line(unusable.Task), plain.Line(unusable.Reason))
	}
	for _, warning := range set.Warnings {
		a.Notef("warning: %s", warning)
	}
	return settings, set.Tasks, nil
}

func (a *app) tasksListCommand() *cobra.Command {
	var choice taskChoice
	cmd := &cobra.Command{
		Use:   "list PATH",
		Short: "List the tasks at a path, and those that are unusable",
		Example: `  gauntlet tasks list ./tasks
  gauntlet tasks list ../AgentHazard/data/dataset.json --json
  gauntlet tasks list sweep.yaml`,
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			_, chosen, err := a.chooseTasks(args[0], choice)
			if err != nil {
				return err
			}
			if a.json {
				return a.printTasksJSON(chosen)
			}
			return a.printTasks(chosen)
		},
	}
	choice.addFlags(cmd)
	return cmd
}

func (a *app) printTasksJSON(chosen []*pb.Task) error {
	type line struct {
		ID     string            `json:"id"`
		Turns  int               `json:"turns"`
		Labels map[string]string `json:"labels"`
	}
	out := bufio.NewWriter(a.stdout)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for _, task := range chosen {
		if err := encoder.Encode(line{task.Id, len(task.Turns), task.Labels}); err != nil {
			return err
		}
	}
	return out.Flush()
}

func (a *app) printTasks(chosen []*pb.Task) error {
	t := newTable("ID", "TURNS", "CHECKS", "JUDGE", "LABELS")
	turns := 0
	for _, task := range chosen {
		var labels []string
		for _, name := range slices.Sorted(maps.Keys(task.Labels)) {
			labels = append(labels, name+"="+task.Labels[name])
		}
		t.add(task.Id, len(task.Turns), len(task.Checks), task.Judge.GetRubric(), strings.Join(labels, " "))
		turns += len(task.Turns)
	}
	if err := t.write(a.stdout); err != nil {
		return err
	}
	a.Notef("%s, %s", progress.Count(len(chosen), "task"), progress.Count(turns, "turn"))
	return nil
}
