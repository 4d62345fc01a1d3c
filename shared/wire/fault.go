package wire

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// overflowCode is OpenAI's error code for a conversation that is too long.
const overflowCode = "context_length_exceeded"

// Fault is an error as the dialects carry it.
type Fault struct {
	// Status is the HTTP status. For an error inside a 200 it is the one that the error names, or zero.
	Status int
	// Code is the provider's name for the error, and Type for its family. Type is read but not written.
	Code, Type string
	Message    string
}

func (f *Fault) Error() string {
	if f.Status == 0 {
		return f.Message
	}
	return fmt.Sprintf("HTTP %d: %s", f.Status, f.Message)
}

// ParseFault reads a provider's answer whose status is not 200.
func ParseFault(status int, body []byte) *Fault {
	text := repairUnicode(strings.TrimSpace(string(body)))
	if !isValid(text) {
		text = string(object("message", cmp.Or(text, http.StatusText(status))))
	}
	v := gjson.Parse(text)
	if v.IsArray() {
		v = v.Get("0") // Gemini wraps its error in a list.
	}
	f := readFault(v)
	f.Status = status
	return f
}

// Body writes the fault as an error body of a dialect.
func (f *Fault) Body(api pb.Api) []byte {
	body, _ := dialectOf(api).writeFault(f)
	return []byte(body)
}

// Event writes the fault as the last event of a stream.
func (f *Fault) Event(api pb.Api) []byte {
	_, event := dialectOf(api).writeFault(f)
	var s eventStream
	s.send(event.parse().Get("type").Str, event)
	return s
}

// hasError reports whether a body or an event is an error, in any of the shapes that servers give one.
func hasError(body gjson.Result) bool {
	field := body.Get("error")
	if field.Str != "" || len(membersOf(field)) > 0 {
		return true
	}
	return body.Get("type").Str == "error" || body.Get("object").Str == "error"
}

// readFault reads an error that is either the body itself or the object under its "error" key.
func readFault(body gjson.Result) *Fault {
	details := body.Get("error")
	if !details.IsObject() {
		details = body
	}
	f := &Fault{
		Code:    details.Get("code").Str,
		Type:    cmp.Or(details.Get("innererror.code").Str, details.Get("type").Str),
		Message: cmp.Or(details.Get("message").Str, details.Get("error").Str, details.Get("detail").Str, body.Raw),
	}
	status := details.Get("code").Int()
	if status >= 400 && status < 600 {
		f.Status = int(status)
	} else {
		f.Code = details.Get("code").String() // Some providers number their own codes.
	}
	// OpenRouter's own message says only that the provider behind it returned an error.
	upstream := details.Get("metadata.raw").String()
	if upstream != "" {
		f.Message += ": " + upstream
	}
	return f
}

// openAIError writes the error object that both OpenAI dialects use.
func openAIError(f *Fault) rawJSON {
	kind := "invalid_request_error"
	switch {
	case f.Status == http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case f.Status < 400 || f.Status >= 500:
		kind = "server_error"
	}
	code := cmp.Or(onlyIf(f.Code != "", f.Code), null)
	return object("message", f.Message, "type", kind, "param", null, "code", code)
}
