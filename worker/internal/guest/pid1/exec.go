//go:build linux

package main

import (
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// A capture is the bounded output of a child.
type capture struct {
	*drain
	kept clip
}

func newCapture(limit int64) (c *capture, fd int, err error) {
	c = &capture{kept: clip{limit: int(limit)}}
	c.drain, fd, err = newDrain(&c.kept)
	return c, fd, err
}

// take returns the output so far.
func (c *capture) take() (text []byte, cut int64) {
	c.flush(func() { text, cut = c.kept.take() })
	return text, cut
}

// finish returns the output so far, and discards whatever follows.
func (c *capture) finish() (text []byte, cut int64) {
	c.flush(func() {
		text, cut = c.kept.take()
		c.sink = io.Discard
	})
	return text, cut
}

// exec runs one command. It waits for the process and not for its output, which a background process may hold open.
func (g *guest) exec(cancelled <-chan struct{}, c protocol.Command) (r protocol.Result) {
	kills := memoryKills()
	process, stdout, stderr, err := g.startCaptured(c)
	if err != nil {
		return notStarted(err, c.Combine)
	}
	select {
	case <-process.done:
	case <-cancelled:
		process.killFamily(nil)
	case <-after(c.Timeout):
		r.TimedOut = true
		process.killFamily(nil)
	}
	<-process.done
	r.Exit = process.exit
	r.OutOfMemory = memoryKills() > kills
	r.Stdout, r.Cut = stdout.finish()
	if stderr != nil {
		var cut int64
		r.Stderr, cut = stderr.finish()
		r.Cut += cut
	}
	return r
}

func (g *guest) startCaptured(c protocol.Command) (process *child, stdout, stderr *capture, err error) {
	stdout, outFD, err := newCapture(c.MaxOutput)
	if err != nil {
		return nil, nil, nil, err
	}
	defer syscall.Close(outFD)
	inFD := g.procs.null
	errFD := outFD
	if !c.Combine {
		stderr, errFD, err = newCapture(c.MaxOutput)
		if err != nil {
			return nil, nil, nil, err
		}
		defer syscall.Close(errFD)
	}
	if len(c.Stdin) > 0 {
		inFD, err = feed(c.Stdin)
		if err != nil {
			return nil, nil, nil, err
		}
		defer syscall.Close(inFD)
	}
	process, err = g.launch(c, syscall.SysProcAttr{}, inFD, outFD, errFD)
	return process, stdout, stderr, err
}

// feed returns a descriptor from which data can be read.
func feed(data []byte) (int, error) {
	r, w, err := pipe()
	if err != nil {
		return 0, err
	}
	go func() {
		file := pollable(w)
		defer file.Close()
		_, _ = file.Write(data) // A command need not read its input.
	}()
	return r, nil
}

// notStarted reports a failure to launch as a shell would, since the agent may well be its cause.
func notStarted(err error, combine bool) protocol.Result {
	r := protocol.Result{Exit: 126, NotStarted: true, Stderr: []byte(err.Error() + "\n")}
	if errors.Is(err, syscall.ENOENT) {
		r.Exit = 127
	}
	if combine {
		r.Stdout = r.Stderr
		r.Stderr = nil
	}
	return r
}

// after is time.After, except that zero means never.
func after(d time.Duration) <-chan time.Time {
	if d <= 0 {
		return nil
	}
	return time.After(d)
}
