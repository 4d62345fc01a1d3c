package provider

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
)

const defaultTimeout = 10 * time.Minute

var (
	// capKeys are the dialects' names for the cap on output tokens.
	capKeys = []string{"max_tokens", "max_completion_tokens", "max_output_tokens"}
	// optionKeys are the settings that only some servers know.
	optionKeys = []string{"stream_options", "parallel_tool_calls", "include"}
)

// payload is one encoded request, ready to be sent to any of its model's URLs.
type payload struct {
	model   *pb.Model
	request *wire.Request
	body    []byte
	betas   []string
	timeout time.Duration
	// outputCap is the most output tokens that the body asks for, or zero.
	outputCap int64
	// rewritten is set if the body holds the conversation in another form than the caller's.
	rewritten       bool
	droppedPictures bool
	// quotaRefills is set once a probe has shown that the account has credit, so a 429 about a quota is only a throttle.
	quotaRefills bool
}

// encode writes a call for the model m, with the variant's changes.
func (v variant) encode(m *pb.Model, call Call) *payload {
	request := *call.Request
	if v.noSampling {
		request.Temperature = nil
		request.TopP = nil
	}
	if v.noSchema && isOwnRequest(&request) {
		request.Schema = nil
	}
	p := &payload{
		model:           m,
		request:         &request,
		timeout:         cmp.Or(m.GetTimeout().AsDuration(), defaultTimeout),
		droppedPictures: v.noPictures && hasPictures(request.Messages),
	}
	messages := v.rewriteMessages(request.Messages)
	p.rewritten = v.history != historyAsSent || v.noOptions || p.droppedPictures || len(messages) != len(request.Messages)
	if p.rewritten {
		// A new wire.Request does not carry the caller's own JSON, so Encode writes these messages.
		p.request = &wire.Request{Request: request.Request, Stream: request.Stream}
		p.request.Messages = messages
	}

	p.body = p.request.Encode(m)
	if request.Passes(m) && !v.noOptions {
		p.betas = call.Betas
		if p.rewritten {
			p.body = restoreSettings(p.body, request.Encode(m))
		}
	}
	if v.noOptions || v.otherCapKey || v.maxTokens > 0 {
		p.body = editFields(p.body, func(top fields) { v.editSettings(top, m) })
	}
	p.outputCap = readOutputCap(p.body)
	return p
}

// readOutputCap goes by the finished body, because the dialect, the model's params and the variant can each set the cap.
func readOutputCap(body []byte) int64 {
	for _, key := range capKeys {
		tokens := gjson.GetBytes(body, key).Int()
		if tokens > 0 {
			return tokens
		}
	}
	return 0
}

// digest identifies the body. The top level is written afresh first, so that an edit which changed nothing does not count.
func (p *payload) digest() [sha256.Size]byte {
	return sha256.Sum256(editFields(p.body, func(fields) {}))
}

// certainlyFits reports whether the request and its reply fit the window even if every byte of the body is a token.
func (p *payload) certainlyFits(window int64) bool {
	return int64(len(p.body))+p.outputCap < window && !hasPictures(p.request.Messages)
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

// restoreSettings adds to a rewritten body the caller's settings that rewriting drops, such as its reasoning effort.
func restoreSettings(rewritten, asSent []byte) []byte {
	return editFields(rewritten, func(top fields) {
		for key, value := range gjson.ParseBytes(asSent).Map() {
			if top[key] == nil {
				top[key] = json.RawMessage(value.Raw)
			}
		}
	})
}

// editSettings makes those of the variant's changes that a wire.Request cannot express. It never drops an option that
// the model's params set.
func (v variant) editSettings(top fields, m *pb.Model) {
	for _, key := range optionKeys {
		if v.noOptions && !gjson.Get(m.GetParams(), key).Exists() {
			delete(top, key)
		}
	}
	for _, key := range capKeys {
		if v.maxTokens > 0 && gjson.ParseBytes(top[key]).Int() > v.maxTokens {
			top[key] = json.RawMessage(strconv.FormatInt(v.maxTokens, 10))
		}
	}
	if !v.otherCapKey {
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
