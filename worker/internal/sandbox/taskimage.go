package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/gauntlet-grid/gauntlet/internal/lib/taskfile"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
	"github.com/gauntlet-grid/gauntlet/worker/internal/stock"
)

// taskImage builds an image under a name that is derived from everything that goes into it.
func (h *Host) taskImage(ctx context.Context, spec *pb.Image) (string, error) {
	identity, err := taskfile.Digest(&pb.Image{Context: spec.GetContext()})
	if err != nil {
		return "", err
	}
	dockerfile, err := readDockerfile(spec.GetContext())
	if err != nil {
		return "", err
	}
	// A Dockerfile may start from a stock image. No registry has those, so they are built first.
	for _, name := range stock.Names() {
		if !bytes.Contains(dockerfile, []byte(name)) {
			continue
		}
		id, err := h.Image(ctx, &pb.Image{Name: name})
		if err != nil {
			return "", err
		}
		identity += id
	}
	name := fmt.Sprintf("gauntlet-task:%.12x", sha256.Sum256([]byte(identity)))
	timeout := cmp.Or(spec.GetBuildTime().AsDuration(), defaultBuildTimeout)
	return h.ensureImage(ctx, name, timeout, func(ctx context.Context) error {
		if !h.options.AllowBuild {
			return ErrBuildNotAllowed
		}
		h.options.Log.Info().Str("image", name).Msg("building a task's image")
		return h.backend.BuildImage(ctx, name, spec.GetContext())
	})
}

func readDockerfile(files []*pb.File) ([]byte, error) {
	for _, file := range files {
		if file.GetPath() == "Dockerfile" {
			return taskfile.Read(file, bundle.MaxSize)
		}
	}
	return nil, nil
}
