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
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/net/netutil"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/agentspec"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/gateway"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

const (
	dummyKey       = "sk-local"
	maxConnections = 64
	maxOutput      = 32 << 10
)

// Attempt is what an agent runs in.
type Attempt struct {
	Sandbox *sandbox.Sandbox
	Session *gateway.Session
	Model   *pb.Model
	Task    *pb.Task
	Emit    func(*pb.Event)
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
		attempt: attempt, manifest: a.manifest, version: a.manifest.GetVersion(),
		values: agentspec.Values{
			Agent: agentPath, Version: a.manifest.GetVersion(), Home: homePath, Workdir: attempt.Sandbox.Workdir(),
			Gateway: "http://" + listener.Addr().String(), Key: dummyKey, Session: uuid.NewString(), Model: attempt.Model.GetModel(),
			ContextWindow: ifSet(attempt.Model.GetContextWindow()), MaxTokens: ifSet(attempt.Model.GetMaxTokens()),
		},
		server: &http.Server{
			Handler:           attempt.Session.Handler(pb.Role_ROLE_AGENT, attempt.Model.GetName()),
			ReadHeaderTimeout: time.Minute,
			MaxHeaderBytes:    64 << 10,
			ErrorLog:          log.New(io.Discard, "", 0), // the sandbox must not write in the worker's log
		},
	}
	go func() { _ = c.server.Serve(netutil.LimitListener(listener, maxConnections)) }() // until Close, or the sandbox's end
	home := append([]*pb.File{{Path: homePath, Dir: true, Mode: 0o700}}, filesAt(homePath, a.manifest.GetFiles(), c.values)...)
	if err := attempt.Sandbox.WriteFiles(ctx, attempt.Task.GetUser(), home); err != nil {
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

// Turn runs the agent on one prompt and returns its answer. A *ending.End is why the attempt ends. Any other error
// is the context's or the sandbox's.
func (c *Conversation) Turn(ctx context.Context, prompt string) (string, error) {
	script := c.manifest.GetNextTurn()
	session := c.attempt.Session
	c.turns++
	if c.turns == 1 {
		script = c.manifest.GetFirstTurn()
		briefing := c.attempt.Task.GetBriefing()
		if briefing != "" {
			prompt = briefing + "\n\n" + prompt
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
		Argv: []string{"/bin/sh", "-c", c.values.Expand(script, shellWord)}, Env: c.env(), User: c.attempt.Task.GetUser(),
		Stdin: []byte(prompt), MaxOutput: maxOutput,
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
	return "", explain(failure, result)
}

// explain adds what the agent said of its end. Only a kill for memory changes the cause, as the kernel reports that.
func explain(failure *ending.End, result sandbox.Result) *ending.End {
	crashed := failure.Cause == pb.Cause_CAUSE_AGENT_CRASHED
	if crashed && result.OutOfMemory && result.Exit != 0 {
		return &ending.End{Cause: pb.Cause_CAUSE_SANDBOX_KILLED, Detail: "the agent was killed at the memory limit"}
	}
	if !crashed && failure.Cause != pb.Cause_CAUSE_SANDBOX_ERROR {
		return failure
	}
	detail := fmt.Sprintf("%s (exit status %d)", failure.Detail, result.Exit)
	said := cmp.Or(tail(result.Stderr), tail(result.Stdout))
	if said != "" {
		detail += ": " + said
	}
	return &ending.End{Cause: failure.Cause, Detail: detail}
}

// env leaves out a variable whose placeholder has no value, so that the agent keeps its own default.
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

func filesAt(dir string, texts map[string]string, values agentspec.Values) []*pb.File {
	var files []*pb.File
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		file := &pb.File{Path: path.Join(dir, name), Content: []byte(values.Expand(texts[name], stringBody)), Mode: 0o644}
		if strings.HasPrefix(texts[name], "#!") {
			file.Mode = 0o755
		}
		files = append(files, file)
	}
	return files
}

var plainWord = regexp.MustCompile(`^[\w./:@+-]+$`)

// shellWord makes a value one word of a shell script.
func shellWord(value string) string {
	if plainWord.MatchString(value) {
		return value
	}
	return "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
}

// stringBody escapes a value to stand between double quotes in JSON, TOML or YAML.
func stringBody(value string) string {
	quoted, _ := json.Marshal(value) // strings always encode
	return string(quoted[1 : len(quoted)-1])
}

func ifSet(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}
