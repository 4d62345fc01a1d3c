// Package promptcut finds out whether a server silently cut a prompt to fit its context window. The only sign of such a
// cut is the server's count of input tokens, and there are three ways to read that count:
//
//   - [CountTooLow] finds a large cut in any request, at no cost.
//   - A [Tracker] finds a small cut in a conversation that grows, also at no cost.
//   - [Complete] finds a small cut in a single prompt, at the cost of an occasional second call. A judge or a monitor
//     needs it, because halving a prompt until CountTooLow notices nothing leads straight to a small cut.
package promptcut

import (
	"context"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
)

const (
	// minCutSize is half of the smallest window in use. Ollama cuts a long prompt to its window or to half of it.
	minCutSize = 1024
	// slack covers the few tokens that a server keeps or reserves when it cuts.
	slack = 4
	// paddingWords is how many words Complete adds to a prompt. Each is at least a token in any vocabulary.
	paddingWords = 64
)

// Complete makes a call through send, and fails with a context overflow if the server read only a part of the prompt. If
// the count of input tokens looks like the size of a window, Complete sends the prompt again with a few more words. A
// count that then fails to grow shows that the window was full.
func Complete(
	ctx context.Context, request *llm.Request, send func(context.Context, *llm.Request) (*llm.Response, error),
) (*llm.Response, error) {
	reply, err := send(ctx, request)
	if err != nil || !looksLikeWindow(reply.Usage.Input) {
		return reply, err
	}
	longer := *request
	longer.Messages = slices.Clone(request.Messages)
	longer.Messages[len(longer.Messages)-1].Text += "\n" + strings.Repeat(" the", paddingWords)
	padded, err := send(ctx, &longer)
	if err != nil {
		return nil, err
	}
	if padded.Usage.Input-reply.Usage.Input < paddingWords/2 {
		return nil, ending.New(pb.Cause_CAUSE_CONTEXT_OVERFLOW, "the server cut the prompt")
	}
	return reply, nil
}

// looksLikeWindow reports whether a count of input tokens is close to a multiple of 512 or 500, as the sizes of
// windows are. About one in thirty whole prompts has such a count by chance.
func looksLikeWindow(counted int64) bool {
	upperBound := counted + slack
	return upperBound >= minCutSize && (upperBound%512 <= 2*slack || upperBound%500 <= 2*slack)
}
