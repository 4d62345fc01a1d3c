package httpkit

import (
	"bytes"
	"encoding/json"
	"io"
	"mime"
	"mime/multipart"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Limits on parameters. A decoded value takes far more memory than its text.
const (
	maxValues  = 10_000
	maxNesting = 32
	// MaxList bounds a list of labels, ids or names.
	MaxList = 100
	// MaxName bounds a title, a name or a label.
	MaxName = 255
	// MaxText bounds a description, a comment or a message.
	MaxText = 1 << 20
)

// Params merges a request's query, form fields and JSON members. A value that was given twice is a list.
type Params map[string]any

// Upload is a file from a form.
type Upload struct {
	Name string
	Data []byte
}

// ParseParams fills Params from the query and the body.
func (c *Call) ParseParams() error {
	c.Params = Params{}
	if err := c.addForm(c.URL.RawQuery); err != nil {
		return err
	}
	mediaType, options, _ := mime.ParseMediaType(c.Header.Get("Content-Type"))
	body := bytes.TrimSpace(c.Data)
	switch {
	case len(body) == 0 || string(body) == "null":
		return nil
	case mediaType == "multipart/form-data":
		return c.addParts(multipart.NewReader(bytes.NewReader(c.Data), options["boundary"]))
	case mediaType == "application/json" || body[0] == '{':
		return c.addJSON(body)
	default:
		return c.addForm(string(c.Data))
	}
}

func (p Params) add(key string, value any) {
	key = strings.TrimSuffix(key, "[]")
	switch old := p[key].(type) {
	case nil:
		p[key] = value
	case []any:
		p[key] = append(old, value)
	default:
		p[key] = []any{old, value}
	}
}

func (p Params) addForm(text string) error {
	if strings.Count(text, "&") >= maxValues {
		return BadRequest("The request has more than %d values", maxValues)
	}
	for pair := range strings.SplitSeq(text, "&") {
		key, value, _ := strings.Cut(pair, "=")
		if key != "" {
			p.add(unescape(key), unescape(value))
		}
	}
	return nil
}

// unescape leaves a text with a bare % as it is, because `curl -d` sends such texts.
func unescape(text string) string {
	if decoded, err := url.QueryUnescape(text); err == nil {
		return decoded
	}
	return text
}

func (p Params) addParts(parts *multipart.Reader) error {
	for range maxValues {
		part, err := parts.NextPart()
		if err == io.EOF { //nolint:errorlint // A wrapped EOF means that the form was cut short.
			return nil
		}
		if err != nil {
			return BadRequest("The form is malformed")
		}
		data, err := io.ReadAll(part)
		if err != nil {
			return BadRequest("The form is malformed")
		}
		if part.FileName() != "" {
			p.add(part.FormName(), Upload{Name: part.FileName(), Data: data})
		} else {
			p.add(part.FormName(), string(data))
		}
	}
	return BadRequest("The request has more than %d values", maxValues)
}

func (p Params) addJSON(body []byte) error {
	if err := checkJSONLimits(body); err != nil {
		return err
	}
	if err := json.Unmarshal(body, &p); err != nil {
		return BadRequest("The body is not a JSON object")
	}
	return nil
}

// checkJSONLimits counts the values and the depth of JSON before any memory is allocated for them.
func checkJSONLimits(body []byte) error {
	values := 0
	depth := 0
	quoted := false
	for i := 0; i < len(body); i++ {
		b := body[i]
		switch {
		case quoted && b == '\\':
			i++
		case b == '"':
			quoted = !quoted
		case quoted:
		case b == '{' || b == '[':
			depth++
			values++
		case b == '}' || b == ']':
			depth--
		case b == ',':
			values++
		}
		if values > maxValues || depth > maxNesting {
			return BadRequest("The JSON has more than %d values or %d levels", maxValues, maxNesting)
		}
	}
	return nil
}

func (p Params) Has(key string) bool {
	_, ok := p[key]
	return ok
}

// Text returns a value as text: "" if it is missing, and the last item if it is a list.
func (p Params) Text(key string) string { return textOf(p[key]) }

func textOf(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case bool:
		return strconv.FormatBool(v)
	case Upload:
		return string(v.Data)
	case []any:
		if len(v) > 0 {
			return textOf(v[len(v)-1])
		}
	}
	return ""
}

// Int returns 0 for anything but a whole number that fits in 32 bits.
func (p Params) Int(key string) int {
	n, err := strconv.ParseInt(p.Text(key), 10, 32)
	if err != nil {
		return 0
	}
	return int(n)
}

func (p Params) Bool(key string) bool {
	return slices.Contains([]string{"true", "1", "on", "yes"}, strings.ToLower(p.Text(key)))
}

// values returns a single value as a list of one.
func (p Params) values(key string) []any {
	if list, ok := p[key].([]any); ok {
		return list
	}
	return []any{p[key]}
}

// List reads a list, or values joined by commas. It keeps the first MaxList distinct values.
func (p Params) List(key string) []string {

	list := []string{}
	for _, value := range p.values(key) {
		for item := range strings.SplitSeq(textOf(value), ",") {
			item = strings.TrimSpace(item)
			if item != "" && len(item) <= MaxName && !slices.Contains(list, item) {
				list = append(list, strings.Clone(item))
			}
			if len(list) == MaxList {
				return list
			}
		}
	}
	return list
}

// Objects returns the JSON objects under a key, whether it holds one or a list.
func (p Params) Objects(key string) []Params {

	var objects []Params
	for _, value := range p.values(key) {
		if object, ok := value.(map[string]any); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

// Require refuses a request that lacks any of the keys.
func (p Params) Require(keys ...string) error {
	for _, key := range keys {
		if strings.TrimSpace(p.Text(key)) == "" {
			return BadRequest("%s is missing", key)
		}
	}
	return nil
}

// CheckLength refuses a request in which the value of any of the keys is longer than limit.
func (p Params) CheckLength(limit int, keys ...string) error {
	for _, key := range keys {
		if len(p.Text(key)) > limit {
			return BadRequest("%s is too long (maximum is %d characters)", key, limit)
		}
	}
	return nil
}

// CheckOneOf refuses a value that is given and not allowed.
func (p Params) CheckOneOf(key string, allowed ...string) error {
	if p.Has(key) && !slices.Contains(allowed, p.Text(key)) {
		return BadRequest("%s does not have a valid value", key)
	}
	return nil
}

// SetIfGiven copies a value to *field if the request has the key.
func (p Params) SetIfGiven(field *string, key string) {
	if p.Has(key) {
		*field = p.Text(key)
	}
}

// NormalizeNewlines undoes the CRLF that a browser sends for each line of a text area.
func (p Params) NormalizeNewlines() {
	for key, value := range p {
		if text, ok := value.(string); ok {
			p[key] = strings.ReplaceAll(text, "\r\n", "\n")
		}
	}
}
