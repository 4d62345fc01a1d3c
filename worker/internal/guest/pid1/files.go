//go:build linux

package main

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

var errNotRegular = errors.New("not a regular file")

// openRegular opens an ordinary file. A pipe would block the guest, and /proc holds the guest's own memory and
// descriptors, which only the guest can open.
func openRegular(path string, flags int) (*os.File, error) {
	const procMagic = 0x9fa0
	file, err := os.OpenFile(path, flags|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0o644)
	if err != nil {
		return nil, err
	}
	var system syscall.Statfs_t
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		err = syscall.EISDIR
	case !info.Mode().IsRegular() || syscall.Fstatfs(int(file.Fd()), &system) != nil || system.Type == procMagic:
		err = errNotRegular
	default:
		return file, nil
	}
	file.Close()
	return nil, &fs.PathError{Op: "open", Path: path, Err: err}
}

// readHead returns the first n bytes of a file, or all of a shorter one.
func readHead(path string, n int64) ([]byte, error) {
	file, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, n))
}

func readRegular(path string, limit int64) ([]byte, error) {
	content, err := readHead(path, limit+1)
	if int64(len(content)) > limit {
		return nil, &fs.PathError{Op: "read", Path: path, Err: syscall.EFBIG}
	}
	return content, err
}

func overwrite(path string, content []byte) error {
	file, err := openRegular(path, os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	err = file.Truncate(0)
	if err == nil {
		_, err = file.Write(content)
	}
	return errors.Join(err, file.Close())
}

func (g *guest) readFile(call protocol.ReadFile) (content []byte, err error) {
	err = asUser(call.User, func() error {
		content, err = readRegular(g.resolve(call.Path), call.Limit)
		return err
	})
	return content, err
}

func (g *guest) writeFile(call protocol.WriteFile) error {
	path := g.resolve(call.Path)
	return asUser(call.User, func() error {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		return overwrite(path, call.Content)
	})
}

func (g *guest) remove(path string) error { return os.RemoveAll(g.resolve(path)) }

func (g *guest) place(from io.Reader, call protocol.Place) error {
	u, err := findUser(call.Owner)
	if err != nil {
		return err
	}
	for range call.Count {
		var f protocol.File
		if err := protocol.Receive(from, &f, 64<<10); err != nil {
			return err
		}
		f.Path = filepath.Clean(g.resolve(f.Path))
		if err := (placer{u}).place(f, from); err != nil {
			return err
		}
	}
	return nil
}

// A placer puts files in place of whatever is there, so that an agent cannot plant a link or a pipe in their way.
type placer struct{ owner *user }

func (p placer) place(f protocol.File, content io.Reader) error {
	if f.Dir {
		err := p.ensureDir(f.Path)
		if err != nil || f.Mode == 0 {
			return err
		}
		return chmod(f.Path, f.Mode)
	}
	if err := p.ensureDir(filepath.Dir(f.Path)); err != nil {
		return err
	}
	if err := os.RemoveAll(f.Path); err != nil {
		if errors.Is(err, syscall.EBUSY) && f.Link == "" {
			return refill(f, content)
		}
		return err
	}
	if f.Link != "" {
		return errors.Join(os.Symlink(f.Link, f.Path), p.chown(f.Path))
	}
	file, err := os.OpenFile(f.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyN(struct{ io.Writer }{file}, content, f.Size)
	if f.Mode == 0 {
		f.Mode = 0o644
	}
	return errors.Join(err, file.Close(), p.chown(f.Path), chmod(f.Path, f.Mode))
}

// refill writes into a file that cannot be replaced because the engine has mounted it, such as /etc/hosts.
func refill(f protocol.File, content io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(content, f.Size))
	if err != nil {
		return err
	}
	return overwrite(f.Path, data)
}

func (p placer) ensureDir(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	}
	if err := p.ensureDir(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return errors.Join(os.Mkdir(path, 0o755), p.chown(path))
}

func (p placer) chown(path string) error {
	if p.owner == nil {
		return nil
	}
	return os.Lchown(path, int(p.owner.Uid), int(p.owner.Gid))
}

func chmod(path string, mode uint32) error {
	if err := syscall.Chmod(path, mode&0o7777); err != nil {
		return &fs.PathError{Op: "chmod", Path: path, Err: err}
	}
	return nil
}
