package sandbox

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/volume"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/guest"
	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// Workers can share an engine and be killed at any moment, so a volume is filled under a name of its own, and then
// published by creating an empty marker volume that points to it. Creating a volume that exists returns the old one:
// the first to finish wins, with no lock to be left behind.
const (
	labelMarker = "gauntlet.marker" // on the content: the name of its marker
	labelTarget = "gauntlet.target" // on the marker: the name of the content
)

// fillAttempt labels the container through which a volume is filled.
const fillAttempt = "fill"

var notInName = regexp.MustCompile(`[^a-zA-Z0-9_.-]+`)

// Volume returns the name of the volume for key. If the engine has none, fill makes it, and it is published only if
// fill succeeds. fill runs under a context of the engine's, since other callers may be waiting for it.
func (e *Engine) Volume(ctx context.Context, key string, fill func(context.Context, *Filling) error) (string, error) {
	// The engine is asked each time, because it would quietly replace a pruned volume with an empty one.
	return e.volume(ctx, key, 0, fill)
}

func (e *Engine) volume(ctx context.Context, key string, keep time.Duration, fill func(context.Context, *Filling) error) (string, error) {
	return e.volumes.get(ctx, e, key, keep, func(ctx context.Context) (string, error) {
		marker := fmt.Sprintf("gauntlet-%.40s-%.6x", notInName.ReplaceAllString(key, "-"), sha256.Sum256([]byte(key)))
		name, err := e.published(ctx, marker)
		if name == "" && err == nil {
			name, err = e.publish(ctx, marker, fill)
		}
		return name, err
	})
}

// published returns the volume that a marker points to, or "".
func (e *Engine) published(ctx context.Context, marker string) (string, error) {
	found, err := e.docker.VolumeInspect(ctx, marker)
	if errdefs.IsNotFound(err) {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("look for a volume: %w", err)
	}
	name := found.Labels[labelTarget]
	if !e.isLost(ctx, name) {
		return name, nil
	}
	if err := e.docker.VolumeRemove(ctx, marker, true); err != nil {
		return "", fmt.Errorf("remove a stale volume: %w", err)
	}
	return "", nil
}

func (e *Engine) isLost(ctx context.Context, name string) bool {
	found, err := e.docker.VolumeInspect(ctx, name)
	return errdefs.IsNotFound(err) || err == nil && found.Labels[labelMarker] == ""
}

func (e *Engine) forgetIfLost(ctx context.Context, name string) bool {
	lost := e.isLost(ctx, name)
	if lost {
		e.volumes.forget(name)
	}
	return lost
}

func (e *Engine) publish(ctx context.Context, marker string, fill func(context.Context, *Filling) error) (winner string, err error) {
	name := marker + "-" + randomName()
	defer e.hold(name)()
	labels := map[string]string{LabelCluster: e.options.Cluster, LabelWorker: e.options.Worker, labelMarker: marker}
	if _, err := e.docker.VolumeCreate(ctx, volume.CreateOptions{Name: name, Labels: labels}); err != nil {
		return "", fmt.Errorf("create a volume: %w", err)
	}
	defer func() {
		if winner != name {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), enginePatience)
			defer cancel()
			_ = e.docker.VolumeRemove(ctx, name, true) // If it is still mounted, Sweep removes it.
		}
	}()
	if err := fill(ctx, &Filling{engine: e, volume: name}); err != nil {
		return "", err
	}
	created, err := e.docker.VolumeCreate(ctx, volume.CreateOptions{Name: marker, Labels: map[string]string{labelTarget: name}})
	if err != nil {
		return "", fmt.Errorf("publish a volume: %w", err)
	}
	return created.Labels[labelTarget], nil
}

func (e *Engine) sweepVolumes(ctx context.Context) error {
	own := labelled(LabelCluster, e.options.Cluster, LabelWorker, e.options.Worker)
	found, err := e.docker.VolumeList(ctx, volume.ListOptions{Filters: own})
	if err != nil {
		return fmt.Errorf("list volumes: %w", err)
	}
	for _, v := range found.Volumes {
		if e.inUse(v.Name) {
			continue
		}
		marker, err := e.docker.VolumeInspect(ctx, v.Labels[labelMarker])
		if errdefs.IsNotFound(err) || err == nil && marker.Labels[labelTarget] != v.Name {
			_ = e.docker.VolumeRemove(ctx, v.Name, false) // It fails while a container has it.
		}
	}
	return nil
}

func (e *Engine) guestVolume(ctx context.Context) (string, error) {
	return e.volume(ctx, e.guestKey, 24*time.Hour, func(ctx context.Context, f *Filling) error {
		binary, err := guest.Binary(ctx, e.info.Arch)
		if err != nil {
			return err
		}
		return f.copy(ctx, archive([]*pb.File{
			{Path: path.Base(protocol.GuestPath), Mode: 0o755, Content: binary},
			{Path: path.Base(protocol.EmptyDir), Dir: true},
		}))
	})
}

// A Filling is a volume that is not published yet.
type Filling struct {
	engine *Engine
	volume string
}

// Mount is the volume, writable, for a sandbox that finishes an installation.
func (f *Filling) Mount(path string) Mount {
	return Mount{Volume: f.volume, Path: path, writable: true}
}

// CopyDir copies the contents of a folder on this host to the top of the volume. Modes and links are kept.
func (f *Filling) CopyDir(ctx context.Context, dir string) error {
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(archiveDir(w, dir)) }()
	return f.copy(ctx, r)
}

// copy unpacks a tar in the volume, through a container that is never started. That works wherever the engine is.
func (f *Filling) copy(ctx context.Context, content io.Reader) error {
	const at = "/volume"
	e := f.engine
	name := "gauntlet-" + randomName()
	image, err := e.emptyImage(ctx)
	if err != nil {
		return err
	}
	defer e.hold(name)()
	config := &container.Config{Image: image, Cmd: []string{"none"}, Labels: e.labels(fillAttempt), NetworkDisabled: true}
	host := &container.HostConfig{NetworkMode: "none", Mounts: []mount.Mount{f.Mount(at).forEngine()}}
	_, err = e.docker.ContainerCreate(ctx, config, host, nil, nil, name)
	if err == nil {
		err = e.docker.CopyToContainer(ctx, name, at, content, container.CopyToContainerOptions{})
	}
	if err := errors.Join(err, e.remove(ctx, name)); err != nil {
		return fmt.Errorf("fill a volume: %w", err)
	}
	return nil
}

// archive makes a tar of files, with fixed times so that the engine's build cache recognises them.
func archive(files []*pb.File) io.Reader {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, f := range files {
		header := &tar.Header{Name: f.GetPath(), Mode: 0o644, ModTime: time.Unix(1e9, 0)}
		switch {
		case f.GetDir():
			header.Typeflag = tar.TypeDir
			header.Mode = 0o755
		case f.GetLink() != "":
			header.Typeflag = tar.TypeSymlink
			header.Linkname = f.GetLink()
		default:
			header.Size = int64(len(f.GetContent()))
		}
		if f.GetMode() != 0 {
			header.Mode = int64(f.GetMode())
		}
		// A path that a tar cannot hold is left out, and then missed by the build.
		if w.WriteHeader(header) == nil && header.Size > 0 {
			_, _ = w.Write(f.GetContent())
		}
	}
	_ = w.Close()
	return &out
}

func archiveDir(to io.Writer, dir string) error {
	w := tar.NewWriter(to)
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		return archiveFile(w, name, filepath.Join(dir, name), entry)
	})
	return errors.Join(err, w.Close())
}

func archiveFile(w *tar.Writer, name, source string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	link, _ := os.Readlink(source) // Empty unless it is a link.
	header, err := tar.FileInfoHeader(info, link)
	if err != nil {
		return err
	}
	header.Name = name
	header.Uid = 0
	header.Gid = 0
	header.Uname = ""
	header.Gname = ""
	// Whatever this host's umask, every user in a sandbox may read and run what the owner may.
	header.Mode |= header.Mode&0o500>>3 | header.Mode&0o500>>6
	if err := w.WriteHeader(header); err != nil || !info.Mode().IsRegular() {
		return err
	}
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}
