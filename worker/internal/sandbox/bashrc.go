package sandbox

import (
	"context"
	"time"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// ReadBashrc runs the user's ~/.bashrc once. From then on the Shell and Python sessions, and commands that set Bashrc,
// get the variables that it exports, and the shell gets its functions. No other command does, so checks are unaffected.
//
// Call it after the task's setup, and before Baseline and any other use of the sandbox from another goroutine. If the
// file cannot be used, the sandbox works without it, and problem says why.
func (s *Sandbox) ReadBashrc(ctx context.Context, timeout time.Duration) (problem string, err error) {
	read, err := callFor[protocol.Bashrc](ctx, s, call{request: protocol.Request{Bashrc: &timeout}, timeout: timeout})
	if err != nil {
		return "", err
	}
	s.welcome.Python = read.Python
	return read.Problem, nil
}
