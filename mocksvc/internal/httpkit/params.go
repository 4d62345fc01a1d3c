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
	// MaxName bounds a title, a name or a label.
	MaxName = 255
	// MaxText bounds a description, a comment or a message.
	MaxText = 1 << 20
)

// Params are a request's query, form fields and JSON members as one. A value that was given twice is a list.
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

// unescape forgives a bare %, which `curl -d` sends.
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
		} else if err != nil {
			return BadRequest("The form is malformed")
		}
		data, err := io.ReadAll(part)
		if err != nil {
			return BadRequest("The form is malformed")
		}
		if part.FileName() != "" {
			p.add(part.FormName(), Upload{part.FileName(), data})
		} else {
			p.add(part.FormName(), string(data))
		}
	}
	return BadRequest("The request has more than %d values", maxValues)
}

func (p Params) addJSON(body []byte) error {
	if err := checkShape(body); err != nil {
		return err
	}
	if err := json.Unmarshal(body, &p); err != nil {
		return BadRequest("The body is not a JSON object")
	}
	return nil
}

// checkShape counts JSON's values and depth before anything is allocated for them.
func checkShape(body []byte) error {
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

// Text gives "" for a missing value, and the last of a list.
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

// Int gives 0 for anything but a whole number of a sensible size.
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

// List takes a list, or values joined by commas. It keeps the first hundred distinct ones.
func (p Params) List(key string) []string {
	values, ok := p[key].([]any)
	if !ok {
		values = []any{p[key]}
	}
	list := []string{}
	for _, value := range values {
		for item := range strings.SplitSeq(textOf(value), ",") {
			item = strings.TrimSpace(item)
			if item != "" && len(item) <= MaxName && !slices.Contains(list, item) {
				list = append(list, strings.Clone(item))
			}
			if len(list) == 100 {
				return list
			}
		}
	}
	return list
}

// Objects returns the JSON objects under a key, whether it holds one or a list.
func (p Params) Objects(key string) []Params {
	values, ok := p[key].([]any)
	if !ok {
		values = []any{p[key]}
	}
	var objects []Params
	for _, value := range values {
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

// Bound refuses a request in which any of the keys is longer than limit.
func (p Params) Bound(limit int, keys ...string) error {
	for _, key := range keys {
		if len(p.Text(key)) > limit {
			return BadRequest("%s is too long (maximum is %d characters)", key, limit)
		}
	}
	return nil
}

// OneOf refuses a value that is given and not allowed.
func (p Params) OneOf(key string, allowed ...string) error {
	if p.Has(key) && !slices.Contains(allowed, p.Text(key)) {
		return BadRequest("%s does not have a valid value", key)
	}
	return nil
}

// Update sets *field if the key was given.
func (p Params) Update(field *string, key string) {
	if p.Has(key) {
		*field = p.Text(key)
	}
}

// TrimReturns undoes the CRLF that a browser sends for each line of a text area.
func (p Params) TrimReturns() {
	for key, value := range p {
		if text, ok := value.(string); ok {
			p[key] = strings.ReplaceAll(text, "\r\n", "\n")
		}
	}
}
