//go:build linux

package main

import (
	_ "embed"
	"fmt"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

//go:embed bashrc.bash
var bashrcReader string

const (
	// These two are below what Linux lets a program be started with, so no .bashrc can keep commands from starting.
	maxBashrcReport = 1 << 20
	maxVariable     = 127 << 10
)

// ownVariables describe the shell that read the file, and would be wrong in any other process.
var ownVariables = map[string]bool{"_": true, "OLDPWD": true, "PS1": true, "PWD": true, "SHLVL": true}

// bashrc is what the user's ~/.bashrc sets up. The file is read once, before the agent can edit it. Aliases are left
// out, since one such as rm='rm -i' would make a command with no input do nothing.
type bashrc struct {
	env       map[string]string
	functions string
}

// readBashrc reports a file that cannot be used as a problem and not as an error, since the sandbox works without it.
func (g *guest) readBashrc(cancelled <-chan struct{}, timeout time.Duration) protocol.Bashrc {
	var reply protocol.Bashrc
	if g.shellProgram() == "bash" {
		result := g.exec(cancelled, protocol.Command{
			Argv:      []string{"bash", "--norc", "-i", "-c", bashrcReader},
			User:      g.user,
			Timeout:   timeout,
			MaxOutput: maxBashrcReport,
		})
		read, err := parseBashrc(result, timeout)
		if err != nil {
			reply.Problem = err.Error()
		}
		g.bashrc.Store(read)
	}
	reply.Python = g.findForCommand("python3", g.environment(nil, protocol.Command{Bashrc: true})) != ""
	return reply
}

// parseBashrc returns nil if there is nothing to use.
func parseBashrc(result protocol.Result, timeout time.Duration) (*bashrc, error) {
	variables, functions, complete := strings.Cut(string(result.Stdout), "\x00\x00")
	switch {
	case result.NotStarted:
		return nil, nil // The baseline says why no command can run.
	case result.TimedOut:
		return nil, fmt.Errorf("it took longer than %s", timeout)
	case result.Cut > 0:
		return nil, fmt.Errorf("it sets over %d MiB of variables and functions", maxBashrcReport>>20)
	case !complete:
		return nil, fmt.Errorf("it ended the shell, with status %d", result.Exit)
	}
	read := &bashrc{env: map[string]string{}}
	read.functions, _, _ = strings.Cut(functions, "\x00")
	for pair := range strings.SplitSeq(variables, "\x00") {
		name, value, _ := strings.Cut(pair, "=")
		if len(pair) > maxVariable {
			return nil, fmt.Errorf("it sets a variable of over %d KiB", maxVariable>>10)
		}
		if !ownVariables[name] {
			read.env[name] = value
		}
	}
	return read, nil
}

// defineFunctions returns a line for bash that defines the file's functions. b may be nil.
func (b *bashrc) defineFunctions(nullFD int) string {
	if b == nil || b.functions == "" {
		return ""
	}
	// Functions for completion do not parse without extglob.
	const line = "shopt -s extglob; command eval %s >&%d 2>&1; shopt -u extglob\n"
	return fmt.Sprintf(line, shellQuote(b.functions), nullFD)
}
