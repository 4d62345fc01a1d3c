package wire

import (
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// Most of the time that the gateway adds goes into the strings of a request. These functions move them in runs, and
// decode only those that are asked for. Those that read take only JSON that has passed valid and mend.

// members is an object that has been scanned once.
type members []member

type member struct{ key, raw string }

func (m members) find(key string) string {
	for i := range m {
		if m[i].key == key {
			return m[i].raw
		}
	}
	return ""
}

func (m members) get(key string) gjson.Result { return resultOf(m.find(key)) }

func (m members) str(key string) string { return m.get(key).Str }

func resultOf(text string) gjson.Result {
	if strings.HasPrefix(text, `"`) {
		return gjson.Result{Type: gjson.String, Raw: text, Str: unquote(text)}
	}
	return gjson.Parse(text)
}

// maxMembers is far above what any object of the protocols has.
const maxMembers = 128

// scan splits an object. It is ambiguous if another parser could read it otherwise: a key repeats, or could match
// another without regard to case.
func scan(v gjson.Result) (m members, ambiguous bool) {
	if !v.IsObject() {
		return nil, true
	}
	m = make(members, 0, 4)
	for rest := v.Raw[1:]; len(m) < maxMembers; {
		var key, text string
		key, rest = nextValue(rest)
		if key == "" {
			return m, ambiguous
		}
		text, rest = nextValue(rest)
		key = unquote(key)
		odd := strings.ContainsFunc(key, func(r rune) bool { return r > 'z' || 'A' <= r && r <= 'Z' })
		ambiguous = ambiguous || odd || m.find(key) != ""
		m = append(m, member{key, text})
	}
	return m, true
}

// maxParts bounds the messages, blocks and tools of a request, each of which costs far more memory than its bytes.
const maxParts = 100_000

// elements are the items of an array, up to one more than maxParts. Anything else has none.
func elements(v gjson.Result) []gjson.Result {
	if !v.IsArray() {
		return nil
	}
	var items []gjson.Result
	for text, rest := nextValue(v.Raw[1:]); text != "" && len(items) <= maxParts; text, rest = nextValue(rest) {
		items = append(items, resultOf(text))
	}
	return items
}

// nextValue cuts off the next key or value inside an object or array. At its end, that is empty.
func nextValue(text string) (value, rest string) {
	text = strings.TrimLeft(text, " \t\r\n,:")
	if text == "" || text[0] != '"' && text[0] != '{' && text[0] != '[' {
		end := max(strings.IndexAny(text, " \t\r\n,}]"), 0)
		return text[:end], text[end:]
	}
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i = closingQuote(text, i+1)
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		if depth == 0 {
			return text[:i+1], text[i+1:]
		}
	}
	return "", ""
}

func closingQuote(text string, from int) int {
	for {
		at := from + strings.IndexByte(text[from:], '"')
		if !isEscaped(text, at) {
			return at
		}
		from = at + 1
	}
}

var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func unquote(quoted string) string {
	text := quoted[1 : len(quoted)-1]
	at := strings.IndexByte(text, '\\')
	if at < 0 {
		return text
	}
	var out strings.Builder
	out.Grow(len(text))
	for ; at >= 0; at = strings.IndexByte(text, '\\') {
		out.WriteString(text[:at])
		c := text[at+1]
		if c != 'u' {
			out.WriteByte(unescaped[c])
			text = text[at+2:]
			continue
		}
		r := escapedRune(text[at:])
		text = text[at+6:]
		if utf16.IsSurrogate(r) {
			r = utf16.DecodeRune(r, escapedRune(text))
			text = text[6:]
		}
		out.WriteRune(r)
	}
	out.WriteString(text)
	return out.String()
}

// spellings are long texts as the caller quoted them, so that a translation need not escape them again.
type spellings map[string]raw

// keep gives v's text, which is empty unless v is a string.
func (s spellings) keep(v gjson.Result) string {
	const long = 256
	if len(v.Str) >= long {
		s[v.Str] = raw(v.Raw)
	}
	return v.Str
}

// of gives text as a value for obj.
func (s spellings) of(text string) any {
	if quoted, ok := s[text]; ok {
		return quoted
	}
	return text
}

// escaped is the letter that follows a backslash for each byte that needs one.
var escaped = [256]byte{
	'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', 'b', 't', 'n', 'u', 'f', 'r', 'u', 'u',
	'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u', 'u',
	'"': '"', '\\': '\\',
}

func quote(out *strings.Builder, text string) {
	const hex = "0123456789abcdef"
	if !utf8.ValidString(text) {
		text = strings.ToValidUTF8(text, "\uFFFD")
	}
	out.WriteByte('"')
	start := 0
	for i := range len(text) {
		c := text[i]
		if escaped[c] == 0 {
			continue
		}
		out.WriteString(text[start:i])
		out.WriteByte('\\')
		out.WriteByte(escaped[c])
		if escaped[c] == 'u' {
			out.Write([]byte{'0', '0', hex[c>>4], hex[c&15]})
		}
		start = i + 1
	}
	out.WriteString(text[start:])
	out.WriteByte('"')
}
