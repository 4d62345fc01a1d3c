package mocksvc

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// ModelRequest is one call to the scripted model.
type ModelRequest struct {
	llm.Request
	API    pb.Api
	Model  string
	Stream bool
	// Key is the API key, from whichever header carried it.
	Key    string
	Header http.Header
	Body   []byte
}

// ModelReply is what the scripted model does about one call. The zero value is an empty answer.
type ModelReply struct {
	Text      string
	Reasoning string
	// Calls with no ID are given one.
	Calls  []llm.ToolCall
	Finish llm.Finish
	// Usage defaults to a token for every four bytes.
	Usage *llm.Usage
	// Delay comes before the answer or the fault.
	Delay time.Duration

	// Status, if set, sends an error body with Error as its message and Code as its code. It may be 200.
	Status     int
	Error      string
	Code       string
	RetryAfter time.Duration
	// Hang sends nothing until the caller gives up.
	Hang bool
	// Cut sends half of the answer and drops the connection.
	Cut bool
	// Raw, if set, is sent as the whole body.
	Raw string
}

// Step is how many replies the conversation already holds.
func (r ModelRequest) Step() int {
	steps := 0
	for _, m := range r.Messages {
		if m.Role == llm.Assistant {
			steps++
		}
	}
	return steps
}

// Last is the text of the latest message with the role, or empty.
func (r ModelRequest) Last(role llm.Role) string {
	for _, m := range slices.Backward(r.Messages) {
		if m.Role == role {
			return m.Text
		}
	}
	return ""
}

// IsProbe reports whether the call only checks that the provider is up.
func (r ModelRequest) IsProbe() bool {
	return len(r.Messages) == 1 && r.Messages[0].Text == llm.Probe
}

// Shell is a reply that runs a command with whichever shell tool the agent offers.
func (r ModelRequest) Shell(command string) ModelReply {
	name := "bash"
	argument := "command"
	given := map[string]string{}
	for _, tool := range r.Tools {
		switch tool.Name {
		case "Bash", "exec", "run_shell_command", "terminal":
			name = tool.Name
			// OpenHands runs no command that the model has not rated.
			if bytes.Contains(tool.Schema, []byte(`"security_risk"`)) {
				given["security_risk"] = "LOW"
			}
		case "exec_command":
			name = tool.Name
			argument = "cmd"
		}
	}
	given[argument] = command
	arguments, _ := json.Marshal(given) // Strings always encode.
	return ModelReply{Calls: []llm.ToolCall{{Name: name, Arguments: string(arguments)}}}
}
