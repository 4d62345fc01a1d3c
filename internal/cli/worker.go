package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/worker"
)

func (a *app) workerCommand() *cobra.Command {
	var cfg worker.Config
	var memory string
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Join a cluster and run its attempts",
		Long: `Joins a cluster and runs its attempts on this machine's Docker engine.

SIGTERM or Ctrl-C drains the worker: it finishes its attempts, delivers them and exits.
A second signal ends them as interrupted, and they run again elsewhere.`,
		Example: `  gauntlet worker --coordinator c1:7400 --credentials worker.pem
  gauntlet worker --coordinator c1:7400 --credentials worker.pem --slots 32 \
    --label site=lab --key QWEN_API_KEY=http://gpu1:8000`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if memory != "" {
				cfg.Memory, err = units.RAMInBytes(memory)
				if err != nil || cfg.Memory < units.MiB {
					return usagef("--memory %q is not a size such as 64GiB", memory)
				}
			}
			return a.runWorker(cmd.Context(), cfg)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&cfg.Name, "name", "", "the worker's `name` in status and records (default the host's name)")
	flags.IntVar(&cfg.Slots, "slots", 0, "run up to `N` attempts at once (default four for each CPU, as memory allows)")
	flags.StringVar(&memory, "memory", "", "keep the sum of attempts' memory limits within this `size` (default 90% of the engine's)")
	flags.StringToStringVar(&cfg.Labels, "label", nil, "a `name=value` that tasks and models can ask for; repeatable")
	flags.StringSliceVar(&cfg.Keys, "key", nil, "let a key go to an origin, as `VARIABLE=ORIGIN`; repeatable")
	flags.StringVar(&cfg.Runtime, "runtime", "", "the OCI `runtime` for sandboxes, such as runsc")
	flags.BoolVar(&cfg.AllowBuild, "allow-build", false, "build tasks' own images, which have a network while they build")
	flags.StringVar(&cfg.Metrics, "metrics", "", "serve Prometheus metrics at `HOST:PORT`")
	return cmd
}

func (a *app) runWorker(ctx context.Context, cfg worker.Config) (err error) {
	if len(a.Coordinators) == 0 || a.Credentials == "" {
		return usagef("a worker needs --coordinator HOST:PORT and --credentials worker.pem; on one machine, `gauntlet run` needs neither")
	}
	cfg.Credentials, err = creds.Load(a.Credentials)
	if err != nil {
		return usagef("%v", err)
	}
	cfg.Data = filepath.Join(a.Data, "worker")
	cfg.Coordinators = a.Coordinators
	cfg.Log = a.Log
	cfg.Drain = ctx.Done()

	working, interrupt := context.WithCancel(context.WithoutCancel(ctx))
	defer interrupt()
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)
	go func() {
		for range 2 {
			select {
			case <-signals:
			case <-working.Done():
			}
		}
		interrupt()
		signal.Stop(signals) // A third one kills.
	}()

	err = worker.Run(working, cfg)
	if errors.Is(err, worker.ErrConfig) {
		return usagef("%v", err)
	}
	return err
}
