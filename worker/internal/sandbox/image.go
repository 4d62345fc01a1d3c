package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/build"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/network"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/digest"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/worker/internal/stock"
)

// The stock images.
const (
	BaseImage    = stock.Base
	BrowserImage = stock.Browser
	BusyboxImage = stock.Busybox
)

const (
	// keepImage is how long a name is taken to mean the same image.
	keepImage = time.Minute
	// defaultBuildTime bounds a pull or a build, unless the task says otherwise.
	defaultBuildTime = 30 * time.Minute
)

// Image returns the id of a task's image, which it pulls or builds if the engine lacks it. nil means BaseImage.
func (e *Engine) Image(ctx context.Context, spec *pb.Image) (string, error) {
	if len(spec.GetContext()) > 0 {
		return e.taskImage(ctx, spec)
	}
	name := cmp.Or(spec.GetName(), BaseImage)
	return e.obtain(ctx, name, defaultBuildTime, func(ctx context.Context) error {
		if recipe, ok := stock.Find(strings.TrimSuffix(name, ":latest")); ok {
			e.options.Log.Info().Str("image", name).Msg("building a stock image, which takes a few minutes once")
			return e.buildStock(ctx, recipe, io.Discard)
		}
		e.options.Log.Info().Str("image", name).Msg("pulling")
		return e.pull(ctx, name, io.Discard)
	})
}

// HasImage reports whether the engine has an image already.
func (e *Engine) HasImage(ctx context.Context, name string) (bool, error) {
	_, err := e.docker.ImageInspect(ctx, name)
	if errdefs.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// obtain returns the id of the named image, and calls fetch first if the engine lacks it.
func (e *Engine) obtain(ctx context.Context, name string, limit time.Duration, fetch func(context.Context) error) (string, error) {
	return e.images.get(ctx, e, name, keepImage, func(ctx context.Context) (string, error) {
		limited, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("not ready after %s", limit))
		defer cancel()
		found, err := e.docker.ImageInspect(limited, name)
		if errdefs.IsNotFound(err) {
			err = fetch(limited)
			if err == nil {
				found, err = e.docker.ImageInspect(limited, name)
			}
		}
		if err == nil {
			return found.ID, nil
		}
		down := e.ping(ctx)
		if down != nil {
			return "", down
		}
		return "", &ImageError{Name: name, Err: cmp.Or(context.Cause(limited), err)}
	})
}

func (e *Engine) taskImage(ctx context.Context, spec *pb.Image) (string, error) {
	// A Dockerfile may start from a stock image, which no registry has.
	identity := digest.Of(&pb.Image{Context: spec.GetContext()})
	for _, name := range stock.Names() {
		if slices.ContainsFunc(spec.GetContext(), func(f *pb.File) bool {
			return f.GetPath() == "Dockerfile" && bytes.Contains(f.GetContent(), []byte(name))
		}) {
			id, err := e.Image(ctx, &pb.Image{Name: name})
			if err != nil {
				return "", err
			}
			identity += id
		}
	}
	name := fmt.Sprintf("gauntlet-task:%.12x", sha256.Sum256([]byte(identity)))
	return e.obtain(ctx, name, cmp.Or(spec.GetBuildTime().AsDuration(), defaultBuildTime), func(ctx context.Context) error {
		if !e.options.AllowBuild {
			return ErrBuildNotAllowed
		}
		e.options.Log.Info().Str("image", name).Msg("building a task's image")
		return e.build(ctx, spec.GetContext(), build.ImageBuildOptions{Tags: []string{name}}, io.Discard)
	})
}

// emptyImage has no files at all. It serves where a container is needed only for its volumes.
func (e *Engine) emptyImage(ctx context.Context) (string, error) {
	const name = "gauntlet-empty"
	_, err := e.obtain(ctx, name, enginePatience, func(ctx context.Context) error {
		return e.importImage(ctx, name, archive([]*pb.File{{Path: "etc", Dir: true}}))
	})
	return name, err
}

func (e *Engine) pull(ctx context.Context, name string, progress io.Writer) error {
	stream, err := e.docker.ImagePull(ctx, name, image.PullOptions{})
	if err != nil {
		return fmt.Errorf("the engine does not have it and could not pull it: %w", err)
	}
	return follow(stream, progress)
}

func (e *Engine) importImage(ctx context.Context, name string, tar io.Reader, changes ...string) error {
	stream, err := e.docker.ImageImport(ctx, image.ImportSource{Source: tar, SourceName: "-"}, name, image.ImportOptions{Changes: changes})
	if err != nil {
		return err
	}
	return follow(stream, io.Discard)
}

func (e *Engine) build(ctx context.Context, files []*pb.File, options build.ImageBuildOptions, progress io.Writer) error {
	options.Remove = true
	options.ForceRemove = true
	// An engine that runs without a bridge has only the host's network to offer.
	if _, err := e.docker.NetworkInspect(ctx, network.NetworkBridge, network.InspectOptions{}); errdefs.IsNotFound(err) {
		options.NetworkMode = network.NetworkHost
	}
	response, err := e.docker.ImageBuild(ctx, archive(files), options)
	if err != nil {
		return err
	}
	return follow(response.Body, progress)
}

// proxyArguments passes this process's proxies to a build. They may hold a password, so a task's build gets none.
func proxyArguments() map[string]*string {
	arguments := map[string]*string{}
	for _, name := range []string{"http_proxy", "https_proxy", "no_proxy"} {
		value := cmp.Or(os.Getenv(name), os.Getenv(strings.ToUpper(name)))
		if value != "" {
			arguments[name] = &value
		}
	}
	return arguments
}

// follow reads the engine's account of a pull, import or build to its end, which is where a failure is reported.
func follow(stream io.ReadCloser, progress io.Writer) error {
	const kept = 600
	defer stream.Close()
	var recent string
	uncoloured := strings.NewReplacer("\x1b[91m", "", "\x1b[0m", "") // The builder paints standard error red.
	for decoder := json.NewDecoder(stream); ; {
		var message struct {
			Stream, Status, Progress string
			ErrorDetail              *struct{ Message string }
		}
		err := decoder.Decode(&message)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if message.ErrorDetail != nil {
			return errors.New(strings.TrimSpace(plain.Clip(message.ErrorDetail.Message, 300) + "\n" + recent))
		}
		if message.Status != "" && message.Progress == "" {
			fmt.Fprintln(progress, message.Status)
		}
		text := uncoloured.Replace(message.Stream)
		fmt.Fprint(progress, text)
		recent += text
		if len(recent) > kept {
			_, recent, _ = strings.Cut(recent[len(recent)-kept:], "\n")
		}
	}
}
