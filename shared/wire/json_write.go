package wire

import (
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// raw is valid JSON. Requests are large and mostly pass unchanged, so they are cut and joined, never decoded whole.
type raw string

const null raw = "null"

// obj makes an object from keys and values in turn. It leaves out a key whose value is an empty raw.
func obj(pairs ...any) raw {
	var out strings.Builder
	out.Grow(sizeOf(pairs...))
	out.WriteByte('{')
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] == raw("") {
			continue
		}
		if out.Len() > 1 {
			out.WriteByte(',')
		}
		write(&out, pairs[i])
		out.WriteByte(':')
		write(&out, pairs[i+1])
	}
	out.WriteByte('}')
	return raw(out.String())
}

func value(v any) raw {
	if r, ok := v.(raw); ok {
		return r
	}
	var out strings.Builder
	out.Grow(sizeOf(v))
	write(&out, v)
	return raw(out.String())
}

// sizeOf guesses, with room for a usual share of escapes.
func sizeOf(values ...any) int {
	size := 0
	for _, v := range values {
		size += 4
		switch v := v.(type) {
		case raw:
			size += len(v)
		case string:
			size += len(v) + len(v)/4
		}
	}
	return size
}

func write(out *strings.Builder, v any) {
	switch v := v.(type) {
	case raw:
		out.WriteString(string(v))
	case string:
		quote(out, v)
	default:
		data, err := json.Marshal(v)
		if err != nil {
			data = []byte(null) // only a number that JSON lacks
		}
		out.Write(data)
	}
}

func list(items ...raw) raw {
	size := 2
	for _, item := range items {
		size += len(item) + 1
	}
	var out strings.Builder
	out.Grow(size)
	out.WriteByte('[')
	for i, item := range items {
		if i > 0 {
			out.WriteByte(',')
		}
		out.WriteString(string(item))
	}
	out.WriteByte(']')
	return raw(out.String())
}

// when is v if ok, and otherwise a value that obj leaves out.
func when(ok bool, v any) raw {
	if !ok {
		return ""
	}
	return value(v)
}

// valid reports whether text is JSON. The fast check recurses, so text with enough brackets to nest very deeply goes
// to the standard one, which stops at 10,000 levels.
func valid(text string) bool {
	if strings.Count(text, "[")+strings.Count(text, "{") > 10_000 {
		return json.Valid([]byte(text))
	}
	return gjson.Valid(text)
}

func isObject(text string) bool {
	return strings.HasPrefix(strings.TrimSpace(text), "{") && valid(text)
}

// asObject gives arguments in a form that every provider accepts. Broken ones stay visible, and fail in the tool.
func asObject(arguments string) raw {
	switch {
	case strings.TrimSpace(arguments) == "":
		return "{}"
	case isObject(arguments):
		return raw(mend(arguments))
	}
	return obj("invalid_json", arguments)
}

// mend replaces invalid UTF-8 and lone surrogate escapes in JSON text. Providers reject both, and agents make the
// second when they cut a UTF-16 string in half.
func mend(text string) string {
	if !utf8.ValidString(text) {
		text = strings.ToValidUTF8(text, "\uFFFD")
	}
	var mended []byte
	for i := 0; i < len(text); {
		n := strings.Index(text[i:], `\u`)
		if n < 0 {
			break
		}
		i += n
		first := escapedRune(text[i:])
		switch {
		case !utf16.IsSurrogate(first) || isEscaped(text, i):
			i += 2
		case utf16.DecodeRune(first, escapedRune(text[i+6:])) != utf8.RuneError:
			i += 12
		default:
			if mended == nil {
				mended = []byte(text)
			}
			i += copy(mended[i:], `\ufffd`)
		}
	}
	if mended == nil {
		return text
	}
	return string(mended)
}

// isEscaped reports whether an odd number of backslashes comes before text[at].
func isEscaped(text string, at int) bool {
	start := at
	for start > 0 && text[start-1] == '\\' {
		start--
	}
	return (at-start)%2 == 1
}

func escapedRune(text string) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0
	}
	n, _ := strconv.ParseUint(text[2:6], 16, 16) // zero if it is no escape
	return rune(n)
}

// merge lays patch over base, object by object. A null removes its key.
func merge(base raw, patch gjson.Result) raw {
	if patch.Type == gjson.Null {
		return ""
	}
	old := gjson.Parse(string(base))
	if !patch.IsObject() || !old.IsObject() || patch.Get("type").Str != "" {
		return raw(patch.Raw) // an object with a type is one variant, whose keys do not mix with another's
	}
	fields := fields{}
	for key, v := range old.Map() {
		fields[key] = raw(v.Raw)
	}
	for key, v := range patch.Map() {
		fields[key] = merge(fields[key], v)
	}
	return raw(fields.encode())
}

// paragraphs joins two texts, either of which may be empty.
func paragraphs(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "\n\n" + b
}
