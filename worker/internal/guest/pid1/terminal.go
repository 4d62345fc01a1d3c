//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"unsafe"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

func (g *guest) startOnTerminal(call protocol.Spawn) (*spawned, error) {
	master, slaveFD, err := openTerminal()
	if err != nil {
		return nil, fmt.Errorf("open a terminal: %w", err)
	}
	defer syscall.Close(slaveFD)
	if err := setTerminalSize(master, *call.Terminal); err != nil {
		return nil, errors.Join(err, master.Close())
	}
	if len(call.Command.Argv) == 0 {
		call.Command.Argv = []string{g.shellProgram()}
	}
	process, err := g.launch(call.Command, syscall.SysProcAttr{Setctty: true}, slaveFD, slaveFD, slaveFD)
	if err != nil {
		return nil, errors.Join(err, master.Close())
	}
	return &spawned{child: process, input: master, output: master}, nil
}

func (g *guest) resize(call protocol.Resize) error {
	p, err := g.findSpawned(call.Process)
	if err != nil {
		return err
	}
	return setTerminalSize(p.output, call.Size)
}

// openTerminal makes a pseudo-terminal, and returns both of its ends.
func openTerminal() (master *os.File, slaveFD int, err error) {
	const flags = syscall.O_RDWR | syscall.O_NOCTTY | syscall.O_CLOEXEC
	masterFD, err := syscall.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return nil, 0, err
	}
	var unlocked, number int32
	unlockErr := ioctl(uintptr(masterFD), syscall.TIOCSPTLCK, unsafe.Pointer(&unlocked))
	numberErr := ioctl(uintptr(masterFD), syscall.TIOCGPTN, unsafe.Pointer(&number))
	if unlockErr != nil || numberErr != nil {
		return nil, 0, errors.Join(unlockErr, numberErr, syscall.Close(masterFD))
	}
	slaveFD, err = syscall.Open("/dev/pts/"+strconv.Itoa(int(number)), flags, 0)
	if err != nil {
		return nil, 0, errors.Join(err, syscall.Close(masterFD))
	}
	return pollable(masterFD), slaveFD, nil
}

func setTerminalSize(terminal *os.File, size protocol.Size) error {
	raw, err := terminal.SyscallConn()
	if err != nil {
		return err
	}
	winsize := [4]uint16{size.Rows, size.Columns} // a struct winsize
	controlErr := raw.Control(func(fd uintptr) { err = ioctl(fd, syscall.TIOCSWINSZ, unsafe.Pointer(&winsize)) })
	return errors.Join(controlErr, err)
}
