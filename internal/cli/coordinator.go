package cli

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/coordinator"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
)

func (a *app) coordinatorCommand() *cobra.Command {
	var config coordinator.Config
	cmd := &cobra.Command{
		Use:   "coordinator --listen HOST:PORT (--bootstrap | --join HOST:PORT)",
		Short: "Run one member of a cluster",
		Long: `Runs one member of a cluster. Three members survive the loss of one, and five of two.

--bootstrap and --join matter only while the data folder is empty, so restarting with the
same flags is safe. Given both, a member joins if any of the others is in a cluster, and
founds one if none is.`,
		Example: `  gauntlet coordinator --credentials coordinator.pem --listen c1:7400 --bootstrap
  gauntlet coordinator --credentials coordinator.pem --listen c2:7400 --join c1:7400`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.runCoordinator(cmd.Context(), config) },
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Listen, "listen", "", "serve gRPC and Raft at `HOST:PORT`")
	flags.StringVar(&config.Advertise, "advertise", "", "the `HOST:PORT` at which others reach this member (default --listen)")
	flags.BoolVar(&config.Bootstrap, "bootstrap", false, "found a new cluster")
	flags.StringSliceVar(&config.Join, "join", nil, "join the cluster of these members' `addresses`, comma-separated")
	flags.StringVar(&config.Metrics, "metrics", "", "serve /metrics and /healthz at `HOST:PORT`, over plain HTTP")
	flags.DurationVar(&config.LeaseTTL, "lease-ttl", 15*time.Second, "how long a worker may be silent before its attempts are lost")
	return cmd
}

// memberData is the same folder that `gauntlet run` uses, so its runs can move to a cluster and back.
func (a *app) memberData() string { return filepath.Join(a.Data, "coordinator") }

func (a *app) runCoordinator(ctx context.Context, config coordinator.Config) (err error) {
	if config.Listen == "" || a.Credentials == "" {
		return usagef("a coordinator needs --listen HOST:PORT and --credentials coordinator.pem, from `gauntlet credentials init`")
	}
	config.Credentials, err = creds.Load(a.Credentials)
	if err != nil {
		return usagef("%w", err)
	}
	config.Data = a.memberData()
	config.Log = a.Log
	member, err := coordinator.Start(ctx, config)
	if err != nil {
		return coordinatorError(err)
	}
	defer context.AfterFunc(ctx, func() { _ = member.Close() })() // Wait gives the same error.
	return coordinatorError(member.Wait())
}

func coordinatorError(err error) error {
	if errors.Is(err, coordinator.ErrConfig) || errors.Is(err, coordinator.ErrBadBackup) {
		return usagef("%w", err)
	}
	return err
}
