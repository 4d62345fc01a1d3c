package wire

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

// These limits keep a caller from making Request.Removed large.
const (
	maxRemoved       = 16
	maxRemovedLength = 80
)

// ParseRequest reads the body of a call. The caller is not trusted. The request keeps no reference to body.
func ParseRequest(api pb.Api, body []byte) (*Request, error) {
	text := repairUnicode(string(body))
	if !isObject(text) {
		return nil, errors.New("the body is not a JSON object")
	}
	// Encode always builds the top level afresh, so an ambiguous key in it cannot reach a provider.
	top := membersOf(gjson.Parse(text))
	r := &Request{
		API:       api,
		Model:     top.str("model"),
		Stream:    top.get("stream").Type == gjson.True,
		rawFields: jsonMap{},
	}
	r.Temperature = numberOf(top.get("temperature"))
	r.TopP = numberOf(top.get("top_p"))

	d := dialectOf(api)
	for _, key := range d.passThroughKeys() {
		r.rawFields[key] = rawJSON(top.get(key).Raw)
	}
	if err := d.readRequest(r, top); err != nil {
		return nil, err
	}
	if r.parts > maxParts {
		return nil, fmt.Errorf("the request has more than %d messages, blocks and tools", maxParts)
	}
	if len(r.Messages) == 0 {
		return nil, errors.New(d.historyKey() + " must hold at least one message")
	}
	choiceIsOffered := slices.ContainsFunc(r.Tools, func(tool llm.ToolSpec) bool { return tool.Name == r.ToolChoice })
	if r.ToolChoice != "none" && r.ToolChoice != "required" && !choiceIsOffered {
		r.ToolChoice = ""
	}
	return r, nil
}

// readObject returns the members of a message, block or tool. The dialects must read every object that could reach a
// provider unchanged through this method, which has the request rewritten if the provider might read it differently.
func (r *Request) readObject(v gjson.Result) members {
	r.parts++
	if r.parts > maxParts {
		return nil
	}
	fields := membersOf(v)
	if !v.IsObject() || fields.isAmbiguous() {
		r.mustRewrite = true
	}
	return fields
}

// startContent begins to read a message's content, which is either a string or a list of parts. It returns the string as
// content, and the parts for the dialect to add. An object is neither, and so must not reach a provider unread.
func (r *Request) startContent(v gjson.Result) (*content, []gjson.Result) {
	c := &content{}
	c.addText(v.Str)
	if v.IsObject() {
		r.mustRewrite = true
	}
	return c, elementsOf(v)
}

// addMessage appends a message that was read from the last item of rawHistory.
func (r *Request) addMessage(m llm.Message) {
	r.Messages = append(r.Messages, m)
	r.rawIndex = append(r.rawIndex, max(len(r.rawHistory)-1, 0))
}

func (r *Request) addTool(name, description string, schema gjson.Result) {
	r.Tools = append(r.Tools, llm.ToolSpec{Name: name, Description: description, Schema: schemaOf(schema)})
}

func (r *Request) noteRemoved(what string) {
	if len(what) > maxRemovedLength {
		what = strings.ToValidUTF8(what[:maxRemovedLength], "")
	}
	if len(r.Removed) < maxRemoved && !slices.Contains(r.Removed, what) {
		r.Removed = append(r.Removed, what)
	}
}

// removeContent puts a placeholder in c for a part that must not reach the provider. A provider that fetched a URL for
// the agent would be a route out of the sandbox.
func (r *Request) removeContent(c *content, kind string) {
	r.mustRewrite = true
	r.noteRemoved("content " + kind)
	c.addText("[content removed by the gateway]")
}

func (r *Request) addImageURL(c *content, url string) {
	header, data, _ := strings.Cut(url, ";base64,")
	if mediaType, ok := strings.CutPrefix(header, "data:"); ok {
		r.addImageData(c, mediaType, data)
		return
	}
	r.removeContent(c, "image by URL")
}

func (r *Request) addImageData(c *content, mediaType, encoded string) {
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(data) == 0 {
		r.removeContent(c, "image that is not base64")
		return
	}
	c.images = append(c.images, llm.Image{MediaType: mediaType, Data: data})
}

func schemaOf(v gjson.Result) json.RawMessage {
	if !v.IsObject() {
		return nil
	}
	return json.RawMessage(v.Raw)
}

func numberOf(v gjson.Result) *float64 {
	if v.Type != gjson.Number {
		return nil
	}
	return &v.Num
}

func stringsOf(v gjson.Result) []string {
	if v.Type == gjson.String {
		return []string{v.Str}
	}
	var texts []string
	for _, item := range elementsOf(v) {
		texts = append(texts, item.Str)
	}
	return texts
}
