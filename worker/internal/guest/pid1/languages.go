//go:build linux

package main

import (
	_ "embed"
	"fmt"
	"slices"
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
	//go:embed magics.py
	pythonMagics string
)

// shell is bash, or sh where the image has no bash. Whatever makes the shell exit, it saves its state for the next one.
type shell struct {
	// The prologue for bash moves these descriptors out of the way of those that scripts use. sh has only ten.
	reportFD, nullFD int
}

func (g *guest) shellProgram() string {
	if g.findProgram("bash") != "" {
		return "bash"
	}
	return "/bin/sh"
}

func (s *shell) command(g *guest, saved savedState) ([]string, []byte) {
	program := g.shellProgram()
	prologue := shPrologue
	*s = shell{reportFD: 7, nullFD: 8}
	if program == "bash" {
		prologue = bashPrologue
		*s = shell{reportFD: 97, nullFD: 98}
		prologue += g.bashrc.Load().defineFunctions(s.nullFD)
	}
	if saved.dir != "" {
		prologue += fmt.Sprintf("cd %s 2>&%d\n", shellQuote(saved.dir), s.nullFD)
	}
	if saved.restoreScript != nil {
		prologue += fmt.Sprintf("command eval %s >&%d 2>&1\n", shellQuote(string(saved.restoreScript)), s.nullFD)
	}
	return []string{program}, []byte(prologue)
}

// shellScript restores $?, runs the text, and reports the status. Its arguments are the quoted text, the descriptor for
// reports, the descriptor of the null device, and the last exit status.
//
// With "command", a syntax error is not fatal. The report has a line of its own, because some errors make bash abandon
// the rest of a line. The blank line resets bash's parser, which after an unclosed quote would take the brace for a word
// and show this script to the agent.
const shellScript = `{ __session_status %[4]d && :; } 2>&%[3]d; \command eval %[1]s <&%[3]d %[3]d<&-

{ \command printf '\0S%%s %%s\0' "$?" "${PWD-}" >&%[2]d; } 2>&%[3]d
`

func (s *shell) script(text []byte, lastExit int) []byte {
	return fmt.Appendf(nil, shellScript, shellQuote(string(text)), s.reportFD, s.nullFD, lastExit)
}

func (*shell) interruptSignal() syscall.Signal { return syscall.SIGUSR2 }

// shellQuote makes text one word. It drops NUL bytes, which a shell cannot read.
func shellQuote(text string) string {
	text = strings.ReplaceAll(text, "\x00", "")
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// python runs session.py, which reads each script as its length on a line and then its text.
type python struct{}

// pythonBoot reads the driver from standard input, so that process listings stay short. The driver's own imports must
// not find the workspace's files, so the current directory is left out of the path until they are done.
const pythonBoot = `import sys; sys.path[:] = filter(None, sys.path); ` +
	`exec(sys.stdin.buffer.read(int(sys.stdin.buffer.readline())))`

func (p python) command(*guest, savedState) ([]string, []byte) {
	prologue := slices.Concat(p.script([]byte(pythonDriver), 0), p.script([]byte(pythonMagics), 0))
	return []string{"python3", "-u", "-c", pythonBoot}, prologue
}

func (python) script(text []byte, _ int) []byte { return fmt.Appendf(nil, "%d\n%s", len(text), text) }

func (python) interruptSignal() syscall.Signal { return syscall.SIGINT }
