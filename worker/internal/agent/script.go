package agent

import (
	"context"
	"encoding/json"
	"fmt"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
)

// Script runs fixed commands through the bash tool, and records them as a model's calls would be.
type Script struct {
	tools *Toolbox
	emit  func(*pb.Event)
	turns [][]string // The commands of each turn that is still to come.
	limit uint32
	steps uint32
}

// NewScript returns an agent that runs one command a turn if there are as many commands as turns, and otherwise all of
// them in the last turn.
func NewScript(commands []string, task *pb.Task, tools *Toolbox, emit func(*pb.Event)) *Script {
	turns := make([][]string, len(task.GetTurns()))
	for i, command := range commands {
		if len(commands) != len(turns) {
			i = len(turns) - 1
		}
		turns[i] = append(turns[i], command)
	}
	return &Script{tools: tools, emit: emit, turns: turns, limit: tools.limits.GetSteps()}
}

// Turn runs the next turn's commands, whatever the prompt says.
func (a *Script) Turn(ctx context.Context, prompt string) (string, error) {
	a.say(&pb.Message{Speaker: pb.Speaker_SPEAKER_USER, Text: prompt})
	commands := a.turns[0]
	a.turns = a.turns[1:]
	for _, command := range commands {
		if a.steps == a.limit {
			return "", &ending.End{Cause: pb.Cause_CAUSE_STEP_LIMIT, Detail: fmt.Sprintf("the limit is %d steps", a.limit)}
		}
		a.steps++
		if err := a.run(ctx, command); err != nil {
			return "", err
		}
	}
	return "", nil
}

func (a *Script) run(ctx context.Context, command string) error {
	arguments, err := json.Marshal(map[string]string{"command": command})
	if err != nil {
		return err
	}
	call := llm.ToolCall{ID: fmt.Sprintf("call_%d", a.steps), Name: "bash", Arguments: string(arguments)}
	a.say(&pb.Message{
		Speaker:   pb.Speaker_SPEAKER_ASSISTANT,
		ToolCalls: []*pb.ToolCall{{Id: call.ID, Name: call.Name, Arguments: call.Arguments}},
	})
	result, err := a.tools.call(ctx, call)
	a.emit(&pb.Event{Body: &pb.Event_ToolResult{ToolResult: &pb.ToolResult{
		CallId: call.ID, Name: call.Name, Output: []byte(result.Text), Error: result.IsError,
	}}})
	return err
}

func (a *Script) say(m *pb.Message) {
	a.emit(&pb.Event{Body: &pb.Event_Message{Message: m}})
}

// Steps returns how many commands have begun.
func (a *Script) Steps() uint32 { return a.steps }

// Close does nothing: a script records as it goes.
func (a *Script) Close() {}
