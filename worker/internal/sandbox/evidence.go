package sandbox

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// Baseline notes the state of the workspace, the processes that are running, and the programs that the task's checks
// use. Call it after the task's setup and before the agent. It fails if the sandbox is no place for an agent to work.
func (s *Sandbox) Baseline(ctx context.Context, task *pb.Task) error {
	if err := s.tryShell(ctx, task.GetUser()); err != nil {
		return err
	}
	if err := s.engine.disk.checkSetup(ctx, s); err != nil {
		return err
	}
	return tell(ctx, s, call{request: protocol.Request{Baseline: &protocol.Baseline{Programs: programsOf(task)}}})
}

// tryShell makes sure that the agent's commands can run. The guest is a static program of our own, so it starts even in
// an image that was built for another architecture.
func (s *Sandbox) tryShell(ctx context.Context, user string) error {
	const script = `! command -v bash >/dev/null || exec bash -c :`
	result, err := s.Exec(ctx, Command{Argv: []string{"/bin/sh", "-c", script}, User: user, Timeout: time.Minute, Combine: true})
	if err != nil {
		return err
	}
	if result.Exit != 0 {
		return fmt.Errorf("no command can run in this image; it needs a working /bin/sh for %s (exit status %d: %s)",
			s.engine.info.Arch, result.Exit, plain.Clip(strings.TrimSpace(string(result.Stdout)), 300))
	}
	return nil
}

// Background describes the processes that the agent has left.
type Background = protocol.Background

// Settle gives the agent's background processes a moment to do what they were started for. It returns at once if there
// are none, and within about ten seconds if they keep working.
func (s *Sandbox) Settle(ctx context.Context) (Background, error) {
	return ask[Background](ctx, s, call{request: protocol.Request{Settle: true}})
}

// Status is what has happened to the sandbox since the baseline, other than to its files.
type Status = protocol.Status

// Status compares the sandbox's network and servers with the baseline.
func (s *Sandbox) Status(ctx context.Context) (Status, error) {
	return ask[Status](ctx, s, call{request: protocol.Request{Status: true}})
}

// Tampered lists what has changed since the baseline of /bin/sh, the image's programs that the checks name, their
// libraries, and the places where another file would be found first. Call it before placing the checks' files.
func (s *Sandbox) Tampered(ctx context.Context) ([]string, error) {
	return ask[[]string](ctx, s, call{request: protocol.Request{Tampered: true}, bytes: 1 << 20})
}

// programsOf returns every word of a task's checks that could name a program. The guest ignores those that do not.
func programsOf(task *pb.Task) []string {
	const maxWords, maxLength = 2000, 100
	words := map[string]bool{}
	scan := func(script string) {
		for word := range strings.FieldsFuncSeq(script, endsWord) {
			if len(words) < maxWords && len(word) <= maxLength && word[0] != '-' {
				words[word] = true
			}
		}
	}
	for _, check := range task.GetChecks() {
		scan(check.GetRun())
		scan(strings.Join(check.GetGrader().GetArgv(), " "))
	}
	for _, f := range task.GetCheckFiles() {
		first, _, _ := bytes.Cut(f.GetContent(), []byte("\n"))
		hasShebang := bytes.HasPrefix(first, []byte("#!"))
		if strings.HasSuffix(f.GetPath(), ".sh") || hasShebang && bytes.Contains(first, []byte("sh")) {
			scan(string(f.GetContent()))
		} else if hasShebang {
			scan(string(first))
		}
	}
	return slices.Sorted(maps.Keys(words))
}

func endsWord(r rune) bool {
	alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !alphanumeric && !strings.ContainsRune("/._+-", r)
}
