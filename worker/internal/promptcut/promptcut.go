// Package promptcut finds out whether a server silently cut a prompt that was only a little too long for it.
//
// The provider client notices a count of input tokens that is far below its own estimate. A smaller cut hides within
// the error of that estimate, and halving a prompt until no cut is noticed leads straight to such a cut.
package promptcut

import (
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

const (
	// smallestCut is half of the smallest window in use. Ollama cuts a long prompt to its window or to half of it.
	smallestCut = 1024
	// slack covers the few tokens that a server keeps or reserves when it cuts.
	slack = 4
	// paddingWords are at least a token each in any vocabulary.
	paddingWords = 64
)

// Suspected reports whether a count of input tokens looks like the size of a window, which is a multiple of 512 or 500.
// About one in thirty whole prompts has such a count by chance.
func Suspected(used llm.Usage) bool {
	top := used.Input + slack
	return top >= smallestCut && (top%512 <= 2*slack || top%500 <= 2*slack)
}

// Padded returns the request with a few more words at its end. Send it, and give both counts to Confirmed.
func Padded(request *llm.Request) *llm.Request {
	padded := *request
	padded.Messages = slices.Clone(request.Messages)
	padded.Messages[len(padded.Messages)-1].Text += "\n" + strings.Repeat(" the", paddingWords)
	return &padded
}

// Confirmed reports whether the count failed to grow with the padding, which shows that the window was full.
func Confirmed(plain, padded llm.Usage) bool {
	return padded.Input-plain.Input < paddingWords/2
}
