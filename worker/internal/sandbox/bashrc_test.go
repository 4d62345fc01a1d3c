package sandbox_test

import (
	"strings"
	"testing"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

// startWithBashrc returns a sandbox that has read a ~/.bashrc, and the problem with that file.
func startWithBashrc(t *testing.T, spec sandbox.Spec, path, text string, timeout time.Duration) (*sandbox.Sandbox, string) {
	t.Helper()
	s := start(t, sandbox.BaseImage, spec)
	must(t, s.WriteFiles(t.Context(), "", []*pb.File{
		{Path: path, Content: []byte(text)},
		{Path: "/opt/conda/bin/python3", Mode: 0o755, Content: []byte("#!/bin/sh\nKIND=conda exec /usr/bin/python3 \"$@\"\n")},
	}))
	problem, err := s.ReadBashrc(t.Context(), timeout)
	must(t, err)
	return s, problem
}

func TestLoginVariables(t *testing.T) {
	t.Parallel()
	const show = "echo $USER $LOGNAME $HOME $SHELL $TERM"
	s := start(t, sandbox.BaseImage, sandbox.Spec{})
	expect(t, s.Shell(), show, 0, "root root /root /bin/bash xterm\n")
	expect(t, s.Shell(), "hostname -f; hostname -i", 0, "workstation\n127.0.0.1\n")

	s = start(t, sandbox.BusyboxImage, sandbox.Spec{User: "nobody", Env: map[string]string{"TERM": "dumb"}})
	problem, err := s.ReadBashrc(t.Context(), waitTimeout)
	must(t, err)
	equal(t, "problem without bash", problem, "")
	expect(t, s.Shell(), show, 0, "nobody nobody / /bin/sh dumb\n")
}

func TestTheAgentGetsTheToolchainOfBashrc(t *testing.T) {
	t.Parallel()
	const bashrc = `[ -z "$PS1" ] && return
case $- in *i*) ;; *) return ;; esac
conda() { export PATH=/opt/conda/bin:$PATH CONDA_DEFAULT_ENV=$2; }
conda activate testbed
export READ_BY=$(id -un)
alias rm='rm -i'
cd /
`
	env := map[string]string{"HOME": "/home/ann", "PATH": "/from/env:/usr/bin:/bin"}
	s, problem := startWithBashrc(t, sandbox.Spec{User: "nobody", Env: env}, "/home/ann/.bashrc", bashrc, waitTimeout)
	equal(t, "problem", problem, "")
	// The file is not read again, so an edit reaches nothing that Gauntlet starts.
	output(t, s, "echo 'export PATH=/edited' >/home/ann/.bashrc")

	const path = "/opt/conda/bin:/from/env:/usr/bin:/bin"
	expect(t, s.Shell(), "echo $PATH $READ_BY $PWD; touch f; rm f; ls", 0, path+" nobody /workspace\n")
	expect(t, s.Shell(), "conda activate other; echo $CONDA_DEFAULT_ENV", 0, "other\n")
	runIn(t, s.Shell(), "kill -9 $$", waitTimeout)
	expect(t, s.Shell(), "type -t conda; echo $CONDA_DEFAULT_ENV", 0, "function\ntestbed\n")
	expect(t, s.Python(), "import os\nos.environ['KIND']", 0, "'conda'\n")

	outsideAgent := sh("printf %s $PATH")
	outsideAgent.Bashrc = true
	equal(t, "an outside agent's path", string(execute(t, s, outsideAgent).Stdout), path)
	equal(t, "a check's path", output(t, s, "echo $PATH"), env["PATH"])
}

func TestNothingOfBashrcReachesACheck(t *testing.T) {
	t.Parallel()
	const bashrc = "export MARK=leaked BASH_ENV=~/.bashrc ENV=~/.bashrc; marked() { :; }; export -f marked; umask 077"
	s, _ := startWithBashrc(t, sandbox.Spec{}, "/root/.bashrc", bashrc, waitTimeout)
	const show = "env | grep -i -e mark -e bashrc; type -t marked; umask"
	// Bash reads the file unasked if its input is a socket.
	equal(t, "what a check's bash has", output(t, s, "bash -c '"+show+"'"), "0022")
}

func TestNoBashrcBreaksTheShell(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ text, want, problem string }{
		"prints":         {text: "echo hello; echo oops >&2", want: "12"},
		"fails":          {text: "absent; false", want: "12"},
		"reads":          {text: "read answer; cat", want: "12"},
		"execs":          {text: "exec sh", want: "12"},
		"traps":          {text: "trap 'echo bye' EXIT; set -u; IFS=x; printf() { :; }", want: "12"},
		"starts a job":   {text: "sleep 900 &", want: "12"},
		"loses the path": {text: "PATH=/absent", want: "12"},
		"exits":          {text: "exit 3", want: "1"},
		"is strict":      {text: "set -e; false", want: "1"},
		"does not parse": {text: "if then", want: "1"},
		"hangs":          {text: "sleep 901", problem: "took longer than"},
		"is killed":      {text: "kill -9 $$", problem: "ended the shell"},
		"sets too much":  {text: "export BIG=$(printf %200000s)", problem: "over 127 KiB"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			timeout := waitTimeout
			if name == "hangs" {
				timeout = time.Second
			}
			s, problem := startWithBashrc(t, sandbox.Spec{}, "/root/.bashrc", "export A=1\n"+c.text+"\nexport B=2\n", timeout)
			if !strings.Contains(problem, c.problem) || (problem == "") != (c.problem == "") {
				t.Errorf("the problem is %q, want %q", problem, c.problem)
			}
			equal(t, "what is left of a file that hangs", sleepers(t, s, 901), 0)
			expect(t, s.Shell(), "echo $A$B", 0, c.want+"\n")
			expect(t, s.Python(), "1 + 1", 0, "2\n")
		})
	}
}
