package rig

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// shownLog is how much of each process's stderr a failed test prints.
const shownLog = 6 << 10

// Result is how a command ended. Code is -1 if a signal ended it.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Process is one run of gauntlet.
type Process struct {
	rig            *Rig
	cmd            *exec.Cmd
	stdout, stderr string
	exited         chan struct{}
}

// Start starts gauntlet in the rig's folder.
func (r *Rig) Start(args ...string) *Process {
	r.T.Helper()
	p := r.start(r.Binary, nil, nil, args)
	r.T.Cleanup(func() { p.finish("gauntlet " + strings.Join(args, " ")) })
	return p
}

// start sends output to files, so that a process that is stopped or killed never holds up the test.
func (r *Rig) start(binary string, host *Host, env, args []string) *Process {
	r.T.Helper()
	r.Check(os.MkdirAll(r.Path(".logs"), 0o755))
	stdout, err := os.CreateTemp(r.Path(".logs"), "*.out")
	r.Check(err)
	defer stdout.Close()
	stderr, err := os.Create(strings.TrimSuffix(stdout.Name(), ".out") + ".err")
	r.Check(err)
	defer stderr.Close()

	cmd := host.command(binary, args...)
	cmd.Dir = r.Dir
	cmd.Env = append(r.environment(), env...)
	if r.Stdin != "" {
		cmd.Stdin = strings.NewReader(r.Stdin)
	}
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	cmd.SysProcAttr = diesWithUs()
	r.Check(cmd.Start())
	p := &Process{rig: r, cmd: cmd, stdout: stdout.Name(), stderr: stderr.Name(), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The status is read from ProcessState.
		close(p.exited)
	}()
	return p
}

func (p *Process) finish(title string) {
	p.Kill()
	log := p.Stderr()
	if p.rig.T.Failed() && log != "" {
		p.rig.T.Logf("stderr of %s:\n%s", title, log[max(len(log)-shownLog, 0):])
	}
}

func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal does nothing to a process that has exited.
func (p *Process) Signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

// Kill sends SIGKILL, and waits until the process is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Wait waits for the process to exit, for up to Timeout.
func (p *Process) Wait() Result {
	p.rig.T.Helper()
	return p.WaitFor(Timeout)
}

// WaitFor is Wait with another limit.
func (p *Process) WaitFor(limit time.Duration) Result {
	p.rig.T.Helper()
	select {
	case <-p.exited:
	case <-time.After(limit):
		p.Signal(syscall.SIGQUIT)
		select {
		case <-p.exited:
		case <-time.After(queryTimeout):
		}
		p.rig.T.Fatalf("%s is still running after %v; its log and stacks:\n%s", p.cmd, limit, p.Stderr())
	}
	return Result{Code: p.cmd.ProcessState.ExitCode(), Stdout: p.Stdout(), Stderr: p.Stderr()}
}

// Stdout is what the process has printed so far.
func (p *Process) Stdout() string { return p.read(p.stdout) }

// Stderr is what the process has logged so far.
func (p *Process) Stderr() string { return p.read(p.stderr) }

func (p *Process) read(path string) string {
	data, err := os.ReadFile(path)
	p.rig.Check(err)
	return string(data)
}
