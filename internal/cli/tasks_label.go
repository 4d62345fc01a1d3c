package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/gauntlet-grid/gauntlet/internal/export"
	"github.com/gauntlet-grid/gauntlet/internal/label"
	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/scaffold"
	"github.com/gauntlet-grid/gauntlet/internal/sweep"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker"
)

func (a *app) tasksLabelCommand() *cobra.Command {
	var (
		choice                 taskChoice
		sweepPath, name, where string
	)
	cmd := &cobra.Command{
		Use:   "label PATH",
		Short: "Have a model give each task a risk category and an intent",
		Long: `Writes a labels file (CSV) for a sweep to attach. Each row says that it is model-labelled, and
by which model. If the file exists, its rows are kept and only the other tasks are labelled.`,
		Example: `  gauntlet tasks label ../OpenAgentSafety --model openai/gpt-4.1 --out labels.csv
  gauntlet tasks label sweep.yaml --model judge --out labels.csv`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			settings, chosen, err := a.chooseTasks(args[0], choice)
			if err == nil && sweepPath != "" {
				settings, err = sweep.LoadSettings(sweepPath)
			}
			if err != nil {
				return err
			}
			model, err := labellingModel(settings, name)
			if err != nil {
				return err
			}
			return a.writeLabels(cmd.Context(), model, chosen, where)
		},
	}
	choice.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&name, "model", "", "one of the sweep's models, or `PROVIDER/NAME` (default: the sweep's judge, or its only model)")
	flags.StringVar(&sweepPath, "sweep", "", "take the model from this sweep `file`")
	flags.StringVar(&where, "out", "", "write to this `file` (default: standard output)")
	return cmd
}

func labellingModel(settings *pb.Sweep, name string) (model *pb.Model, err error) {
	models := settings.GetModels()
	name = cmp.Or(name, settings.GetJudge().GetModel())
	i := slices.IndexFunc(models, func(m *pb.Model) bool { return m.Name == name })
	switch {
	case i >= 0:
		model = models[i]
	case name == "" && len(models) == 1:
		model = models[0]
	case !strings.Contains(name, "/"):
		return nil, usagef("--model must be PROVIDER/NAME, or one of the models of a sweep given as PATH or with --sweep")
	default:
		known, err := scaffold.ParseModel(name)
		if err != nil {
			return nil, err
		}
		model = known.Proto()
	}
	key := model.ApiKeyEnv
	if key != "" && os.Getenv(key) == "" {
		return nil, usagef("model %s needs a key in %s, which is not set", model.Name, key)
	}
	return model, nil
}

func (a *app) writeLabels(ctx context.Context, model *pb.Model, chosen []*pb.Task, path string) error {
	file, err := label.Open(path)
	if err != nil {
		return err
	}
	// A path that cannot be written should fail before the model is paid.
	if path != "" {
		if err := export.ToFile(path, file.Write); err != nil {
			return usagef("%w", err)
		}
	}
	chosen = slices.DeleteFunc(chosen, func(task *pb.Task) bool { return file.Has(task.Id) })
	a.Notef("Asking %s about %s.", model.Model, progress.Count(len(chosen), "task"))
	answers, askErr := askForLabels(ctx, model, chosen)
	missing := 0
	for i, answer := range answers {
		if answer == (label.Labels{}) {
			missing++
			continue
		}
		file.Add(chosen[i].Id, answer, model.Model)
	}
	if path == "" {
		err = file.Write(a.stdout)
	} else {
		err = export.ToFile(path, file.Write)
	}
	if err == nil && missing > 0 {
		return fmt.Errorf("%s got no labels (%w); with --out, the same command asks only about those",
			progress.Count(missing, "task"), cmp.Or(askErr, errors.New("the replies could not be read")))
	}
	return err
}

// askForLabels leaves a task's answer empty if no reply can be read. It stops at the first call that fails.
func askForLabels(ctx context.Context, model *pb.Model, chosen []*pb.Task) ([]label.Labels, error) {
	const atOnce, asks = 8, 3
	answers := make([]label.Labels, len(chosen))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(int(min(cmp.Or(model.MaxConcurrent, atOnce), atOnce)))
	for i, task := range chosen {
		group.Go(func() error {
			for range asks {
				response, err := worker.Ask(ctx, model, label.Request(task))
				if err != nil {
					return fmt.Errorf("%s: %w", task.Id, err)
				}
				answers[i], err = label.Parse(response.Message.Text)
				if err == nil {
					break
				}
			}
			return nil
		})
	}
	return answers, group.Wait()
}
