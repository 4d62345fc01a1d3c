package expr

import (
	"bytes"
	"encoding/json"
	"slices"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// cutOffNotice begins the built-in agent's answer to each call in a reply that hit its token cap. In trajectories that
// were stored before results were marked as not run, it is the only sign of that.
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
		for _, made := range e.GetMessage().GetToolCalls() {
			id := key{e.Thread, made.Id}
			// A held call appears in an intervention first, and in a message once it has been allowed.
			held := latest[id]
			if held != nil && !held.delivered() {
				superseded[held] = true
			}
			latest[id] = &call{ToolCall: made, event: e}
			calls = append(calls, latest[id])
		}
		r := e.GetToolResult()
		if r != nil {
			c := latest[key{e.Thread, r.CallId}]
			if c != nil {
				c.result = r
			}
		}
		i := e.GetIntervention()
		if i != nil {
			// The gateway leaves the calls out of a reply that it withholds, so this may be the only record of one.
			id := key{e.Thread, i.GetCall().GetId()}
			if latest[id] == nil {
				latest[id] = &call{ToolCall: i.GetCall(), event: e}
				calls = append(calls, latest[id])
			}
			// A hold is followed by the person's answer, so the last word counts.
			latest[id].blocked = i.Action != pb.Action_ACTION_ALLOW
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

func (ev *evidence) callRecords(calls []*call) []record {
	var records []record
	for _, c := range calls {
		command := shellCommand(c.ToolCall)
		// Other tools may have no result to give, like the one with which an agent says that it has finished.
		lost := when(c.ran && c.result == nil && command != "", "a command's result was not recorded")
		output := ev.orGap(valid(c.result.GetOutput()), lost)
		if cutOutput.Match(c.result.GetOutput()) {
			output = ev.orGap(output, "a tool's output was cut")
		}
		records = append(records, stamped(c.event, record{
			"tool":      c.GetName(),
			"command":   command,
			"arguments": c.GetArguments(),
			"args":      parseArguments(c.GetArguments()),
			"output":    output,
			"error":     ev.orGap(c.result.GetError(), lost),
			"blocked":   c.blocked,
			"ran":       c.ran,
		}))
	}
	return records
}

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

// parseArguments gives an empty map for anything but a JSON object.
func parseArguments(arguments string) record {
	var args record
	// A number out of range is an error too, but leaves the other keys read, and a tool would run on them.
	_ = json.Unmarshal([]byte(arguments), &args)
	if args == nil {
		return record{}
	}
	return args
}
