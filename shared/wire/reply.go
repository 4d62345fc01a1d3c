package wire

import (
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// ParseReply reads the whole body of a provider's 200 answer, streamed or not. An error in the body is returned as a
// *Fault. A body that stops short is an error too: nothing of it is the model's words.
//
// Finish is llm.Stopped only if the reply says that it stopped normally. If its stop reason is missing or unknown, or
// announces calls that are not there, Finish is none of llm's constants.
func ParseReply(api pb.Api, body []byte) (*llm.Response, error) {
	text := strings.TrimPrefix(string(body), "\uFEFF")
	var reply *llm.Response
	var err error
	if isStream(text) {
		reply, err = parseStream(dialectOf(api), text)
	} else {
		reply, err = parseObject(dialectOf(api), mend(text))
	}
	if err != nil {
		return nil, err
	}
	reply.Message.Role = llm.Assistant
	for _, n := range []*int64{&reply.Usage.Input, &reply.Usage.Cached, &reply.Usage.CacheWrite, &reply.Usage.Output} {
		*n = min(max(*n, 0), 1<<40)
	}
	return reply, nil
}

func parseObject(d dialect, text string) (*llm.Response, error) {
	if !isObject(text) {
		return nil, errors.New("the reply is not JSON: " + text)
	}
	body := gjson.Parse(text)
	if hasError(body) {
		return nil, readFault(body)
	}
	return d.readReply(body)
}

func parseStream(d dialect, text string) (*llm.Response, error) {
	var events []gjson.Result
	done := false
	for _, data := range joinSurrogates(eventData(text)) {
		if strings.TrimSpace(data) == "[DONE]" {
			done = true
			break
		}
		data = mend(data)
		if !isObject(data) {
			return nil, errors.New("the stream was cut, or holds an event that is not JSON")
		}
		event := gjson.Parse(data)
		if hasError(event) {
			return nil, readFault(event)
		}
		events = append(events, event)
	}
	return d.readStream(events, done)
}

func isStream(body string) bool {
	body = strings.TrimLeft(body, " \t\r\n")
	for _, start := range []string{"data:", "event:", ":", "id:", "retry:"} {
		if strings.HasPrefix(body, start) {
			return true
		}
	}
	return false
}

// eventData is the data of each server-sent event. Every dialect repeats the event's name inside it.
func eventData(body string) []string {
	var events, lines []string
	flush := func() {
		data := strings.Join(lines, "\n")
		if strings.TrimSpace(data) != "" {
			events = append(events, data)
		}
		lines = lines[:0]
	}
	for line := range strings.Lines(body) {
		line = strings.TrimRight(line, "\r\n")
		if data, ok := strings.CutPrefix(line, "data:"); ok {
			lines = append(lines, strings.TrimPrefix(data, " "))
		} else if line == "" {
			flush()
		}
	}
	flush()
	return events
}

// joinSurrogates moves the first half of a character that a server split between two events into the second.
func joinSurrogates(events []string) []string {
	for i := 1; i < len(events); i++ {
		low := indexSurrogate(events[i], `"\u`, 1, 0xDC00)
		if low < 0 {
			continue
		}
		high := indexSurrogate(events[i-1], `\u`, 0, 0xD800)
		if high >= 0 {
			half := events[i-1][high : high+6]
			events[i-1] = events[i-1][:high] + events[i-1][high+6:]
			events[i] = events[i][:low] + half + events[i][low:]
		}
	}
	return events
}

// indexSurrogate finds a low half that starts a string, or a high half that ends one.
func indexSurrogate(text, mark string, skip int, half rune) int {
	for at := 0; ; at += len(mark) {
		n := strings.Index(text[at:], mark)
		if n < 0 {
			return -1
		}
		at += n
		escape := text[at+skip:]
		if !isEscaped(text, at) && escapedRune(escape)&^0x3FF == half && (skip > 0 || strings.HasPrefix(escape[6:], `"`)) {
			return at + skip
		}
	}
}

// Answer writes a reply in the caller's dialect, as a stream if it asked for one.
func (r *Request) Answer(reply *llm.Response) []byte {
	if r.Stream {
		return dialectOf(r.API).writeStream(r, reply)
	}
	return []byte(dialectOf(r.API).writeReply(r, reply))
}

// Accepts reports whether the body of m's reply can go to the caller as it is.
func (r *Request) Accepts(m *pb.Model, body []byte) bool {
	text := string(body)
	if !r.Passes(m) || isStream(text) != r.Stream || mend(text) != text {
		return false
	}
	if !r.Stream || r.API != pb.Api_API_OPENAI {
		return true
	}
	// A chat stream always ends with a usage chunk, which has no choices and breaks a caller that did not ask for it.
	return r.wantsUsage && !sharesAnIndex(text)
}

// Ping is bytes that may come before the answer, any number of times, to keep a waiting caller's connection alive.
func (r *Request) Ping() []byte {
	if r.Stream {
		return []byte(dialectOf(r.API).ping())
	}
	return []byte("\n")
}

// stream is a body of server-sent events.
type stream []byte

func (s *stream) send(name string, data raw) {
	if name != "" {
		*s = append(append(append(*s, "event: "...), name...), '\n')
	}
	// Blocks that are kept as they came may span lines. A line break in JSON is only ever white space.
	flat := strings.ReplaceAll(strings.ReplaceAll(string(data), "\n", " "), "\r", " ")
	*s = append(append(append(*s, "data: "...), flat...), "\n\n"...)
}

// event sends an object whose type is the event's name.
func (s *stream) event(name string, pairs ...any) {
	s.send(name, obj(append([]any{"type", name}, pairs...)...))
}

// argumentsOf reads a call's arguments, which some servers send as an object instead of as text.
func argumentsOf(v gjson.Result) string {
	if v.Type == gjson.JSON {
		return v.Raw
	}
	return v.Str
}

func reasoningText(m *llm.Message) string {
	var c content
	for _, block := range m.Reasoning {
		c.add(block.Text)
	}
	return c.message("").Text
}
