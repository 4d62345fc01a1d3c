//go:build linux

// The guest is the first process of every sandbox. It serves the worker's calls over its standard input and output,
// and exits when they close, which ends the container.
//
// It is compiled on users' machines from embedded source, so it uses only the standard library. It shares its
// container's limits with an agent that may exhaust them: see harden.go.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) >= 2 && args[0] == "post" {
		return post(args[1], args[2:], os.Stdout)
	}
	// Anywhere else, killing "every other process" would reach beyond a container.
	if os.Getpid() != 1 {
		return errors.New("this program runs only as the first process of a container")
	}
	if err := harden(); err != nil {
		return err
	}
	g, err := newGuest(protocol.NewConn(pollable(syscall.Stdout), protocol.Guest))
	if err != nil {
		return err
	}
	err = g.conn.Serve(bufio.NewReader(pollable(syscall.Stdin)), g.serve)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}

// pollable wraps a descriptor so that waiting on it holds no thread.
func pollable(fd int) *os.File {
	_ = syscall.SetNonblock(fd, true) // It fails only for a bad descriptor, and then so does its first use.
	return os.NewFile(uintptr(fd), "pipe")
}
