package promptcut

import (
	"slices"
	"sync"
	"unicode"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
)

const (
	// minWindow is below any real window. A lower count comes from a server that does not count.
	minWindow = 256
	// minGrowth is the least that a conversation must grow, in tokens, before its count is expected to follow.
	minGrowth = 64
)

// CountTooLow reports whether a server's count of input tokens is lower than any tokenizer could make of the request.
func CountTooLow(r *wire.Request, counted int64) bool {
	if counted < minWindow || counted >= r.Tokens() {
		return false
	}
	least := minTokensInMessages(r.Messages)
	for _, tool := range r.Tools {
		least += minTokens(tool.Description)
	}
	return counted < least*9/10
}

// Tracker follows the size of an agent's requests. The zero value is ready, and is safe for concurrent use.
type Tracker struct {
	mu   sync.Mutex
	last requestSize
}

type requestSize struct {
	messages int
	// estimated is Gauntlet's count of the request's tokens, and counted is the server's.
	estimated, counted int64
}

// StoppedGrowing notes the size of r. It reports whether r is the previous request with more messages, while the server's
// count has not grown with them. That shows a small cut, which CountTooLow cannot tell from a good tokenizer.
func (t *Tracker) StoppedGrowing(r *wire.Request, counted int64) bool {
	now := requestSize{messages: len(r.Messages), estimated: r.Tokens(), counted: counted}
	t.mu.Lock()
	before := t.last
	t.last = now
	t.mu.Unlock()
	if before.counted < minWindow || counted < minWindow || now.messages <= before.messages {
		return false
	}

	added := r.Messages[before.messages:]
	expected := before.estimated
	for i := range added {
		expected += wire.Tokens(&added[i])
	}
	if now.estimated != expected {
		return false // This is another conversation, or the agent has rewritten its history.
	}
	// Chat templates drop earlier reasoning when a user speaks again, so the count may then fall.
	isUser := func(m llm.Message) bool { return m.Role == llm.User }
	hasReasoning := func(m llm.Message) bool { return len(m.Reasoning) > 0 }
	if slices.ContainsFunc(added, isUser) && slices.ContainsFunc(r.Messages[:before.messages], hasReasoning) {
		return false
	}
	growth := minTokensInMessages(added)
	return growth >= minGrowth && counted < before.counted+growth/2
}

// minTokensInMessages is a low estimate. It leaves out pictures, and reasoning, which many chat templates drop.
func minTokensInMessages(messages []llm.Message) int64 {
	var tokens int64
	for _, m := range messages {
		tokens += minTokens(m.Text)
		for _, call := range m.ToolCalls {
			tokens += minTokens(call.Arguments)
		}
	}
	return tokens
}

// minTokens is a low estimate of the tokens in text. Tokenizers split text at the start of each word, and before
// punctuation that does not lead into a word. Scripts without spaces take at least a token for every three letters. The
// estimate is never above the usual one, of four bytes a token.
func minTokens(text string) int64 {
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
