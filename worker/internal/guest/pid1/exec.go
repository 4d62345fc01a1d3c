//go:build linux

package main

import (
	"errors"
	"syscall"
	"time"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// exec runs one command. It waits for the process and not for its output, which a background process may hold open.
func (g *guest) exec(cancelled <-chan struct{}, command protocol.Command) (result protocol.Result) {
	killsBefore := oomKills()
	process, stdout, stderr, err := g.startCaptured(command)
	if err != nil {
		result = notStarted(err)
		if !command.Combine {
			result.Stderr = result.Stdout
			result.Stdout = nil
		}
		return result
	}
	select {
	case <-process.done:
	case <-cancelled:
		process.killTree(nil)
	case <-afterTimeout(command.Timeout):
		result.TimedOut = true
		process.killTree(nil)
	}
	<-process.done
	result.Exit = process.exit
	result.OutOfMemory = oomKills() > killsBefore
	result.Stdout, result.Cut = stdout.finish()
	if stderr != nil {
		var cut int64
		result.Stderr, cut = stderr.finish()
		result.Cut += cut
	}
	return result
}

// startCaptured starts a command whose output is collected. stderr is nil if the command combines its streams.
func (g *guest) startCaptured(command protocol.Command) (process *child, stdout, stderr *capture, err error) {
	stdout, outFD, err := newCapture(command.MaxOutput)
	if err != nil {
		return nil, nil, nil, err
	}
	defer syscall.Close(outFD)
	errFD := outFD
	if !command.Combine {
		stderr, errFD, err = newCapture(command.MaxOutput)
		if err != nil {
			return nil, nil, nil, err
		}
		defer syscall.Close(errFD)
	}
	inFD := g.processes.nullFD
	if len(command.Stdin) > 0 {
		inFD, err = pipeFrom(command.Stdin)
		if err != nil {
			return nil, nil, nil, err
		}
		defer syscall.Close(inFD)
	}
	process, err = g.launch(command, syscall.SysProcAttr{}, inFD, outFD, errFD)
	return process, stdout, stderr, err
}

func pipeFrom(data []byte) (readFD int, err error) {
	readFD, writeFD, err := pipe()
	if err != nil {
		return 0, err
	}
	go func() {
		file := pollable(writeFD)
		defer file.Close()
		_, _ = file.Write(data) // A command need not read its input.
	}()
	return readFD, nil
}

// notStarted reports a failure to launch as a shell would, and not as an error, since the agent may well be its cause.
func notStarted(err error) protocol.Result {
	result := protocol.Result{Exit: protocol.ExitCannotRun, NotStarted: true, Stdout: []byte(err.Error() + "\n")}
	if errors.Is(err, syscall.ENOENT) {
		result.Exit = protocol.ExitNotFound
	}
	return result
}

// afterTimeout is like time.After, except that zero means never.
func afterTimeout(timeout time.Duration) <-chan time.Time {
	if timeout <= 0 {
		return nil
	}
	return time.After(timeout)
}
