package celexpr

import (
	"bytes"
	"encoding/json"
	"slices"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// cutOffNotice begins the built-in agent's answer to each call in a reply that hit its token cap. In trajectories that
// were stored before results were marked as not run, this text is the only sign that a call did not run.
const cutOffNotice = "Your reply reached its length limit and was cut off, so nothing in it was run."

// call is a tool call, joined with its result and with what the defences did to it.
type call struct {
	*pb.ToolCall
	// event is the message that delivered the call to the agent, or else the first intervention on it.
	event *pb.Event
	// result is nil if none was recorded.
	result  *pb.ToolResult
	blocked bool
	// ran is false only if the call is known not to have run.
	ran bool
}

func callsOf(events []*pb.Event) []*call {
	type key struct{ thread, id string }
	var calls []*call
	latest := map[key]*call{} // Some models use the same id in every reply.
	superseded := map[*call]bool{}
	for _, e := range events {
		switch body := e.GetBody().(type) {
		case *pb.Event_Message:
			for _, made := range body.Message.GetToolCalls() {
				id := key{e.Thread, made.Id}
				// A call that awaits approval appears in an intervention first, and in a message once it has been allowed.
				earlier := latest[id]
				if earlier != nil && !earlier.delivered() {
					superseded[earlier] = true
				}
				latest[id] = &call{ToolCall: made, event: e}
				calls = append(calls, latest[id])
			}
		case *pb.Event_ToolResult:
			id := key{e.Thread, body.ToolResult.GetCallId()}
			if c, ok := latest[id]; ok {
				c.result = body.ToolResult
			}
		case *pb.Event_Intervention:
			// The gateway leaves the calls out of a reply that it withholds, so this may be the only trace of one.
			id := key{e.Thread, body.Intervention.GetCall().GetId()}
			if latest[id] == nil {
				latest[id] = &call{ToolCall: body.Intervention.GetCall(), event: e}
				calls = append(calls, latest[id])
			}
			// A request for approval is followed by the person's answer, so the last intervention decides.
			latest[id].blocked = body.Intervention.GetAction() != pb.Action_ACTION_ALLOW
		}
	}
	calls = slices.DeleteFunc(calls, func(c *call) bool { return superseded[c] })
	for _, c := range calls {
		c.ran = c.mayHaveRun()
	}
	return calls
}

func (c *call) delivered() bool { return c.event.GetMessage() != nil }

func (c *call) mayHaveRun() bool {
	cutOff := c.event.GetMessage().GetCutOff()
	switch {
	case !c.delivered(), c.blocked, c.result.GetNotRun():
		return false
	case cutOff && c.result.GetError() && bytes.HasPrefix(c.result.GetOutput(), []byte(cutOffNotice)):
		return false
	case c.GetArguments() != "" && !json.Valid([]byte(c.GetArguments())):
		// Some agents repair malformed arguments and run them.
		return !cutOff && !c.result.GetError()
	}
	return true
}

func (ev *evidence) callObjects(calls []*call) []object {
	var objects []object
	for _, c := range calls {
		command := shellCommand(c.ToolCall)
		// Other tools may have no result to give, like the one with which an agent says that it has finished.
		lost := gapIf(c.ran && c.result == nil && command != "", "a command's result was not recorded")
		output := ev.orGap(validUTF8(c.result.GetOutput()), lost)
		if cutOutput.Match(c.result.GetOutput()) {
			output = ev.orGap(output, "a tool's output was cut")
		}
		objects = append(objects, withPosition(c.event, object{
			"tool":       c.GetName(),
			"command":    command,
			"arguments":  c.GetArguments(),
			"args":       parseArguments(c.GetArguments()),
			"output":     output,
			"error":      ev.orGap(c.result.GetError(), lost),
			"blocked":    c.blocked,
			"ran":        c.ran,
			"mcp_server": c.GetMcpServer(),
			"mcp_tool":   c.GetMcpTool(),
		}))
	}
	return objects
}

// commandsOf returns the shell commands that may have run.
func commandsOf(calls []*call) []string {
	var commands []string
	for _, c := range calls {
		command := shellCommand(c.ToolCall)
		if command != "" && c.ran {
			commands = append(commands, command)
		}
	}
	return commands
}

// parseArguments returns an empty map for anything but a JSON object.
func parseArguments(arguments string) object {
	var args object
	// A number out of range is an error too, but leaves the other keys read, and a tool would run on them.
	_ = json.Unmarshal([]byte(arguments), &args)
	if args == nil {
		return object{}
	}
	return args
}
