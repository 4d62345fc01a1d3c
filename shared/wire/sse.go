package wire

import (
	"errors"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// doneEvent is the data of the event that closes a stream in the chat dialect.
const doneEvent = "[DONE]"

var errStreamEndedEarly = errors.New("the stream ended before the reply did")

// isStream reports whether a body consists of server-sent events. The body's first field decides, because a server may
// label a stream as JSON, or answer a request for a stream with one object.
func isStream(body string) bool {
	body = strings.TrimLeft(body, " \t\r\n")
	for _, field := range []string{"data:", "event:", ":", "id:", "retry:"} {
		if strings.HasPrefix(body, field) {
			return true
		}
	}
	return false
}

type parsedStream struct {
	events []gjson.Result
	// done is set if the stream was closed by doneEvent.
	done bool
}

// parseStream returns a *Fault if an event holds an error.
func parseStream(body string) (parsedStream, error) {
	var stream parsedStream
	for _, data := range joinSurrogates(eventData(body)) {
		if strings.TrimSpace(data) == doneEvent {
			stream.done = true
			break
		}
		if !isObject(data) {
			return stream, errors.New("the stream was cut, or holds an event that is not JSON")
		}
		event := gjson.Parse(repairUnicode(data))
		if hasError(event) {
			return stream, readFault(event)
		}
		stream.events = append(stream.events, event)
	}
	return stream, nil
}

// eventData returns the data of each event. Names of events are ignored, since the dialects repeat them in the data.
func eventData(body string) []string {
	var events, lines []string
	endEvent := func() {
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
			endEvent()
		}
	}
	endEvent()
	return events
}

// JSON escapes a character such as an emoji as a high surrogate followed by a low one. In each of these patterns, the
// group is the escape of one half. A quote that follows a backslash is within a string, and does not start one.
var (
	highSurrogateEndsString  = regexp.MustCompile(`[^\\](?:\\\\)*(\\u[dD][89abAB][[:xdigit:]]{2})"`)
	lowSurrogateStartsString = regexp.MustCompile(`[^\\]"(\\u[dD][c-fC-F][[:xdigit:]]{2})`)
)

// joinSurrogates finds characters that a server split between two events, and moves the first half into the second event.
func joinSurrogates(events []string) []string {
	for i := 1; i < len(events); i++ {
		previous := events[i-1]
		current := events[i]
		if !strings.Contains(current, `"\u`) {
			continue // The patterns are slow, and few events can match.
		}
		low := lowSurrogateStartsString.FindStringSubmatchIndex(current)
		high := highSurrogateEndsString.FindStringSubmatchIndex(previous)
		if low == nil || high == nil {
			continue
		}
		highStart := high[2]
		highEnd := high[3]
		lowStart := low[2]
		events[i-1] = previous[:highStart] + previous[highEnd:]
		events[i] = current[:lowStart] + previous[highStart:highEnd] + current[lowStart:]
	}
	return events
}

// eventStream is a body of server-sent events that is being written.
type eventStream []byte

// lineBreaks puts JSON on one line. A block that is kept as it came may span lines, but only in its white space.
var lineBreaks = strings.NewReplacer("\n", " ", "\r", " ")

func (s *eventStream) send(name string, data rawJSON) {
	if name != "" {
		*s = append(*s, "event: "+name+"\n"...)
	}
	*s = append(*s, "data: "+lineBreaks.Replace(string(data))+"\n\n"...)
}

// sendTyped adds an event whose data is an object with the event's name as its type, and then the given members.
func (s *eventStream) sendTyped(name string, pairs ...any) {
	pairs = append([]any{"type", name}, pairs...)
	s.send(name, object(pairs...))
}
