package provider

import (
	"slices"
	"unicode"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
)

// Some servers cut a prompt to their window without a word. Only their count of input tokens shows it.

const (
	// leastWindow is below any real window. A lower count comes from a server that does not count.
	leastWindow = 256
	// leastGrowth is the least that a conversation must grow, in tokens, for its count to be expected to follow.
	leastGrowth = 64
)

// readTooLittle reports whether a server's count of input tokens is lower than any tokenizer could make of the request.
func readTooLittle(r *wire.Request, counted int64) bool {
	if counted < leastWindow || counted >= r.Tokens() {
		return false
	}
	least := leastInMessages(r.Messages)
	for _, tool := range r.Tools {
		least += leastTokens(tool.Description)
	}
	return counted < least*9/10
}

// measure is the size of one request.
type measure struct {
	messages int
	// estimated is Gauntlet's count of its tokens, and counted is the server's.
	estimated, counted int64
}

// stoppedGrowing reports whether r is the agent's last request with more messages, and the server's count has not
// followed. That shows a small cut, which readTooLittle cannot tell from a good tokenizer.
func (l *Line) stoppedGrowing(r *wire.Request, counted int64) bool {
	now := measure{messages: len(r.Messages), estimated: r.Tokens(), counted: counted}
	l.mu.Lock()
	before := l.last
	l.last = now
	l.mu.Unlock()
	if before.counted < leastWindow || counted < leastWindow || now.messages <= before.messages {
		return false
	}

	kept := r.Messages[:before.messages]
	added := r.Messages[before.messages:]
	start := wire.Request{Request: llm.Request{Messages: kept, Tools: r.Tools}}
	if start.Tokens() != before.estimated {
		return false // This is another conversation, or the agent has rewritten its history.
	}
	// Chat templates drop earlier reasoning when a user speaks again, so the count may then fall.
	hadReasoning := slices.ContainsFunc(kept, func(m llm.Message) bool { return len(m.Reasoning) > 0 })
	if hadReasoning && slices.ContainsFunc(added, func(m llm.Message) bool { return m.Role == llm.User }) {
		return false
	}
	growth := leastInMessages(added)
	return growth >= leastGrowth && counted < before.counted+growth/2
}

// leastInMessages leaves out reasoning, which many chat templates drop, and pictures.
func leastInMessages(messages []llm.Message) int64 {
	var least int64
	for _, m := range messages {
		least += leastTokens(m.Text)
		for _, call := range m.ToolCalls {
			least += leastTokens(call.Arguments)
		}
	}
	return least
}

// leastTokens is a low estimate of the tokens in text. Tokenizers split text at the start of each word, and before
// punctuation that does not lead into a word. Scripts without spaces take at least a token for every three letters.
func leastTokens(text string) int64 {
	var pieces, unspaced int64
	previous := ' '
	for _, r := range text {
		switch {
		case r > unicode.MaxASCII && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai):
			unspaced++
		case isWordPart(r) && !isWordPart(previous), unicode.IsSpace(r) && unicode.IsPunct(previous):
			pieces++
		}
		previous = r
	}
	return min(pieces+unspaced/3, int64(len(text)/4))
}

func isWordPart(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) }
