//go:build linux

package main

import (
	"fmt"
	"maps"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

func (g *guest) hello(h protocol.Hello) (*protocol.Welcome, error) {
	if err := checkSeal(); err != nil {
		return nil, err
	}
	g.env = map[string]string{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		g.env[name] = value
	}
	maps.Copy(g.env, h.Env)
	_, g.homeIsFixed = h.Env["HOME"]
	g.user = h.User
	if err := g.enter(h.Workdir); err != nil {
		return nil, err
	}
	if err := addHosts(h.Hosts); err != nil {
		return nil, err
	}
	for resource, limit := range map[int]uint64{syscall.RLIMIT_FSIZE: uint64(h.FileSize), syscall.RLIMIT_CORE: 0} {
		if err := syscall.Setrlimit(resource, &syscall.Rlimit{Cur: limit, Max: limit}); err != nil {
			return nil, fmt.Errorf("limit the size of files: %w", err)
		}
	}
	space, err := free()
	return &protocol.Welcome{Workdir: g.workdir, Python: g.find("python3") != "", Free: space}, err
}

// checkSeal refuses to work in a container that an unusual engine or runtime has given a network after all.
func checkSeal() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return fmt.Errorf("list network interfaces: %w", err)
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("the container is not sealed: it has the network interface %s", i.Name)
		}
	}
	return nil
}

// enter settles the working directory, and gives it to the sandbox's user if it is new or empty.
func (g *guest) enter(dir string) (err error) {
	g.workdir, err = os.Getwd()
	if err != nil {
		return err
	}
	g.workdir = g.resolve(dir)
	if err := os.MkdirAll(g.workdir, 0o755); err != nil || g.user == "" {
		return err
	}
	entries, _ := os.ReadDir(g.workdir)
	// An unknown user is no error yet, since the task's setup may create it.
	u, _ := findUser(g.user)
	if u != nil && len(entries) == 0 {
		return os.Chown(g.workdir, int(u.Uid), int(u.Gid))
	}
	return nil
}

func addHosts(names []string) error {
	own, err := os.Hostname()
	if err != nil {
		return err
	}
	// The name localhost has no IPv6 address, because tunnels listen on IPv4.
	text := "127.0.0.1\tlocalhost\n::1\tip6-localhost ip6-loopback\n"
	for _, name := range append(names, own) {
		text += "127.0.0.1\t" + name + "\n"
	}
	return writeConfig("/etc/hosts", text)
}

func writeConfig(path, text string) error {
	if err := os.MkdirAll("/etc", 0o755); err != nil {
		return err
	}
	return overwrite(path, []byte(text))
}
