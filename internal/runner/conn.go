package runner

import (
	"context"
	"errors"

	"github.com/gauntlet-grid/gauntlet/client"
	"github.com/gauntlet-grid/gauntlet/coordinator"
	"github.com/gauntlet-grid/gauntlet/internal/local"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
)

// Conn leads to a cluster, or to the data folder.
type Conn struct {
	*client.Client
	// folder is nil for a cluster.
	Folder *local.Folder
}

// Connect reaches the cluster that --coordinator names, or else the data folder, which must exist.
func (a *Runner) Connect(ctx context.Context) (*Conn, error) {
	if len(a.Coordinators) == 0 && !local.Exists(a.Data) {
		return nil, usagef("there are no runs in %s; start one with `gauntlet run` or `gauntlet demo`, or give --data or --coordinator", a.Data)
	}
	return a.Open(ctx)
}

// Open is connect for commands that start work: it makes the data folder if there is none.
func (a *Runner) Open(ctx context.Context) (*Conn, error) {
	if len(a.Coordinators) > 0 {
		return a.dialCluster()
	}
	folder, err := local.Open(ctx, a.Data, a.QuietLog)
	if errors.Is(err, coordinator.ErrLocked) {
		return nil, usagef("%w; if that is `gauntlet coordinator`, reach it with --coordinator and --credentials", err)
	}
	if err != nil {
		return nil, err
	}
	c, err := client.Dial([]string{folder.Address()}, folder.Credentials(creds.Admin))
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return &Conn{Client: c, Folder: folder}, nil
}

func (a *Runner) dialCluster() (*Conn, error) {
	if a.Credentials == "" {
		return nil, usagef("--coordinator needs --credentials, such as the admin.pem from `gauntlet credentials init`")
	}
	c, err := client.Dial(a.Coordinators, a.Credentials)
	if err != nil {
		return nil, usagef("%w", err)
	}
	return &Conn{Client: c}, nil
}

func (c *Conn) Close() error {
	err := c.Client.Close()
	if c.Folder != nil {
		err = errors.Join(err, c.Folder.Close())
	}
	return err
}

// Bound also ends ctx, with the reason as its cause, if the data folder's coordinator fails. Long waits use it, since
// they would otherwise wait for the coordinator to come back.
func (c *Conn) Bound(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if c.Folder != nil {
		failed := c.Folder.Failed()
		stop := context.AfterFunc(failed, func() { cancel(context.Cause(failed)) })
		context.AfterFunc(ctx, func() { stop() })
	}
	return ctx, cancel
}
