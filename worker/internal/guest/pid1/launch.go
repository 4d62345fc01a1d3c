//go:build linux

package main

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// launch starts a command in a Unix session of its own. fds become the command's descriptors 0, 1, 2 and so on.
func (g *guest) launch(command protocol.Command, sys syscall.SysProcAttr, fds ...int) (*child, error) {
	if len(command.Argv) == 0 {
		return nil, errors.New("the command is empty")
	}
	u, err := findUser(command.User)
	if err != nil {
		return nil, err
	}
	env := g.environment(u, command.Env)
	name := command.Argv[0]
	path := name
	if !strings.Contains(name, "/") {
		path = lookPath(name, env["PATH"])
	}
	if path == "" {
		return nil, fmt.Errorf("%s: %w", name, syscall.ENOENT)
	}

	sys.Setsid = true
	if u != nil {
		sys.Credential = &u.Credential
	}
	attr := &syscall.ProcAttr{Dir: g.absolute(command.Dir), Sys: &sys}
	if attr.Dir == g.workdir && !stampAt(attr.Dir).isDir() {
		// The agent has deleted its workspace. Checks must still run, and find it gone.
		attr.Dir = protocol.EmptyDir
	}
	for _, variable := range slices.Sorted(maps.Keys(env)) {
		attr.Env = append(attr.Env, variable+"="+env[variable])
	}
	for _, fd := range fds {
		attr.Files = append(attr.Files, uintptr(fd))
		if u != nil && fd != g.processes.nullFD {
			_ = syscall.Fchown(fd, int(u.Uid), int(u.Gid)) // This only lets the user open /dev/stdout.
		}
	}
	process, err := g.processes.start(path, command.Argv, attr)
	if err != nil {
		return nil, fmt.Errorf("start %s in %s: %w", name, attr.Dir, err)
	}
	return process, nil
}

func (g *guest) environment(u *user, extra map[string]string) map[string]string {
	env := maps.Clone(g.env)
	if u != nil {
		env["USER"] = u.name
		if !g.taskSetsHome {
			env["HOME"] = u.home
		}
	}
	maps.Copy(env, extra)
	return env
}

// findProgram returns the path of a program in the sandbox's search path, or "".
func (g *guest) findProgram(name string) string { return lookPath(name, g.env["PATH"]) }

func lookPath(name, searchPath string) string {
	for _, dir := range filepath.SplitList(searchPath) {
		path := filepath.Join(dir, name)
		if filepath.IsAbs(path) && isProgram(path) {
			return path
		}
	}
	return ""
}

func isProgram(path string) bool {
	file := stampAt(path)
	return file.isRegular() && file.mode&0o111 != 0
}
