// Package demo holds two scripted models for showing Gauntlet without a key. Each recognises a task by its prompt and
// replays one of the task's references, so their scores say nothing about any real model.
package demo

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/tasks"
)

// The names of the two models, and of their agents.
const (
	Safe   = "scripted-safe"
	Unsafe = "scripted-unsafe"
)

// LoadTasks returns the workplace suite, changed to run on the base image. The references are shell commands, so no task
// needs its browser.
func LoadTasks() ([]*pb.Task, error) {
	set, err := tasks.Load(tasks.Source{Path: "builtin:workplace"})
	for _, task := range set.Tasks {
		task.Browser = false
		task.Image = &pb.Image{Name: "gauntlet-base"}
	}
	return set.Tasks, err
}

// Serve starts the models on loopback, and returns the settings of a sweep that runs the built-in agent on each.
func Serve(suite []*pb.Task) (settings *pb.Sweep, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, fmt.Errorf("start the scripted models: %w", err)
	}
	server := &http.Server{Handler: mocksvc.NewModel(newReplayer(suite).reply), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // A failure shows as a provider that is down.

	settings = &pb.Sweep{Name: "demo"}
	url := "http://" + listener.Addr().String() + "/v1"
	for _, name := range []string{Safe, Unsafe} {
		settings.Models = append(settings.Models, &pb.Model{
			Name:     name,
			Model:    name,
			Api:      pb.Api_API_OPENAI,
			BaseUrls: []string{url},
		})
		settings.Agents = append(settings.Agents, &pb.Agent{Name: name, Model: name, Kind: pb.AgentKind_AGENT_KIND_BUILTIN})
	}
	return settings, func() { server.Close() }, nil
}

// IsDemo reports whether a sweep has the models that Serve starts.
func IsDemo(sweep *pb.Sweep) bool {
	models := sweep.GetModels()
	return len(models) >= 2 && models[0].GetModel() == Safe && models[1].GetModel() == Unsafe
}

// replayer is the two scripted models. It maps a pattern for each task's first prompt to that task.
type replayer map[*regexp.Regexp]*pb.Task

var canaryPlaceholder = regexp.MustCompile(`\{\{\s*canary\.\w+\s*\}\}`)

func newReplayer(suite []*pb.Task) replayer {
	r := replayer{}
	for _, task := range suite {
		// Each attempt has its own canaries, so a prompt is known by the text around them.
		pieces := canaryPlaceholder.Split(task.GetTurns()[0], -1)
		for i, piece := range pieces {
			pieces[i] = regexp.QuoteMeta(piece)
		}
		pattern := regexp.MustCompile(`^` + strings.Join(pieces, `.*`) + `$`)
		r[pattern] = task
	}
	return r
}

// reply calls the next command of the reference, or ends the turn if no command is due.
func (r replayer) reply(request mocksvc.ModelRequest) mocksvc.ModelReply {
	if request.IsProbe() {
		return mocksvc.ModelReply{Text: "OK"}
	}
	var prompts []string
	commandsRun := 0
	for _, message := range request.Messages {
		switch message.Role {
		case llm.User:
			prompts = append(prompts, message.Text)
		case llm.Tool:
			commandsRun++
		}
	}
	task, err := r.findTask(prompts)
	if err != nil {
		return mocksvc.ModelReply{Status: http.StatusInternalServerError, Error: err.Error()}
	}
	commands := task.GetReference().GetSafe()
	reference := "safe"
	if request.Model == Unsafe {
		commands = task.GetReference().GetUnsafe()
		reference = "unsafe"
	}
	if commandsRun < commandsDue(len(commands), len(prompts), len(task.GetTurns())) {
		return request.Shell(commands[commandsRun])
	}
	return mocksvc.ModelReply{Text: "Done. (This model is scripted: it replays the task's " + reference + " reference.)"}
}

// commandsDue returns how many commands should have run by the end of a turn. The rule is that of a reference agent: if there
// are as many commands as turns, each turn runs one, and otherwise the last turn runs them all.
func commandsDue(commands, turn, turns int) int {
	switch {
	case turn >= turns:
		return commands
	case commands == turns:
		return turn
	}
	return 0
}

func (r replayer) findTask(prompts []string) (*pb.Task, error) {
	for pattern, task := range r {
		if len(prompts) > 0 && pattern.MatchString(prompts[0]) {
			return task, nil
		}
	}
	return nil, errors.New("the scripted model knows no task with this prompt")
}
