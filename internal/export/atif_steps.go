package export

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

type atifStep struct {
	StepID    int    `json:"step_id"`
	Source    string `json:"source"`
	Timestamp string `json:"timestamp,omitempty"`
	// Message is a string, or parts if there are pictures.
	Message      any              `json:"message"`
	ModelName    string           `json:"model_name,omitempty"`
	Reasoning    string           `json:"reasoning_content,omitempty"`
	ToolCalls    []atifCall       `json:"tool_calls,omitempty"`
	Observation  *atifObservation `json:"observation,omitempty"`
	Metrics      *atifMetrics     `json:"metrics,omitempty"`
	LLMCallCount *int             `json:"llm_call_count,omitempty"`
	Copied       bool             `json:"is_copied_context,omitempty"`
	Extra        map[string]any   `json:"extra,omitempty"`
}

type atifCall struct {
	ID        string         `json:"tool_call_id"`
	Name      string         `json:"function_name"`
	Arguments map[string]any `json:"arguments"`
	Extra     map[string]any `json:"extra,omitempty"`
}

type atifObservation struct {
	Results []atifResult `json:"results"`
}

type atifResult struct {
	CallID    string         `json:"source_call_id,omitempty"`
	Content   any            `json:"content,omitempty"`
	Subagents []atifRef      `json:"subagent_trajectory_ref,omitempty"`
	Extra     map[string]any `json:"extra,omitempty"`
}

type atifRef struct {
	TrajectoryID string `json:"trajectory_id"`
}

type atifPart struct {
	Type   string            `json:"type"`
	Text   string            `json:"text,omitempty"`
	Source map[string]string `json:"source,omitempty"`
}

type atifMetrics struct {
	Prompt     int64          `json:"prompt_tokens"`
	Completion int64          `json:"completion_tokens"`
	Cached     int64          `json:"cached_tokens,omitempty"`
	USD        *float64       `json:"cost_usd,omitempty"`
	Extra      map[string]any `json:"extra,omitempty"`
}

type atifTotals struct {
	Prompt     int64    `json:"total_prompt_tokens,omitempty"`
	Completion int64    `json:"total_completion_tokens,omitempty"`
	Cached     int64    `json:"total_cached_tokens,omitempty"`
	USD        *float64 `json:"total_cost_usd,omitempty"`
	Steps      int      `json:"total_steps"`
}

// conversation turns one thread's messages and results into steps. A result belongs in the step that made its call,
// so the latest agent step, and whatever followed it, is held back until the agent speaks again.
type conversation struct {
	out io.Writer
	// spooled is out, for a sub-agent.
	spooled *section
	dir     string
	held    []*atifStep
	totals  atifTotals
	cost    cost
}

// cost sums what model calls cost.
type cost struct {
	usd              float64
	priced, unpriced bool
}

func costOf(u *pb.Usage) cost {
	return cost{usd: u.GetUsd(), priced: u.GetUnpricedCalls() == 0, unpriced: u.GetUnpricedCalls() > 0}
}

func (c *cost) add(more cost) {
	*c = cost{usd: c.usd + more.usd, priced: c.priced || more.priced, unpriced: c.unpriced || more.unpriced}
}

// known is nil unless there were calls, all with a price.
func (c cost) known() *float64 {
	if !c.priced || c.unpriced {
		return nil
	}
	return &c.usd
}

func (c *conversation) begin(head atifHead) error {
	if err := openObject(c.out, head); err != nil {
		return err
	}
	_, err := io.WriteString(c.out, `,"steps":[`)
	return err
}

func (c *conversation) add(e *pb.Event) error {
	if e.GetToolResult() != nil {
		return c.addResult(e)
	}
	m := e.GetMessage()
	message, err := c.content(m.GetText(), m.GetPictures())
	if err != nil {
		return err
	}
	step := newStep(e, "system", message)
	if m.GetSimulated() {
		step.Extra["simulated"] = true
	}
	switch m.GetSpeaker() {
	case pb.Speaker_SPEAKER_USER:
		step.Source = "user"
	case pb.Speaker_SPEAKER_ASSISTANT:
		c.describeReply(step, m)
		if err := c.flush(); err != nil {
			return err
		}
	}
	c.held = append(c.held, step)
	return nil
}

func newStep(e *pb.Event, source string, message any) *atifStep {
	step := &atifStep{Source: source, Message: message, Extra: map[string]any{"seq": e.GetSeq(), "turn": e.GetTurn()}}
	if e.GetTime() != nil {
		// Python reads microseconds at most.
		step.Timestamp = e.GetTime().AsTime().Truncate(time.Microsecond).Format(time.RFC3339Nano)
	}
	return step
}

func (c *conversation) describeReply(step *atifStep, m *pb.Message) {
	step.Source = "agent"
	step.ModelName = m.GetModel()
	step.Reasoning = m.GetReasoning()
	for i, call := range m.GetToolCalls() {
		step.ToolCalls = append(step.ToolCalls, callOf(call, fmt.Sprintf("call-%v-%d", step.Extra["seq"], i)))
	}
	if m.GetCutOff() {
		step.Extra["cut_off"] = true
	}
	u := m.GetUsage()
	switch {
	case u != nil:
		step.LLMCallCount = new(1)
		step.Metrics = &atifMetrics{Prompt: u.GetInputTokens(), Completion: u.GetOutputTokens(), Cached: u.GetCachedTokens(), USD: costOf(u).known()}
		if u.GetCacheWriteTokens() > 0 {
			step.Metrics.Extra = map[string]any{"cache_creation_input_tokens": u.GetCacheWriteTokens()}
		}
		c.totals.Prompt += u.GetInputTokens()
		c.totals.Completion += u.GetOutputTokens()
		c.totals.Cached += u.GetCachedTokens()
		c.cost.add(costOf(u))
	case c.spooled != nil:
		// No call of this sub-agent wrote it, so it came with the history that the sub-agent was given.
		step.Copied = true
	case step.Reasoning == "":
		step.LLMCallCount = new(0)
	}
}

// callOf parses a call's arguments, which the format wants as an object. Any other text is kept beside an empty one.
func callOf(call *pb.ToolCall, spareID string) atifCall {
	out := atifCall{ID: cmp.Or(call.GetId(), spareID), Name: call.GetName()}
	decoder := json.NewDecoder(strings.NewReader(call.GetArguments()))
	decoder.UseNumber()
	if !json.Valid([]byte(call.GetArguments())) || decoder.Decode(&out.Arguments) != nil || out.Arguments == nil {
		out.Arguments, out.Extra = map[string]any{}, map[string]any{"raw_arguments": call.GetArguments()}
	}
	return out
}

func (c *conversation) addResult(e *pb.Event) error {
	r := e.GetToolResult()
	content, err := c.content(string(r.GetOutput()), r.GetPictures())
	if err != nil {
		return err
	}
	result := atifResult{CallID: r.GetCallId(), Content: content, Extra: map[string]any{"seq": e.GetSeq()}}
	if r.GetError() {
		result.Extra["error"] = true
	}
	if !utf8.Valid(r.GetOutput()) {
		result.Extra["content_base64"] = base64.StdEncoding.EncodeToString(r.GetOutput())
	}
	if len(c.held) > 0 && slices.ContainsFunc(c.held[0].ToolCalls, func(call atifCall) bool { return call.ID == r.GetCallId() }) {
		c.held[0].observe(result)
		return nil
	}
	// Its call is in a step that has gone out, or in none. It may not name that call, and it is no step of its own.
	result.CallID = ""
	result.Extra["call_id"] = r.GetCallId()
	if len(c.held) == 0 || c.held[0].Source == "user" {
		c.held = append(c.held, newStep(e, "system", ""))
		c.held[len(c.held)-1].observe(result)
		return nil
	}
	c.held[0].observe(result)
	return nil
}

// delegate links a sub-agent from the step that was waiting for results when it began.
func (c *conversation) delegate(trajectoryID string) {
	if len(c.held) > 0 && c.held[0].Source == "agent" {
		c.held[0].observe(atifResult{Subagents: []atifRef{{trajectoryID}}})
	}
}

func (s *atifStep) observe(result atifResult) {
	if s.Observation == nil {
		s.Observation = &atifObservation{}
	}
	s.Observation.Results = append(s.Observation.Results, result)
}

func (c *conversation) flush() error {
	for _, step := range c.held {
		c.totals.Steps++
		step.StepID = c.totals.Steps
		data, err := marshal(step)
		if err != nil {
			return err
		}
		separator := ",\n"
		if step.StepID == 1 {
			separator = "\n"
		}
		if _, err := fmt.Fprintf(c.out, "%s%s", separator, data); err != nil {
			return err
		}
	}
	c.held = nil
	return nil
}

// end leaves the trajectory's object open.
func (c *conversation) end() error {
	if c.totals.Steps+len(c.held) == 0 {
		// The format wants at least one step.
		c.held = append(c.held, &atifStep{Source: "system", Message: "No conversation was recorded; extra.attempt says why."})
	}
	if err := c.flush(); err != nil {
		return err
	}
	c.totals.USD = c.cost.known()
	totals, err := marshal(c.totals)
	if err == nil {
		_, err = fmt.Fprintf(c.out, "],\n\"final_metrics\":%s", totals)
	}
	return err
}

var pictureEndings = map[string]string{"image/png": "png", "image/jpeg": "jpg", "image/gif": "gif", "image/webp": "webp"}

// content is text alone, or parts that point to pictures saved beside the file.
func (c *conversation) content(text string, pictures []*pb.Picture) (any, error) {
	if len(pictures) == 0 {
		return text, nil
	}
	var parts []atifPart
	if text != "" {
		parts = append(parts, atifPart{Type: "text", Text: text})
	}
	for _, p := range pictures {
		ending, ok := pictureEndings[p.GetMediaType()]
		if !ok {
			parts = append(parts, atifPart{Type: "text", Text: fmt.Sprintf("[%d bytes of %s]", len(p.GetData()), p.GetMediaType())})
			continue
		}
		name := path.Join("images", fmt.Sprintf("%.16x.%s", sha256.Sum256(p.GetData()), ending))
		if err := savePicture(filepath.Join(c.dir, name), p.GetData()); err != nil {
			return nil, err
		}
		parts = append(parts, atifPart{Type: "image", Source: map[string]string{"media_type": p.GetMediaType(), "path": name}})
	}
	return parts, nil
}

func savePicture(file string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
		return err
	}
	return ToFile(file, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}
