package wire

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

const (
	byteOrderMark = "\uFEFF"
	// maxTokenCount bounds each count of tokens in a reply, so that no server can make a sum of them overflow.
	maxTokenCount = 1 << 40
)

// ParseReply reads the whole body of a provider's 200 answer, streamed or not. An error in the body is returned as a
// *Fault. A body that stops short is an error too, and no part of it is taken for the model's words.
//
// Finish is llm.Stopped only if the reply says that it stopped normally. If its stop reason is missing or unknown, or
// announces calls that are not there, Finish is none of llm's constants.
func ParseReply(api pb.Api, body []byte) (*llm.Response, error) {
	reply, err := readBody(dialectOf(api), strings.TrimPrefix(string(body), byteOrderMark))
	if err != nil {
		return nil, err
	}
	reply.Message.Role = llm.Assistant
	usage := &reply.Usage
	for _, count := range []*int64{&usage.Input, &usage.Cached, &usage.CacheWrite, &usage.Output} {
		*count = min(max(*count, 0), maxTokenCount)
	}
	return reply, nil
}

func readBody(d dialect, text string) (*llm.Response, error) {
	if isStream(text) {
		stream, err := parseStream(text)
		if err != nil {
			return nil, err
		}
		return d.readStream(stream)
	}
	text = repairUnicode(text)
	if !isObject(text) {
		return nil, errors.New("the reply is not JSON: " + text)
	}
	body := gjson.Parse(text)
	if hasError(body) {
		return nil, readFault(body)
	}
	return d.readReply(body)
}

// Answer writes a reply in the caller's dialect, as a stream if the caller asked for one.
func (r *Request) Answer(reply *llm.Response) []byte {
	if r.Stream {
		return dialectOf(r.API).writeStream(r, reply)
	}
	return []byte(dialectOf(r.API).writeReply(r, reply))
}

// Accepts reports whether the body of m's reply can go to the caller as it is.
func (r *Request) Accepts(m *pb.Model, body []byte) bool {
	text := string(body)
	if !r.Passes(m) || isStream(text) != r.Stream || hasBrokenUnicode(text) {
		return false
	}
	if !r.Stream || r.API != pb.Api_API_OPENAI {
		return true
	}
	// A chat stream always ends with a usage chunk, which has no choices and breaks a caller that did not ask for it.
	return r.wantsUsage && !hasSharedCallIndex(text)
}

func hasBrokenUnicode(body string) bool {
	needsRepair := func(text string) bool { return repairUnicode(text) != text }
	body = strings.TrimPrefix(body, byteOrderMark)
	if isStream(body) {
		return !utf8.ValidString(body) || slices.ContainsFunc(eventData(body), needsRepair)
	}
	return needsRepair(body)
}

// Ping returns bytes that may come before the answer, any number of times, to keep a waiting caller's connection alive.
func (r *Request) Ping() []byte {
	if r.Stream {
		return []byte(dialectOf(r.API).ping())
	}
	return []byte("\n")
}
