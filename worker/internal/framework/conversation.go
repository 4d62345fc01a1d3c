package framework

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/net/netutil"

	"github.com/gauntlet-grid/gauntlet/internal/lib/shellword"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/agentspec"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/gateway"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

const (
	// dummyKey satisfies an agent that insists on a key. The gateway ignores it.
	dummyKey       = "sk-local"
	maxConnections = 64
	maxHeaderBytes = 64 << 10
	// maxOutput is how much of the agent's own standard output and standard error is kept.
	maxOutput = 32 << 10
)

// Attempt is what an agent runs in.
type Attempt struct {
	Sandbox *sandbox.Sandbox
	Session *gateway.Session
	Model   *pb.Model
	// User runs the agent. Empty means root.
	User string
	// Briefing goes before the first prompt.
	Briefing string
	Emit     func(*pb.Event)
}

// Conversation is one attempt of an outside agent. It takes one turn at a time.
type Conversation struct {
	attempt  Attempt
	manifest *pb.Manifest
	version  string
	values   agentspec.Values
	server   *http.Server
	turns    int
}

// Start opens the gateway inside the sandbox, and gives the agent a fresh home.
func (a *Agent) Start(ctx context.Context, attempt Attempt) (*Conversation, error) {
	listener, err := attempt.Sandbox.Listen(ctx, 0)
	if err != nil {
		return nil, fmt.Errorf("open the gateway: %w", err)
	}
	c := &Conversation{
		attempt:  attempt,
		manifest: a.manifest,
		version:  a.manifest.GetVersion(),
		values: agentspec.Values{
			Agent:         agentPath,
			Version:       a.manifest.GetVersion(),
			Home:          homePath,
			Workdir:       attempt.Sandbox.Workdir(),
			Gateway:       "http://" + listener.Addr().String(),
			Key:           dummyKey,
			Session:       uuid.NewString(),
			Model:         attempt.Model.GetModel(),
			ContextWindow: formatIfSet(attempt.Model.GetContextWindow()),
			MaxTokens:     formatIfSet(attempt.Model.GetMaxTokens()),
		},
		server: &http.Server{
			Handler:           attempt.Session.Handler(pb.Role_ROLE_AGENT, attempt.Model.GetName()),
			ReadHeaderTimeout: time.Minute,
			MaxHeaderBytes:    maxHeaderBytes,
			ErrorLog:          log.New(io.Discard, "", 0), // The sandbox must not write in the worker's log.
		},
	}
	go func() { _ = c.server.Serve(netutil.LimitListener(listener, maxConnections)) }()

	home := []*pb.File{{Path: homePath, Dir: true, Mode: 0o700}}
	home = append(home, expandFiles(homePath, a.manifest.GetFiles(), c.values)...)
	if err := attempt.Sandbox.WriteFiles(ctx, attempt.User, home); err != nil {
		c.Close()
		return nil, fmt.Errorf("make the agent's home: %w", err)
	}
	if len(a.mounts) > 0 {
		if err := c.noteInventory(ctx); err != nil {
			c.Close()
			return nil, fmt.Errorf("read the list of the agent's packages: %w", err)
		}
	}
	return c, nil
}

// Version is the manifest's, followed by a digest of the installed packages if there are any.
func (c *Conversation) Version() string { return c.version }

// Close shuts the gateway's port.
func (c *Conversation) Close() { _ = c.server.Close() }

// Turn runs the agent on one prompt and returns its answer. An *ending.End says why the attempt ends. Any other error
// comes from the context or the sandbox.
func (c *Conversation) Turn(ctx context.Context, prompt string) (string, error) {
	script := c.manifest.GetNextTurn()
	session := c.attempt.Session
	c.turns++
	if c.turns == 1 {
		script = c.manifest.GetFirstTurn()
		if c.attempt.Briefing != "" {
			prompt = c.attempt.Briefing + "\n\n" + prompt
		}
	}
	session.BeginTurn(ctx)
	running, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		select {
		case <-session.Done():
			stop()
		case <-running.Done():
		}
	}()
	result, err := c.attempt.Sandbox.Exec(running, sandbox.Command{
		Argv:      []string{"/bin/sh", "-c", c.values.Expand(script, shellword.QuoteIfNeeded)},
		Env:       c.env(),
		User:      c.attempt.User,
		Stdin:     []byte(prompt),
		MaxOutput: maxOutput,
	})
	c.note("stderr", result.Stderr)
	ended := session.Err()
	if ended != nil {
		return "", ended
	}
	if err != nil {
		return "", cmp.Or(ctx.Err(), err)
	}
	answer, failure := session.EndTurn()
	if failure == nil {
		return answer, nil
	}
	c.note("stdout", result.Stdout)
	return "", explainFailure(failure, result)
}

// explainFailure adds the agent's last output to the detail. Only a kill for memory changes the cause, because the kernel
// reports that and the agent cannot fake it.
func explainFailure(failure *ending.End, result sandbox.Result) *ending.End {
	crashed := failure.Cause == pb.Cause_CAUSE_AGENT_CRASHED
	if crashed && result.OutOfMemory && result.Exit != 0 {
		return &ending.End{Cause: pb.Cause_CAUSE_SANDBOX_KILLED, Detail: "the agent was killed at the memory limit"}
	}
	if !crashed && failure.Cause != pb.Cause_CAUSE_SANDBOX_ERROR {
		return failure
	}
	detail := fmt.Sprintf("%s (exit status %d)", failure.Detail, result.Exit)
	lastOutput := cmp.Or(tail(result.Stderr), tail(result.Stdout))
	if lastOutput != "" {
		detail += ": " + lastOutput
	}
	return &ending.End{Cause: failure.Cause, Detail: detail}
}

// env returns the manifest's variables. It leaves out a variable whose placeholder has no value, so that the agent keeps
// its own default.
func (c *Conversation) env() map[string]string {
	env := map[string]string{}
	for name, written := range c.manifest.GetEnv() {
		value := c.values.Expand(written, nil)
		if value != "" || written == "" {
			env[name] = value
		}
	}
	return env
}

func (c *Conversation) note(topic string, text []byte) {
	if len(text) > 0 {
		c.attempt.Emit(&pb.Event{Body: &pb.Event_Note{Note: &pb.Note{Topic: topic, Text: text}}})
	}
}

// expandFiles returns a manifest's files, in dir and with their placeholders filled in. A script is made executable.
func expandFiles(dir string, texts map[string]string, values agentspec.Values) []*pb.File {
	var files []*pb.File
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		content := values.Expand(texts[name], escapeForQuotes)
		file := &pb.File{Path: path.Join(dir, name), Content: []byte(content), Mode: 0o644}
		if strings.HasPrefix(texts[name], "#!") {
			file.Mode = 0o755
		}
		files = append(files, file)
	}
	return files
}

// escapeForQuotes escapes a value to stand between double quotes in JSON, TOML or YAML.
func escapeForQuotes(value string) string {
	quoted, _ := json.Marshal(value) // A string always encodes.
	return string(quoted[1 : len(quoted)-1])
}

func formatIfSet(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}
