//go:build linux

package main

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// place reads files from the worker, and puts each in place of whatever is at its path. So an agent cannot redirect
// them by planting a link or a pipe there.
func (g *guest) place(from io.Reader, call protocol.Place) error {
	owner, err := findUser(call.Owner)
	if err != nil {
		return err
	}
	for range call.Count {
		var file protocol.File
		if err := protocol.Receive(from, &file, protocol.MaxFileHeader); err != nil {
			return err
		}
		file.Path = filepath.Clean(g.absolute(file.Path))
		if err := placeFile(file, from, owner); err != nil {
			return err
		}
	}
	return nil
}

func placeFile(file protocol.File, content io.Reader, owner *user) error {
	if file.Dir {
		err := placeDir(file.Path, owner)
		if err != nil || file.Mode == 0 {
			return err
		}
		return chmod(file.Path, file.Mode)
	}
	if err := placeDir(filepath.Dir(file.Path), owner); err != nil {
		return err
	}
	err := os.RemoveAll(file.Path)
	switch {
	case errors.Is(err, syscall.EBUSY) && file.Link == "":
		return overwriteMounted(file, content)
	case err != nil:
		return err
	case file.Link != "":
		return createLink(file, owner)
	default:
		return createFile(file, content, owner)
	}
}

func createLink(link protocol.File, owner *user) error {
	if err := os.Symlink(link.Link, link.Path); err != nil {
		return err
	}
	return chown(link.Path, owner)
}

func createFile(file protocol.File, content io.Reader, owner *user) error {
	out, err := os.OpenFile(file.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyN(plainWriter{out}, content, file.Size)
	if err := errors.Join(err, out.Close()); err != nil {
		return err
	}
	// The owner is set before the mode, because changing the owner clears the setuid bit.
	if err := chown(file.Path, owner); err != nil {
		return err
	}
	return chmod(file.Path, cmp.Or(file.Mode, 0o644))
}

// overwriteMounted writes into a file that cannot be replaced because the back end has mounted it, such as /etc/hosts.
func overwriteMounted(file protocol.File, content io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(content, file.Size))
	if err != nil {
		return err
	}
	return overwrite(file.Path, data)
}

// placeDir makes a folder and its parents, and removes any file that is in their way.
func placeDir(path string, owner *user) error {
	if stampAt(path).isDir() {
		return nil
	}
	if err := placeDir(filepath.Dir(path), owner); err != nil {
		return err
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o755); err != nil {
		return err
	}
	return chown(path, owner)
}

func chown(path string, owner *user) error {
	if owner == nil {
		return nil
	}
	return os.Lchown(path, int(owner.Uid), int(owner.Gid))
}

// chmod takes a mode in the kernel's form, which differs from fs.FileMode in the setuid, setgid and sticky bits.
func chmod(path string, mode uint32) error {
	if err := syscall.Chmod(path, mode&0o7777); err != nil {
		return &fs.PathError{Op: "chmod", Path: path, Err: err}
	}
	return nil
}
