package sandbox

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// guestThreads is added to the process limit, which counts threads, so that the guest takes none of the agent's.
const guestThreads = 16

func (s *Sandbox) configure(spec Spec) (*container.Config, *container.HostConfig) {
	e := s.engine
	limits := s.limits
	config := &container.Config{
		Image:      spec.Image,
		Entrypoint: []string{protocol.GuestPath},
		User:       "0:0",
		Hostname:   "workstation",
		Labels:     e.labels(spec.Attempt),
		// With StdinOnce the guest's input ends when the worker's connection does, and then the guest exits.
		OpenStdin: true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true,
		// Network mode "none" alone would still have the engine set up a network, which doubles the time to start.
		NetworkDisabled: true,
		Healthcheck:     &container.HealthConfig{Test: []string{"NONE"}},
	}
	host := &container.HostConfig{
		NetworkMode: "none",
		IpcMode:     container.IPCModePrivate,
		AutoRemove:  true,
		Runtime:     e.options.Runtime,
		Init:        new(false),
		SecurityOpt: []string{"no-new-privileges"},
		LogConfig:   container.LogConfig{Type: "none"},
		// Files there count as memory and cannot be freed by killing their writer, so the guest would be killed instead.
		ShmSize: min(64<<20, limits.GetMemory()/8),
		Resources: container.Resources{
			Memory:     limits.GetMemory(),
			MemorySwap: limits.GetMemory(),
			PidsLimit:  new(int64(limits.GetProcesses()) + guestThreads),
		},
	}
	if e.limitCPU {
		host.NanoCPUs = int64(min(limits.GetCpus(), float64(e.info.CPUs)) * 1e9)
	}
	for _, m := range spec.Mounts {
		host.Mounts = append(host.Mounts, m.forEngine())
	}
	return config, host
}

func (m Mount) forEngine() mount.Mount {
	return mount.Mount{
		Type:          mount.TypeVolume,
		Source:        cmp.Or(m.Layer, m.Volume),
		Target:        m.Path,
		ReadOnly:      !m.writable,
		VolumeOptions: &mount.VolumeOptions{NoCopy: true},
	}
}

// live owns the container from before its creation until it is on its way out.
func (s *Sandbox) live(spec Spec) {
	e := s.engine
	defer func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.live, s.name)
	}()
	attached, err := s.boot(spec)
	if err != nil {
		s.end(err)
		s.destroy()
		return
	}
	defer attached.Close()
	s.conn = protocol.NewConn(attached.Conn, protocol.Worker)
	close(s.booted)

	exited := make(chan struct{})
	go func() {
		defer close(exited)
		output := &demux{from: attached.Reader}
		err := s.conn.Serve(output, s.accept)
		if s.Err() == nil {
			s.end(s.explain(err, output.complaint()))
		}
	}()
	<-s.Done()
	if errors.Is(s.Err(), ErrClosed) && attached.CloseWrite() == nil {
		select {
		case <-exited:
			return
		case <-time.After(5 * time.Second):
		}
	}
	attached.Close() // First, because the engine cannot finish with a container whose output is not being read.
	s.destroy()
}

func (s *Sandbox) boot(spec Spec) (*types.HijackedResponse, error) {
	e := s.engine
	select {
	case e.starting <- struct{}{}:
		defer func() { <-e.starting }()
	case <-s.Done():
		return nil, s.Err()
	}
	// A cancelled call can still take effect, and then nobody would know of the container. So these run to their end.
	ctx, cancel := context.WithTimeout(context.Background(), enginePatience)
	defer cancel()
	config, host := s.configure(spec)
	created, err := e.docker.ContainerCreate(ctx, config, host, nil, nil, s.name)
	if err != nil {
		return nil, fmt.Errorf("create a container: %w", err)
	}
	s.id = created.ID
	attached, err := e.docker.ContainerAttach(ctx, s.id, container.AttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
	if err != nil {
		return nil, fmt.Errorf("attach to a container: %w", err)
	}
	if err := e.docker.ContainerStart(ctx, s.id, container.StartOptions{}); err != nil {
		attached.Close()
		return nil, fmt.Errorf("start a container: %w", err)
	}
	return &attached, nil
}

func (s *Sandbox) destroy() {
	ctx, cancel := context.WithTimeout(context.Background(), enginePatience)
	defer cancel()
	if err := s.engine.remove(ctx, s.name); err != nil {
		s.engine.options.Log.Warn().Err(err).Str("container", s.name).Msg("left for the next sweep")
	}
}

// demux reads a container's standard output from the engine's framing, and keeps the start of its standard error.
// Unlike stdcopy, it needs neither a goroutine nor a buffer for each sandbox.
type demux struct {
	from   *bufio.Reader
	left   int64 // of the current frame
	stderr strings.Builder
}

func (d *demux) Read(p []byte) (int, error) {
	const stdout, kept = 1, 300
	for d.left == 0 {
		var header [8]byte
		if _, err := io.ReadFull(d.from, header[:]); err != nil {
			return 0, err
		}
		size := int64(binary.BigEndian.Uint32(header[4:]))
		if header[0] == stdout {
			d.left = size
			continue
		}
		n, _ := io.CopyN(&d.stderr, d.from, min(size, int64(kept-d.stderr.Len())))
		if _, err := io.CopyN(io.Discard, d.from, size-n); err != nil {
			return 0, err
		}
	}
	n, err := d.from.Read(p[:min(int64(len(p)), d.left)])
	d.left -= int64(n)
	return n, err
}

func (d *demux) complaint() string {
	line, _, _ := strings.Cut(d.stderr.String(), "\n")
	return strings.ToValidUTF8(line, "")
}
