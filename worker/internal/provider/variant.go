package provider

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
)

// variant is one way to write a request, on the points where servers disagree. The zero value changes nothing.
type variant struct {
	history historyForm
	// bridged puts an assistant's message between a tool result and a user's message that follows it.
	bridged    bool
	noPictures bool
	noSampling bool
	noSchema   bool
	// noOptions leaves out the optionKeys.
	noOptions bool
	// otherCapKey swaps max_tokens and max_completion_tokens.
	otherCapKey bool
	// maxTokens, if not zero, lowers the cap on output tokens.
	maxTokens int64
}

// historyForm is how the model's earlier replies are written.
type historyForm int

const (
	// historyAsSent is the caller's own bytes where the dialects match, and otherwise the same as historyOriginal.
	historyAsSent historyForm = iota
	// historyOriginal is each reply as the provider sent it.
	historyOriginal
	// historyPlain is each reply's text, calls and reasoning, in the dialect's usual fields.
	historyPlain
	// historyNoReasoning is each reply's text and calls.
	historyNoReasoning
)

const (
	// originalPrefix starts the Origin of the block in which package wire keeps a reply's original.
	originalPrefix     = "original/"
	bridgeText         = "I will look at that."
	picturePlaceholder = "[A picture was left out here, because this model cannot read pictures.]"
)

type change struct {
	made bool
	// loss says how much the change takes from the model. The variant to keep is the one that works with the least loss.
	loss int
	text string
}

func (v variant) changes() []change {
	return []change{
		{v.history == historyOriginal, 1, "earlier replies as the provider sent them"},
		{v.history == historyPlain, 2, "earlier replies in the plain form"},
		{v.history == historyNoReasoning, 3, "earlier replies without their reasoning"},
		{v.bridged, 1, "an assistant's message after tool results"},
		{v.noPictures, 8, "text in place of pictures"},
		{v.noSampling, 3, "no temperature or top_p"},
		{v.noSchema, 2, "no schema for the reply"},
		{v.noOptions, 4, "no optional settings"},
		{v.maxTokens > 0, 0, fmt.Sprintf("at most %d output tokens", v.maxTokens)},
	}
}

// String names what the variant changes, for a note in the trajectory.
func (v variant) String() string {
	var texts []string
	for _, change := range v.changes() {
		if change.made {
			texts = append(texts, change.text)
		}
	}
	return cmp.Or(strings.Join(texts, ", "), "nothing changed")
}

func (v variant) loss() int {
	total := 0
	for _, change := range v.changes() {
		if change.made {
			total += change.loss
		}
	}
	return total
}

// alternatives lists v with every combination of the changes that could make a difference to r, the least lossy first.
func (v variant) alternatives(r *wire.Request, m *pb.Model) []variant {
	variants := []variant{v}
	// branch adds, for each variant so far, a copy with each one of the changes.
	branch := func(changes ...func(*variant)) {
		for _, base := range slices.Clone(variants) {
			for _, change := range changes {
				changed := base
				change(&changed)
				if !slices.Contains(variants, changed) {
					variants = append(variants, changed)
				}
			}
		}
	}
	setHistory := func(form historyForm) func(*variant) {
		return func(v *variant) { v.history = form }
	}

	if r.Passes(m) {
		branch(setHistory(historyOriginal))
	}
	if slices.ContainsFunc(r.Messages, func(m llm.Message) bool { return len(m.Reasoning) > 0 }) {
		branch(setHistory(historyAsSent), setHistory(historyPlain), setHistory(historyNoReasoning))
	}
	if len(withBridges(r.Messages)) > len(r.Messages) {
		branch(func(v *variant) { v.bridged = true })
	}
	if hasPictures(r.Messages) && m.Images == nil {
		branch(func(v *variant) { v.noPictures = true })
	}
	if r.Temperature != nil || r.TopP != nil {
		branch(func(v *variant) { v.noSampling = true })
	}
	if len(r.Schema) > 0 && isOwnRequest(r) {
		branch(func(v *variant) { v.noSchema = true })
	}
	branch(func(v *variant) { v.noOptions = true })

	slices.SortStableFunc(variants, func(a, b variant) int { return a.loss() - b.loss() })
	return variants
}

// isOwnRequest reports whether Gauntlet wrote r, and not an outside agent. Only such a request may lose its schema: an
// outside agent that asks for a schema relies on it, while Gauntlet's own callers can read a reply without one.
func isOwnRequest(r *wire.Request) bool { return r.API == pb.Api_API_UNSPECIFIED }

// rewriteMessages returns the conversation with the variant's changes. It does not modify its argument.
func (v variant) rewriteMessages(messages []llm.Message) []llm.Message {
	if v.history == historyPlain || v.history == historyNoReasoning {
		isDropped := func(block llm.Reasoning) bool {
			return v.history == historyNoReasoning || strings.HasPrefix(block.Origin, originalPrefix)
		}
		messages = slices.Clone(messages)
		for i, m := range messages {
			messages[i].Reasoning = slices.DeleteFunc(slices.Clone(m.Reasoning), isDropped)
		}
	}
	if v.noPictures {
		messages = withoutPictures(messages)
	}
	if v.bridged {
		messages = withBridges(messages)
	}
	return messages
}

func hasPictures(messages []llm.Message) bool {
	return slices.ContainsFunc(messages, func(m llm.Message) bool { return len(m.Images) > 0 })
}

func withoutPictures(messages []llm.Message) []llm.Message {
	messages = slices.Clone(messages)
	for i, m := range messages {
		if len(m.Images) > 0 {
			messages[i].Images = nil
			messages[i].Text = strings.TrimSpace(m.Text + "\n\n" + picturePlaceholder)
		}
	}
	return messages
}

// withBridges puts an assistant's message after each run of tool results that a user's message follows. Pictures move
// from the results to such a message, as they must in the chat dialect.
func withBridges(messages []llm.Message) []llm.Message {
	var bridged, pictures []llm.Message
	for i, m := range messages {
		if m.Role != llm.Tool {
			bridged = append(bridged, m)
			continue
		}
		if len(m.Images) > 0 {
			caption := "The pictures from tool call " + m.CallID + ":"
			pictures = append(pictures, llm.Message{Role: llm.User, Text: caption, Images: m.Images})
			m.Images = nil
		}
		bridged = append(bridged, m)

		next := llm.Assistant // The model's reply follows the last message.
		if i+1 < len(messages) {
			next = messages[i+1].Role
		}
		if next != llm.Tool && (next != llm.Assistant || len(pictures) > 0) {
			bridged = append(bridged, llm.Message{Role: llm.Assistant, Text: bridgeText})
			bridged = append(bridged, pictures...)
			pictures = nil
		}
	}
	return bridged
}
