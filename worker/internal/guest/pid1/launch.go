//go:build linux

package main

import (
	"cmp"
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
	env := g.environment(u, command)
	name := command.Argv[0]
	path := name
	if !strings.Contains(name, "/") {
		path = g.findForCommand(name, env)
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

// environment returns a command's variables. It starts from those that a login would set.
func (g *guest) environment(u *user, command protocol.Command) map[string]string {
	env := map[string]string{"USER": "root", "LOGNAME": "root", "SHELL": g.shellPath(), "TERM": "xterm"}
	maps.Copy(env, g.env)
	if u != nil {
		env["USER"] = u.name
		env["LOGNAME"] = u.name
		if !g.taskSetsHome {
			env["HOME"] = u.home
		}
	}
	read := g.bashrc.Load()
	if command.Bashrc && read != nil {
		maps.Copy(env, read.env)
	}
	maps.Copy(env, command.Env)
	return env
}

// shellPath returns the path of the sessions' shell, in its best-known spelling.
func (g *guest) shellPath() string {
	if isProgram("/bin/bash") {
		return "/bin/bash"
	}
	return cmp.Or(g.findProgram("bash"), "/bin/sh")
}

// findForCommand looks in the command's search path and then in the sandbox's, which a .bashrc may have dropped.
func (g *guest) findForCommand(name string, env map[string]string) string {
	path := lookPath(name, env["PATH"])
	if path == "" {
		return g.findProgram(name)
	}
	return path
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
