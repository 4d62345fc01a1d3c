package sandbox

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

const maxPath = 4096

// In the calls below, relative paths start at Workdir and an empty user is root. Trouble with a file is an
// *fs.PathError, which leaves the sandbox working. None of them needs a program in the image.

// WriteFiles places files, folders and links, with their parents. Each replaces whatever is at its path, so a link or
// a pipe that was planted there is not followed.
func (s *Sandbox) WriteFiles(ctx context.Context, owner string, files []*pb.File) error {
	if len(files) == 0 {
		return s.Err()
	}
	err := tell(ctx, s, call{
		request: protocol.Request{Place: &protocol.Place{Owner: owner, Count: len(files)}},
		body:    func(w io.Writer) error { return sendFiles(w, files) },
	})
	return pathError("place", files[0].GetPath(), err)
}

func sendFiles(to io.Writer, files []*pb.File) error {
	w := bufio.NewWriterSize(to, 16<<10)
	for _, f := range files {
		content := f.GetContent()
		if f.GetDir() || f.GetLink() != "" {
			content = nil
		}
		header := protocol.File{Path: f.GetPath(), Mode: f.GetMode(), Dir: f.GetDir(), Link: f.GetLink(), Size: int64(len(content))}
		if err := protocol.Send(w, header); err != nil {
			return err
		}
		if _, err := w.Write(content); err != nil {
			return err
		}
	}
	return w.Flush()
}

// WriteFile writes as an editor would: with the user's permissions, through links, and keeping the file's mode.
func (s *Sandbox) WriteFile(ctx context.Context, user, path string, content []byte) error {
	if len(content) > MaxTransfer || len(path) > maxPath {
		return &fs.PathError{Op: "write", Path: plain.Clip(path, maxPath), Err: ErrTooLarge}
	}
	request := protocol.Request{WriteFile: &protocol.WriteFile{User: user, Path: path, Content: content}}
	return pathError("write", path, tell(ctx, s, call{request: request}))
}

// ReadFile reads a regular file with the user's permissions. One above limit is ErrTooLarge.
func (s *Sandbox) ReadFile(ctx context.Context, user, path string, limit int64) ([]byte, error) {
	if len(path) > maxPath {
		return nil, &fs.PathError{Op: "read", Path: plain.Clip(path, maxPath), Err: ErrTooLarge}
	}
	limit = min(limit, MaxTransfer)
	request := protocol.Request{ReadFile: &protocol.ReadFile{User: user, Path: path, Limit: limit}}
	content, err := ask[[]byte](ctx, s, call{request: request, bytes: limit})
	return content, pathError("read", path, err)
}

// Remove removes a path and all under it, if it exists.
func (s *Sandbox) Remove(ctx context.Context, path string) error {
	return pathError("remove", path, tell(ctx, s, call{request: protocol.Request{Remove: &path}}))
}

func pathError(op, path string, err error) error {
	r, ok := errors.AsType[*refusal](err)
	if !ok {
		return err
	}
	return &fs.PathError{Op: op, Path: cmp.Or(r.Path, path), Err: &refusal{Message: r.Message, Code: r.Code}}
}
