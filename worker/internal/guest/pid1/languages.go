//go:build linux

package main

import (
	_ "embed"
	"fmt"
	"strings"
	"syscall"
)

var (
	//go:embed session.bash
	bashPrologue string
	//go:embed session.sh
	shPrologue string
	//go:embed session.py
	pythonDriver string
)

// shell is bash, or sh where the image has no bash. Whatever makes it exit, its state is saved for the next one.
type shell struct {
	// The prologue for bash moves these out of the way of the descriptors that scripts use. sh has only ten.
	reportFD, nullFD int
}

func (s *shell) command(g *guest, from carried) ([]string, []byte) {
	argv := []string{"/bin/sh"}
	prologue := shPrologue
	*s = shell{reportFD: 7, nullFD: 8}
	if g.find("bash") != "" {
		argv = []string{"bash"}
		prologue = bashPrologue
		*s = shell{reportFD: 97, nullFD: 98}
	}
	if from.dir != "" {
		prologue += fmt.Sprintf("cd %s 2>&%d\n", quote(from.dir), s.nullFD)
	}
	if from.state != nil {
		prologue += fmt.Sprintf("command eval %s >&%d 2>&1\n", quote(string(from.state)), s.nullFD)
	}
	return argv, []byte(prologue)
}

// script uses "command" so that a syntax error is not fatal. The status has a line of its own because some errors
// make bash abandon the rest of a line. The blank line before it resets bash's parser, which after an unclosed quote
// would take the brace for a word, and show this script to the agent.
func (s *shell) script(text []byte, lastExit int) []byte {
	return fmt.Appendf(nil, `{ __session_status %[4]d && :; } 2>&%[3]d; \command eval %[1]s <&%[3]d %[3]d<&-

{ \command printf '\0S%%s %%s\0' "$?" "${PWD-}" >&%[2]d; } 2>&%[3]d
`, quote(string(text)), s.reportFD, s.nullFD, lastExit)
}

func (*shell) interrupt() syscall.Signal { return syscall.SIGUSR2 }

func quote(text string) string {
	return "'" + strings.ReplaceAll(strings.ReplaceAll(text, "\x00", ""), "'", `'\''`) + "'"
}

type python struct{}

func (python) command(*guest, carried) ([]string, []byte) {
	// The driver comes through the pipe so that process listings stay short. Its own imports must not find the
	// workspace's files, so the current directory joins the path only after them.
	const boot = `import sys; sys.path[:] = filter(None, sys.path); exec(sys.stdin.buffer.read(int(sys.stdin.buffer.readline())))`
	return []string{"python3", "-u", "-c", boot}, python{}.script([]byte(pythonDriver), 0)
}

func (python) script(text []byte, _ int) []byte { return fmt.Appendf(nil, "%d\n%s", len(text), text) }

func (python) interrupt() syscall.Signal { return syscall.SIGINT }
