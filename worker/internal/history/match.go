package history

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// matchReplies finds the recorded reply that each assistant message repeats. It works from the end, since agents drop old
// history, and two replies may say the same.
func (x *Exchange) matchReplies(messages []llm.Message) []*reply {
	r := x.recorder
	matches := make([]*reply, len(messages))
	before := r.replyCount + 1
	lastMatched := -1
	for i := range slices.Backward(messages) {
		m := &messages[i]
		if m.Role != llm.Assistant {
			continue
		}
		match := r.replyByCallID(m)
		// The worker's own agents never change the id of a call, so for them a call with an unknown id is a new one.
		if match == nil && (len(m.ToolCalls) == 0 || !x.source.Main) {
			match = r.replyByContent(x.thread, m, before)
		}
		if match != nil {
			matches[i] = match
			before = match.number
			lastMatched = max(lastMatched, i)
		}
	}

	lastReply := x.thread.lastReply
	if lastReply == nil || slices.Contains(matches, lastReply) {
		return matches
	}
	// The thread's last reply was not recognised, so the agent may have reworded it.
	for i := len(messages) - 1; i > lastMatched; i-- {
		m := &messages[i]
		if m.Role == llm.Assistant && len(m.ToolCalls) == len(lastReply.calls) {
			matches[i] = lastReply
			break
		}
	}
	return matches
}

func (r *Recorder) replyByCallID(m *llm.Message) *reply {
	for _, toolCall := range m.ToolCalls {
		known := r.calls[normalizeID(toolCall.ID)]
		if known != nil {
			return known.reply
		}
	}
	return nil
}

// replyByContent returns the latest reply in the thread t that has m's content and a number below before, or nil.
func (r *Recorder) replyByContent(t *thread, m *llm.Message, before int) *reply {
	alike := r.repliesByContent[r.contentHash(m)]
	end, _ := slices.BinarySearchFunc(alike, before, func(known *reply, number int) int { return known.number - number })
	for _, known := range slices.Backward(alike[:end]) {
		if known.thread == t {
			return known
		}
	}
	return nil
}

// normalizeID reduces a call's id to its first letters and digits. Agents drop other characters and shorten long ids, so
// this much is all that is sure to come back.
func normalizeID(id string) string {
	const maxLength = 40
	kept := make([]byte, 0, min(len(id), maxLength))
	for i := 0; i < len(id) && len(kept) < maxLength; i++ {
		c := id[i]
		if '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' {
			kept = append(kept, c)
		}
	}
	return string(kept)
}

// hash identifies a text or a message. Each recorder has a seed of its own, so an agent cannot make two hashes collide.
type hash uint64

func (h hash) followedBy(next hash) hash { return h*31 + next }

func (r *Recorder) hashText(text string) hash { return hash(maphash.String(r.seed, text)) }

// contentHash identifies a reply by its text and the names of its calls. Agents rewrite ids and arguments.
func (r *Recorder) contentHash(m *llm.Message) hash {
	content := r.hashText(strings.TrimSpace(m.Text))
	for _, toolCall := range m.ToolCalls {
		content = content.followedBy(r.hashText(toolCall.Name))
	}
	return content
}

// userHash identifies a user message by what is left of it without the agent's additions. It is zero if nothing is left.
func (r *Recorder) userHash(m *llm.Message) hash {
	var images hash
	for _, image := range m.Images {
		images = images.followedBy(hash(maphash.Bytes(r.seed, image.Data)))
	}
	asSent := r.hashText(m.Text) + images
	if cached, ok := r.userHashes[asSent]; ok {
		return cached
	}
	var own hash
	text, _ := r.rules.splitInjected(m.Text)
	if text != "" || len(m.Images) > 0 {
		own = r.hashText(strings.TrimSpace(text)) + images
	}
	r.userHashes[asSent] = own
	return own
}
