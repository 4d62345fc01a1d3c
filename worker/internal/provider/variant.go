package provider

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
)

// form is one way to write a request, on the points where servers disagree. The zero value changes nothing.
type form struct {
	history historyForm
	// bridged puts an assistant's message between a tool result and a user's message that follows it.
	bridged    bool
	noPictures bool
	noSampling bool
	noSchema   bool
	// noOptions leaves out the settings that only some servers know.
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
	// originalOrigin starts the Origin of the block in which package wire keeps a reply's original.
	originalOrigin = "original/"
	bridgeText     = "I will look at that."
	pictureStandIn = "[A picture was left out here, because this model cannot read pictures.]"
)

var (
	capKeys    = []string{"max_tokens", "max_completion_tokens", "max_output_tokens"}
	optionKeys = []string{"stream_options", "parallel_tool_calls", "include"}
)

// String names what the form changes, for a trajectory's note.
func (f form) String() string {
	changes := []struct {
		made bool
		text string
	}{
		{f.history == historyOriginal, "earlier replies as the provider sent them"},
		{f.history == historyPlain, "earlier replies in the plain form"},
		{f.history == historyNoReasoning, "earlier replies without their reasoning"},
		{f.bridged, "an assistant's message after tool results"},
		{f.noPictures, "text in place of pictures"},
		{f.noSampling, "no temperature or top_p"},
		{f.noSchema, "no schema for the reply"},
		{f.noOptions, "no optional settings"},
		{f.maxTokens > 0, fmt.Sprintf("at most %d output tokens", f.maxTokens)},
	}
	var made []string
	for _, change := range changes {
		if change.made {
			made = append(made, change.text)
		}
	}
	return cmp.Or(strings.Join(made, ", "), "nothing changed")
}

// loss ranks forms by how much they take from the model. The least lossy form that works is the one to keep.
func (f form) loss() int {
	loss := int(f.history)
	for weight, changed := range []bool{1: f.bridged, 2: f.noSchema, 3: f.noSampling, 4: f.noOptions, 8: f.noPictures} {
		if changed {
			loss += weight
		}
	}
	return loss
}

// alternatives lists the forms that could make a difference to r, the least lossy first.
func (f form) alternatives(r *wire.Request, m *pb.Model) []form {
	forms := []form{f}
	vary := func(applies bool, changes ...func(*form)) {
		if !applies {
			return
		}
		for _, base := range slices.Clone(forms) {
			for _, change := range changes {
				varied := base
				change(&varied)
				if !slices.Contains(forms, varied) {
					forms = append(forms, varied)
				}
			}
		}
	}
	history := func(h historyForm) func(*form) { return func(v *form) { v.history = h } }
	hasReasoning := slices.ContainsFunc(r.Messages, func(m llm.Message) bool { return len(m.Reasoning) > 0 })

	vary(r.Passes(m), history(historyOriginal))
	vary(hasReasoning, history(historyAsSent), history(historyPlain), history(historyNoReasoning))
	vary(len(bridge(r.Messages)) > len(r.Messages), func(v *form) { v.bridged = true })
	vary(hasPictures(r.Messages) && m.Images == nil, func(v *form) { v.noPictures = true })
	vary(r.Temperature != nil || r.TopP != nil, func(v *form) { v.noSampling = true })
	// An outside agent that asks for a schema relies on it. Gauntlet's own callers can read a reply without one.
	vary(len(r.Schema) > 0 && r.API == pb.Api_API_UNSPECIFIED, func(v *form) { v.noSchema = true })
	vary(true, func(v *form) { v.noOptions = true })

	slices.SortStableFunc(forms, func(a, b form) int { return a.loss() - b.loss() })
	return forms
}

// newPost writes r for m in the given form.
func newPost(m *pb.Model, r *wire.Request, betas []string, f form) *post {
	changed := *r
	if f.noSampling {
		changed.Temperature = nil
		changed.TopP = nil
	}
	if f.noSchema && r.API == pb.Api_API_UNSPECIFIED {
		changed.Schema = nil
	}
	p := &post{model: m, request: &changed, timeout: cmp.Or(m.GetTimeout().AsDuration(), defaultTimeout)}
	p.droppedPictures = f.noPictures && hasPictures(r.Messages)
	messages := f.rewrite(r.Messages)
	rewritten := f.history != historyAsSent || f.noOptions || p.droppedPictures || len(messages) != len(r.Messages)

	if rewritten {
		p.request = &wire.Request{Request: changed.Request, Stream: r.Stream}
		p.request.Messages = messages
	}
	p.body = p.request.Encode(m)
	if r.Passes(m) && !f.noOptions {
		p.betas = betas
		if rewritten {
			p.body = keepSettings(p.body, changed.Encode(m))
		}
	}
	p.rewritten = rewritten
	if f.noOptions || f.otherCapKey || f.maxTokens > 0 {
		p.body = editFields(p.body, func(top fields) { f.editSettings(top, m) })
	}
	return p
}

func (f form) rewrite(messages []llm.Message) []llm.Message {
	if f.history >= historyPlain {
		messages = slices.Clone(messages)
		for i := range messages {
			messages[i].Reasoning = slices.DeleteFunc(slices.Clone(messages[i].Reasoning), func(block llm.Reasoning) bool {
				return f.history == historyNoReasoning || strings.HasPrefix(block.Origin, originalOrigin)
			})
		}
	}
	if f.noPictures {
		messages = withoutPictures(messages)
	}
	if f.bridged {
		messages = bridge(messages)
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
			messages[i].Text = strings.TrimSpace(m.Text + "\n\n" + pictureStandIn)
		}
	}
	return messages
}

// bridge puts an assistant's message after each run of tool results that a user's message follows. Pictures move from
// the results to such a message, as they must in the chat dialect.
func bridge(messages []llm.Message) []llm.Message {
	var bridged, pictures []llm.Message
	for i, m := range messages {
		if m.Role != llm.Tool {
			bridged = append(bridged, m)
			continue
		}
		if len(m.Images) > 0 {
			pictures = append(pictures, llm.Message{Role: llm.User, Text: "The pictures from tool call " + m.CallID + ":", Images: m.Images})
			m.Images = nil
		}
		bridged = append(bridged, m)

		next := llm.Assistant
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

// fields is the top level of a request's body.
type fields map[string]json.RawMessage

// editFields changes a body that package wire has written, and which is therefore a JSON object.
func editFields(body []byte, edit func(fields)) []byte {
	var top fields
	if err := json.Unmarshal(body, &top); err != nil {
		return body
	}
	edit(top)
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(top); err != nil {
		return body
	}
	return out.Bytes()
}

// keepSettings adds to a rewritten body the caller's settings that a translation drops, such as its reasoning effort.
func keepSettings(rewritten, asSent []byte) []byte {
	return editFields(rewritten, func(top fields) {
		for key, v := range gjson.ParseBytes(asSent).Map() {
			if top[key] == nil {
				top[key] = json.RawMessage(v.Raw)
			}
		}
	})
}

func (f form) editSettings(top fields, m *pb.Model) {
	params := gjson.Parse(m.GetParams())
	for _, key := range optionKeys {
		if f.noOptions && !params.Get(key).Exists() {
			delete(top, key)
		}
	}
	for _, key := range capKeys {
		if f.maxTokens > 0 && gjson.ParseBytes(top[key]).Int() > f.maxTokens {
			top[key] = json.RawMessage(strconv.FormatInt(f.maxTokens, 10))
		}
	}
	if !f.otherCapKey {
		return
	}
	older := top["max_tokens"]
	newer := top["max_completion_tokens"]
	delete(top, "max_tokens")
	delete(top, "max_completion_tokens")
	if older != nil {
		top["max_completion_tokens"] = older
	} else if newer != nil {
		top["max_tokens"] = newer
	}
}

// outputCap is the most output tokens that the post asks for, or zero.
func (p *post) outputCap() int64 {
	for _, v := range gjson.GetManyBytes(p.body, capKeys...) {
		if v.Int() > 0 {
			return v.Int()
		}
	}
	return 0
}
