//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// spawned is a process whose input and output are a stream.
type spawned struct {
	*child
	// On a terminal these are the same file.
	input, output *os.File
}

func (g *guest) spawn(s *protocol.Stream, call protocol.Spawn) {
	p, err := g.startSpawned(call)
	if err != nil {
		reply(s, nil, err)
		return
	}
	defer p.input.Close()
	defer p.output.Close()
	g.mu.Lock()
	g.spawned[p.pid] = p
	g.mu.Unlock()
	reply(s, p.pid, nil)

	go func() {
		relay(p.input, s)
		if call.Terminal == nil {
			p.input.Close()
		}
	}()
	go func() {
		relay(s, untilQuiet{p})
		_ = s.CloseWrite()
	}()
	go func() {
		<-p.done
		_ = p.output.SetReadDeadline(time.Now().Add(quiet))
	}()
	<-s.Gone()
	if !p.ended() {
		p.killFamily(nil)
	}
}

// untilQuiet reads a process's output until it has ended and nothing more comes, since what it left in the background
// may hold the output open.
type untilQuiet struct{ *spawned }

const quiet = 200 * time.Millisecond

func (u untilQuiet) Read(p []byte) (int, error) {
	if u.ended() {
		_ = u.output.SetReadDeadline(time.Now().Add(quiet))
	}
	return u.output.Read(p)
}

func (g *guest) startSpawned(call protocol.Spawn) (*spawned, error) {
	if call.Terminal != nil {
		return g.startOnTerminal(call.Command, *call.Terminal)
	}
	inFD, input, err := pipe()
	if err != nil {
		return nil, err
	}
	defer syscall.Close(inFD)
	output, outFD, err := pipe()
	if err != nil {
		syscall.Close(input)
		return nil, err
	}
	defer syscall.Close(outFD)
	p := &spawned{input: pollable(input), output: pollable(output)}
	errFD := g.procs.null
	if call.Command.Combine {
		errFD = outFD
	}
	p.child, err = g.launch(call.Command, syscall.SysProcAttr{}, inFD, outFD, errFD)
	if err != nil {
		return nil, errors.Join(err, p.input.Close(), p.output.Close())
	}
	return p, nil
}

func (g *guest) startOnTerminal(c protocol.Command, size protocol.Size) (*spawned, error) {
	master, slave, err := openTerminal()
	if err != nil {
		return nil, fmt.Errorf("open a terminal: %w", err)
	}
	defer syscall.Close(slave)
	if len(c.Argv) == 0 {
		c.Argv = []string{"bash"}
		if g.find("bash") == "" {
			c.Argv = []string{"/bin/sh"}
		}
	}
	p := &spawned{input: master, output: master}
	err = setSize(master, size)
	if err == nil {
		p.child, err = g.launch(c, syscall.SysProcAttr{Setctty: true}, slave, slave, slave)
	}
	if err != nil {
		return nil, errors.Join(err, master.Close())
	}
	return p, nil
}

func openTerminal() (master *os.File, slave int, err error) {
	const flags = syscall.O_RDWR | syscall.O_NOCTTY | syscall.O_CLOEXEC
	fd, err := syscall.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return nil, 0, err
	}
	var locked, number int32
	err = errors.Join(
		ioctl(uintptr(fd), syscall.TIOCSPTLCK, unsafe.Pointer(&locked)),
		ioctl(uintptr(fd), syscall.TIOCGPTN, unsafe.Pointer(&number)),
	)
	if err == nil {
		slave, err = syscall.Open("/dev/pts/"+strconv.Itoa(int(number)), flags, 0)
	}
	if err != nil {
		return nil, 0, errors.Join(err, syscall.Close(fd))
	}
	return pollable(fd), slave, nil
}

func setSize(terminal *os.File, size protocol.Size) error {
	raw, err := terminal.SyscallConn()
	if err != nil {
		return err
	}
	winsize := [4]uint16{size.Rows, size.Columns}
	closed := raw.Control(func(fd uintptr) { err = ioctl(fd, syscall.TIOCSWINSZ, unsafe.Pointer(&winsize)) })
	return errors.Join(closed, err)
}

func (g *guest) findSpawned(pid int) (*spawned, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := g.spawned[pid]
	if p != nil {
		return p, nil
	}
	return nil, syscall.ESRCH
}

func (g *guest) resize(call protocol.Resize) error {
	p, err := g.findSpawned(call.Process)
	if err != nil {
		return err
	}
	return setSize(p.output, call.Size)
}

func (g *guest) wait(cancelled <-chan struct{}, pid int) (int, error) {
	p, err := g.findSpawned(pid)
	if err != nil {
		return 0, err
	}
	select {
	case <-p.done:
		return p.exit, nil
	case <-cancelled:
		return 0, syscall.ECANCELED
	}
}

// relay copies until either side ends or fails, and reports whether the source ended cleanly. It hides the types of
// both from io.Copy, whose shortcuts would use larger buffers and more descriptors.
func relay(to io.Writer, from io.Reader) bool {
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 16<<10))
	return err == nil
}
