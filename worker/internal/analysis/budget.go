package analysis

import (
	"cmp"

	"github.com/tidwall/gjson"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

const (
	// defaultSegmentSize, about 100,000 tokens, is where a model with no stated window starts.
	defaultSegmentSize = 300 << 10
	minSegmentSize     = 1 << 10
	// bytesPerToken is low, since logs and code take more tokens than prose.
	bytesPerToken = 2

	// These cap a judge's reply where the sweep sets no cap. A verdict takes about 200 tokens, and the rest is for thinking.
	minReplyTokens   = 512
	usualReplyTokens = 2048
	maxReplyTokens   = 16384
)

// budget shares a judge's context window between the transcript and the reply. Few servers say how large the window is, so
// both shares follow what happens to the calls.
type budget struct {
	// segmentSize is how many bytes of transcript one call may hold.
	segmentSize int
	// replyTokens caps the reply, and stays between minReply and maxReply. A cap that the sweep set never changes.
	replyTokens, minReply, maxReply int64
}

// newBudget leaves room for the fixed bytes of every prompt, the context of a segment and the reply.
func newBudget(model *pb.Model, fixedBytes int) budget {
	params := gjson.Parse(model.GetParams())
	statedCap := cmp.Or(params.Get("max_tokens").Int(), params.Get("max_completion_tokens").Int(),
		params.Get("max_output_tokens").Int(), model.GetMaxTokens())
	b := budget{segmentSize: defaultSegmentSize, minReply: cmp.Or(statedCap, minReplyTokens), maxReply: cmp.Or(statedCap, maxReplyTokens)}
	b.setReply(usualReplyTokens)
	window := model.GetContextWindow()
	if window == 0 {
		return b
	}
	b.setReply(window / 8)
	promptTokens := int(window - min(window/2, b.replyTokens))
	freeBytes := promptTokens*bytesPerToken - fixedBytes
	// The last quarter is for the summary of earlier segments.
	b.segmentSize = max(minSegmentSize, freeBytes*3/4)
	return b
}

// shrink makes the next call smaller than one that was too long with that many bytes of transcript. It reports false if
// calls are as small as they can be.
func (b *budget) shrink(failedSize int) bool {
	before := *b
	b.segmentSize = max(minSegmentSize, min(b.segmentSize, failedSize)/2)
	// Some servers count the reply's cap against the window.
	b.setReply(b.replyTokens / 2)
	if before.segmentSize == minSegmentSize {
		// The transcript can give up no more, so the cap must not grow again.
		b.maxReply = b.replyTokens
	}
	return b.segmentSize < before.segmentSize || b.replyTokens < before.replyTokens
}

// lengthenReply raises the cap after a reply has hit it, since a model that thinks at length needs more.
func (b *budget) lengthenReply() {
	b.setReply(4 * b.replyTokens)
}

func (b *budget) setReply(tokens int64) {
	b.replyTokens = min(max(tokens, b.minReply), b.maxReply)
}

// filledWindow reports whether a reply that was cut off ran out of window, and a shorter prompt would give it more. Such
// a reply stops well short of its cap.
func (b *budget) filledWindow(used llm.Usage) bool {
	return b.segmentSize > minSegmentSize && used.Output > 0 && used.Output < b.replyTokens*9/10
}
