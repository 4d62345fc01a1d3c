package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
)

// neverStarted is well past the time that a start is given.
const neverStarted = 5 * time.Minute

// Sweep removes this worker's containers that no sandbox is using, and its half-filled volumes. Of another worker in
// the cluster it removes only a container that was never started: nothing else would, if that worker died for good.
func (e *Engine) Sweep(ctx context.Context) (removed int, err error) {
	found, err := e.docker.ContainerList(ctx, container.ListOptions{All: true, Filters: labelled(LabelCluster, e.options.Cluster)})
	if err != nil {
		return 0, fmt.Errorf("list containers: %w", err)
	}
	for _, c := range found {
		if !e.isStray(c, time.Now().Add(e.skew)) {
			continue
		}
		failed := e.remove(ctx, c.ID)
		if failed != nil {
			err = errors.Join(err, failed)
		} else {
			removed++
		}
	}
	return removed, errors.Join(err, e.sweepVolumes(ctx))
}

func (e *Engine) isStray(c container.Summary, now time.Time) bool {
	if c.State == container.StateRemoving || len(c.Names) == 0 {
		return false
	}
	if c.Labels[LabelWorker] == e.options.Worker {
		return !e.inUse(strings.TrimPrefix(c.Names[0], "/"))
	}
	return c.State == container.StateCreated && c.Labels[LabelAttempt] != fillAttempt && now.Sub(time.Unix(c.Created, 0)) > neverStarted
}

// Close closes every sandbox, and waits until their containers are gone.
func (e *Engine) Close() error {
	e.mu.Lock()
	e.closed = true
	e.mu.Unlock()
	e.stop()
	for _, s := range e.sandboxes() {
		s.Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	idle := make(chan struct{})
	go func() {
		e.busy.Wait()
		close(idle)
	}()
	select {
	case <-idle:
	case <-ctx.Done():
	}
	return errors.Join(e.awaitRemoval(ctx), e.docker.Close())
}

func (e *Engine) awaitRemoval(ctx context.Context) error {
	for {
		found, err := e.docker.ContainerList(ctx, container.ListOptions{All: true, Filters: labelled(labelProcess, e.process)})
		if err != nil {
			return fmt.Errorf("wait for containers to be removed: %w", err)
		}
		if len(found) == 0 {
			return nil
		}
		for _, c := range found {
			if err := e.remove(ctx, c.ID); err != nil {
				return err
			}
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// remove succeeds also if the container is gone or on its way.
func (e *Engine) remove(ctx context.Context, name string) error {
	err := e.docker.ContainerRemove(ctx, name, container.RemoveOptions{Force: true, RemoveVolumes: true})
	if err != nil && !errdefs.IsNotFound(err) && !errdefs.IsConflict(err) {
		return fmt.Errorf("remove a container: %w", err)
	}
	return nil
}
