package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func newClusterCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cluster",
		Short:   "Look after a cluster's members, workers and data",
		Example: "  gauntlet cluster status --coordinator c1:7400 --credentials admin.pem",
	}
	cmd.AddCommand(
		newClusterStatusCommand(a),
		newClusterDrainCommand(a),
		newClusterRemoveCommand(a),
		newClusterBackupCommand(a),
		newClusterRestoreCommand(a),
		newClusterRecoverCommand(a),
		newClusterCompactCommand(a),
	)
	return cmd
}

func newClusterDrainCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "drain WORKER...",
		Short:   "Have workers finish their attempts and exit",
		Long:    "Has workers, given by name or id, take no more work, finish their attempts and exit.",
		Example: "  gauntlet cluster drain gpu-host-3",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.withRunner(func(ctx context.Context, r *runner.Runner, args []string) error {
			for _, name := range args {
				if _, err := r.Cluster.DrainWorker(ctx, &pb.DrainWorkerRequest{Worker: name}); err != nil {
					return err
				}
				a.Notef("%s is draining.", name)
			}
			return nil
		}),
	}
}

func newClusterRemoveCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "remove MEMBER",
		Short:   "Take a coordinator out of the cluster",
		Long:    "Takes a coordinator, given by address or id, out of the cluster. It refuses if the rest would have no quorum.",
		Example: "  gauntlet cluster remove c3:7400",
		Args:    cobra.ExactArgs(1),
		RunE: a.withRunner(func(ctx context.Context, r *runner.Runner, args []string) error {
			if _, err := r.Cluster.RemoveMember(ctx, &pb.RemoveMemberRequest{Member: args[0]}); err != nil {
				return err
			}
			a.Notef("%s is no longer a member.", args[0])
			return nil
		}),
	}
}
