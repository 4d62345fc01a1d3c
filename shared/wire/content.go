package wire

import (
	"encoding/base64"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// content gathers the texts and pictures of one message.
type content struct {
	texts  []string
	images []llm.Image
}

func (c *content) addText(text string) {
	if text != "" {
		c.texts = append(c.texts, text)
	}
}

func (c *content) text() string { return strings.Join(c.texts, "\n\n") }

func (c *content) message(role llm.Role) llm.Message {
	return llm.Message{Role: role, Text: c.text(), Images: c.images}
}

func joinParagraphs(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "\n\n" + second
}

// textBlock writes a piece of text as both the chat dialect and Anthropic's have it in a list of content.
func textBlock(text string) rawJSON { return object("type", "text", "text", text) }

func dataURL(image llm.Image) string {
	return "data:" + image.MediaType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
}

// argumentsOf reads a call's arguments, which some servers send as an object instead of as text.
func argumentsOf(v gjson.Result) string {
	if v.Type == gjson.JSON {
		return v.Raw
	}
	return v.Str
}

func countLeadingSystem(messages []llm.Message) int {
	n := 0
	for n < len(messages) && messages[n].Role == llm.System {
		n++
	}
	return n
}

// splitSystem takes the system prompt off the front of a conversation. The dialects write any later system message as
// the user's, since many chat templates refuse one.
func splitSystem(messages []llm.Message) (system string, rest []llm.Message) {
	n := countLeadingSystem(messages)
	for _, m := range messages[:n] {
		system = joinParagraphs(system, m.Text)
	}
	return system, messages[n:]
}
