package runner

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/gauntlet-grid/gauntlet/coordinator"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// SaveBackup writes a backup of all runs to a file, which only its owner can read. A file that is already there is replaced
// only by a whole backup.
func (r *Runner) SaveBackup(ctx context.Context, path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return Usagef("%s is not a file; to write to a pipe, give - and redirect", path)
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return Usagef("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer file.Cleanup() //nolint:errcheck // At worst a temporary file is left behind.
	if err := r.WriteBackup(ctx, file); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// WriteBackup copies a backup of all runs to w, and checks on the way that the backup is whole.
func (r *Runner) WriteBackup(ctx context.Context, w io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := r.Cluster.Backup(ctx, &pb.BackupRequest{})
	if err != nil {
		return err
	}
	return coordinator.CheckBackup(io.TeeReader(&backupReader{stream: stream}, w))
}

type backupReader struct {
	stream pb.ClusterService_BackupClient
	unread []byte
}

func (r *backupReader) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		message, err := r.stream.Recv()
		if err != nil {
			return 0, err
		}
		r.unread = message.Data
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
