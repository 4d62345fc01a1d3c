package wire

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// overflowCode is how OpenAI says that a conversation is too long.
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
	text := mend(strings.TrimSpace(string(body)))
	if !valid(text) {
		text = string(obj("message", cmp.Or(text, http.StatusText(status))))
	}
	v := gjson.Parse(text)
	if v.IsArray() {
		v = v.Get("0") // as Gemini sends it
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
	var s stream
	s.send(gjson.Get(string(event), "type").Str, event)
	return s
}

func hasError(body gjson.Result) bool {
	e := body.Get("error")
	return e.IsObject() && len(e.Map()) > 0 || e.Str != "" || body.Get("type").Str == "error" || body.Get("object").Str == "error"
}

func readFault(body gjson.Result) *Fault {
	e := body.Get("error")
	if !e.IsObject() {
		e = body
	}
	f := &Fault{
		Code:    e.Get("code").Str,
		Type:    cmp.Or(e.Get("innererror.code").Str, e.Get("type").Str),
		Message: cmp.Or(e.Get("message").Str, e.Get("error").Str, e.Get("detail").Str, body.Raw),
	}
	status := e.Get("code").Int()
	if status >= 400 && status < 600 {
		f.Status = int(status)
	} else {
		f.Code = e.Get("code").String() // Some providers number their own codes.
	}
	// OpenRouter's own message says only that the provider behind it returned an error.
	upstream := e.Get("metadata.raw").String()
	if upstream != "" {
		f.Message += ": " + upstream
	}
	return f
}

// openAIError is the error object that both OpenAI dialects use.
func openAIError(f *Fault) raw {
	kind := "invalid_request_error"
	switch {
	case f.Status == http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case f.Status < 400 || f.Status >= 500:
		kind = "server_error"
	}
	return obj("message", f.Message, "type", kind, "param", null, "code", cmp.Or(when(f.Code != "", f.Code), null))
}
