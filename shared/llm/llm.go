// Package llm describes a conversation with a model, in a form that belongs to no provider. A [Request] holds the messages
// so far, and a [Response] holds the next one. Package wire translates both to and from each provider's dialect.
package llm

import "encoding/json"

// Role is who wrote a message.
type Role string

// These are the roles. A Tool message is the result of one tool call.
const (
	System    Role = "system"
	User      Role = "user"
	Assistant Role = "assistant"
	Tool      Role = "tool"
)

// Request asks for the next message of a conversation. Only Messages is required.
type Request struct {
	// Messages is the conversation. A system prompt is a first message with the role System.
	Messages []Message
	Tools    []ToolSpec
	// ToolChoice is empty (the model decides), "none", "required", or the name of the tool that must be called.
	ToolChoice string
	// OneCall forbids several tool calls in one reply.
	OneCall     bool
	MaxTokens   int64
	Temperature *float64
	TopP        *float64
	Stop        []string
	// Schema is a JSON Schema that the reply's text must follow.
	Schema json.RawMessage
}

// Message is one message of a conversation.
type Message struct {
	Role   Role
	Text   string
	Images []Image

	// Reasoning and ToolCalls belong to Assistant messages.
	Reasoning []Reasoning
	ToolCalls []ToolCall

	// CallID and IsError belong to Tool messages.
	CallID  string
	IsError bool
}

// Image is a picture sent with a message.
type Image struct {
	MediaType string
	Data      []byte
}

// Reasoning is one block of a model's thinking. Send it back unchanged with the message that it came in.
type Reasoning struct {
	// Text is empty where the provider hides it.
	Text string
	// Origin names the wire form that the block came in, and Raw is the block in that form, with its signature.
	Origin string
	Raw    string
}

// ToolSpec offers a tool to the model.
type ToolSpec struct {
	Name        string
	Description string
	// Schema is the JSON Schema of the arguments, an object.
	Schema json.RawMessage
}

// ToolCall is the model's request to run a tool.
type ToolCall struct {
	ID   string
	Name string
	// Arguments are as the model wrote them: usually a JSON object, but not always valid.
	Arguments string
}

// Finish is why a reply ended.
type Finish int

const (
	// Stopped means that the model ended its reply itself, with or without tool calls.
	Stopped Finish = iota
	// CutOff means that the reply hit its token cap. Such a reply is no answer, and its last tool call may be incomplete.
	CutOff
	// Filtered means that the provider's content filter ended the reply.
	Filtered
)

// Response is a model's reply.
type Response struct {
	// Message has the role Assistant, and can be appended to the next request as it is.
	Message Message
	Finish  Finish
	Usage   Usage
	// Model is the name that the provider gave in its reply.
	Model string
}

// Usage counts the tokens of one call.
type Usage struct {
	// Input includes Cached and CacheWrite.
	Input      int64
	Cached     int64
	CacheWrite int64
	// Output includes reasoning.
	Output int64
}

// Probe is the only message of the request that tells an outage from a fault in one conversation.
const Probe = "Reply with the word OK."
