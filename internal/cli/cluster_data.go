package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/coordinator"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func (a *app) clusterBackupCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "backup FILE",
		Short:   "Save all runs to one file, while the cluster works on",
		Long:    "Saves all runs, as of one moment, while the cluster works on. FILE is replaced only by a whole backup; - is stdout.",
		Example: "  gauntlet cluster backup monday.backup",
		Args:    cobra.ExactArgs(1),
		RunE: a.connected(func(ctx context.Context, c *runner.Conn, args []string) error {
			if args[0] == "-" {
				return fetchBackup(ctx, c, a.stdout)
			}
			if err := saveBackup(ctx, c, args[0]); err != nil {
				return err
			}
			a.Notef("The backup is in %s.", args[0])
			return nil
		}),
	}
}

func saveBackup(ctx context.Context, c *runner.Conn, path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return usagef("%s is not a file; to write to a pipe, give - and redirect", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".partial-backup-*")
	if err != nil {
		return usagef("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	if err := fetchBackup(ctx, c, file); err != nil {
		file.Close()
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// fetchBackup checks the backup as it passes.
func fetchBackup(ctx context.Context, c *runner.Conn, to io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Cluster.Backup(ctx, &pb.BackupRequest{})
	if err != nil {
		return err
	}
	return coordinator.CheckBackup(io.TeeReader(&backupReader{stream: stream}, to))
}

type backupReader struct {
	stream pb.ClusterService_BackupClient
	data   []byte
}

func (r *backupReader) Read(p []byte) (int, error) {
	if len(r.data) == 0 {
		piece, err := r.stream.Recv()
		if err != nil {
			return 0, err
		}
		r.data = piece.Data
	}
	n := copy(p, r.data)
	r.data = r.data[n:]
	return n, nil
}

func (a *app) clusterRestoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty data folder from a backup",
		Long: `Fills an empty data folder from a backup; - is stdin. A coordinator started on the folder founds
a new cluster, which others then join with empty folders. Commands such as report also read
the folder as it is. Attempts that were running are interrupted, and run again.`,
		Example: `  gauntlet cluster restore monday.backup --data /var/lib/gauntlet
  gauntlet coordinator --data /var/lib/gauntlet --credentials coordinator.pem --listen c1:7400 --bootstrap`,
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			from := a.Stdin
			if args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return usagef("%w", err)
				}
				defer file.Close()
				from = file
			}
			if err := coordinator.Restore(a.memberData(), from); err != nil {
				return coordinatorError(fmt.Errorf("restoring %s: %w", args[0], err))
			}
			a.Notef("%s is restored. Start a coordinator on it; other members join with empty folders.", a.Data)
			return nil
		},
	}
}

func (a *app) clusterRecoverCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Start a cluster again from one survivor, after most members are lost for good",
		Long: `Without --force, prints how far a stopped member had got, and changes nothing. Choose the survivor
with the highest term, and among those the highest entry.

With --force, cuts that member loose, so that it founds a new cluster at its next start. Every other
member must be stopped, and may come back only with an empty folder.`,
		Example: "  gauntlet cluster recover --data /var/lib/gauntlet --force",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if force {
				if err := coordinator.Recover(a.memberData()); err != nil {
					return coordinatorError(err)
				}
				a.Notef("%s is recovered. Start its coordinator; other members join with empty folders.", a.Data)
				return nil
			}
			term, index, err := coordinator.Position(a.memberData())
			if err != nil {
				return coordinatorError(err)
			}
			if a.json {
				return a.printJSON(map[string]uint64{"term": term, "index": index})
			}
			fmt.Fprintf(a.stdout, "term %d, entry %d\n", term, index)
			a.Notef("Nothing was changed. Run this again with --force on the survivor that is furthest along.")
			return nil
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "cut this member loose from its cluster")
	return cmd
}

func (a *app) clusterCompactCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "compact",
		Short: "Give back the disk space of deleted runs",
		Long: `Rewrites a stopped member's files without their free space. Without it, that space is kept for
new runs. In a cluster, stop, compact and start one member at a time; sweeps go on meanwhile.`,
		Example: "  gauntlet cluster compact --data /var/lib/gauntlet",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			before, after, err := coordinator.Compact(a.memberData())
			if err != nil {
				return coordinatorError(err)
			}
			if a.json {
				return a.printJSON(map[string]int64{"bytes_before": before, "bytes_after": after})
			}
			fmt.Fprintf(a.stdout, "%s, from %s\n", units.BytesSize(float64(after)), units.BytesSize(float64(before)))
			return nil
		},
	}
}
