// Package atifcheck checks a file against the rules of ATIF v1.7. It shares no code with the exporter.
package atifcheck

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

type Trajectory struct {
	SchemaVersion string `json:"schema_version"`
	SessionID     string `json:"session_id"`
	TrajectoryID  string `json:"trajectory_id"`
	Agent         struct {
		Name, Version   *string
		ModelName       string           `json:"model_name"`
		ToolDefinitions []map[string]any `json:"tool_definitions"`
		Extra           map[string]any
	}
	Steps        []Step
	Notes        string
	Continued    string       `json:"continued_trajectory_ref"`
	Subagents    []Trajectory `json:"subagent_trajectories"`
	FinalMetrics struct {
		Prompt     int64    `json:"total_prompt_tokens"`
		Completion int64    `json:"total_completion_tokens"`
		Cached     int64    `json:"total_cached_tokens"`
		USD        *float64 `json:"total_cost_usd"`
		Steps      *int     `json:"total_steps"`
		Extra      map[string]any
	} `json:"final_metrics"`
	Extra map[string]any
}

type Step struct {
	ID          int `json:"step_id"`
	Source      string
	Timestamp   string
	Message     *Content
	Model       *string `json:"model_name"`
	Effort      any     `json:"reasoning_effort"`
	Reasoning   *string `json:"reasoning_content"`
	Calls       []Call  `json:"tool_calls"`
	Observation *struct{ Results []Result }
	Metrics     *struct {
		Prompt        int64     `json:"prompt_tokens"`
		Completion    int64     `json:"completion_tokens"`
		Cached        int64     `json:"cached_tokens"`
		USD           *float64  `json:"cost_usd"`
		PromptIDs     []int     `json:"prompt_token_ids"`
		CompletionIDs []int     `json:"completion_token_ids"`
		Logprobs      []float64 `json:"logprobs"`
		Extra         map[string]any
	}
	ModelCalls *int `json:"llm_call_count"`
	Copied     bool `json:"is_copied_context"`
	Extra      map[string]any
}

type Call struct {
	ID        *string `json:"tool_call_id"`
	Name      *string `json:"function_name"`
	Arguments map[string]any
	Extra     map[string]any
}

type Result struct {
	CallID    *string `json:"source_call_id"`
	Content   Content
	Subagents []struct {
		ID      string `json:"trajectory_id"`
		Path    string `json:"trajectory_path"`
		Session string `json:"session_id"`
		Extra   map[string]any
	} `json:"subagent_trajectory_ref"`
	Extra map[string]any
}

// Content is a string or a list of parts. Pictures holds the paths of its images.
type Content struct {
	Text     string
	Pictures []string
}

func (c *Content) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &c.Text)
	}
	var parts []struct {
		Type   string
		Text   *string
		Source *struct {
			MediaType string `json:"media_type"`
			Path      string
		}
	}
	if err := decodeStrictly(data, &parts); err != nil {
		return err
	}
	for _, p := range parts {
		switch {
		case p.Type == "text" && p.Text != nil && p.Source == nil:
			c.Text += *p.Text
		case p.Type == "image" && p.Text == nil && p.Source != nil && p.Source.Path != "" &&
			slices.Contains([]string{"image/jpeg", "image/png", "image/gif", "image/webp"}, p.Source.MediaType):
			c.Pictures = append(c.Pictures, p.Source.Path)
		default:
			return fmt.Errorf("a part of type %q has the wrong fields", p.Type)
		}
	}
	return nil
}

func decodeStrictly(data []byte, v any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(v)
}

// Read reads a file, and fails if it breaks a rule.
func Read(path string) (*Trajectory, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var (
		t    Trajectory
		tree any
	)
	if !utf8.Valid(data) {
		return nil, fmt.Errorf("%s is not UTF-8", path)
	}
	err = errors.Join(json.Unmarshal(data, &tree), decodeStrictly(data, &t))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	err = errors.Join(noNulls(tree), t.check(filepath.Dir(path)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &t, nil
}

// noNulls returns an error for each null. It skips a call's arguments, which are the model's own.
func noNulls(tree any) (err error) {
	switch node := tree.(type) {
	case nil:
		return errors.New("a null should have been left out")
	case []any:
		for _, item := range node {
			err = errors.Join(err, noNulls(item))
		}
	case map[string]any:
		for key, item := range node {
			if key != "arguments" {
				err = errors.Join(err, noNulls(item))
			}
		}
	}
	return err
}

type problems []error

func (p *problems) require(ok bool, format string, args ...any) {
	if !ok {
		*p = append(*p, fmt.Errorf(format, args...))
	}
}

func (t *Trajectory) check(dir string) error {
	var p problems
	p.require(t.SchemaVersion == "ATIF-v1.7", "schema_version is %q", t.SchemaVersion)
	p.require(t.Agent.Name != nil && t.Agent.Version != nil, "the agent needs a name and a version")
	p.require(len(t.Steps) > 0, "there is no step")
	totalMatches := t.FinalMetrics.Steps == nil || *t.FinalMetrics.Steps == len(t.Steps)
	p.require(totalMatches || t.Notes != "", "total_steps differs from the count, with no note")
	var embedded []string
	for _, sub := range t.Subagents {
		p.require(sub.TrajectoryID != "" && !slices.Contains(embedded, sub.TrajectoryID),
			"sub-agent id %q is empty or repeated", sub.TrajectoryID)
		embedded = append(embedded, sub.TrajectoryID)
		p = append(p, sub.check(dir))
	}
	for i, step := range t.Steps {
		p.require(step.ID == i+1, "step %d has step_id %d", i+1, step.ID)
		if err := errors.Join(step.check(dir), step.checkResults(dir, embedded)); err != nil {
			p = append(p, fmt.Errorf("step %d: %w", i+1, err))
		}
	}
	return errors.Join(p...)
}

func (s *Step) check(dir string) error {
	var p problems
	p.require(slices.Contains([]string{"system", "user", "agent"}, s.Source), "source is %q", s.Source)
	p.require(s.Message != nil && s.Message.picturesExist(dir), "the message, or a picture of it, is missing")
	_, err := time.Parse(time.RFC3339Nano, s.Timestamp)
	p.require(s.Timestamp == "" || err == nil, "timestamp is %q", s.Timestamp)
	agentOnly := s.Model != nil || s.Effort != nil || s.Reasoning != nil || s.Calls != nil || s.Metrics != nil
	p.require(s.Source == "agent" || !agentOnly, "a %s step has an agent's fields", s.Source)
	p.require(s.ModelCalls == nil || *s.ModelCalls > 0 || *s.ModelCalls == 0 && s.Metrics == nil && s.Reasoning == nil,
		"it has metrics or reasoning without a model call")
	p.require(s.Metrics == nil || s.Metrics.Cached <= s.Metrics.Prompt, "prompt_tokens does not include cached_tokens")
	for _, c := range s.Calls {
		p.require(c.ID != nil && c.Name != nil && c.Arguments != nil, "a call needs an id, a name and an object of arguments")
	}
	return errors.Join(p...)
}

func (s *Step) checkResults(dir string, embedded []string) error {
	if s.Observation == nil {
		return nil
	}
	var p problems
	p.require(s.Source != "user" && s.Observation.Results != nil, "the observation is a user's, or has no results")
	for _, r := range s.Observation.Results {
		isItsCall := func(c Call) bool { return c.ID != nil && *c.ID == *r.CallID }
		p.require(r.CallID == nil || slices.ContainsFunc(s.Calls, isItsCall), "a result names a call that is not in its step")
		p.require(r.Content.picturesExist(dir), "a result's picture is missing")
		for _, ref := range r.Subagents {
			p.require(ref.Path != "" || slices.Contains(embedded, ref.ID), "sub-agent %q is not embedded", ref.ID)
		}
	}
	return errors.Join(p...)
}

func (c *Content) picturesExist(dir string) bool {
	return !slices.ContainsFunc(c.Pictures, func(path string) bool {
		_, err := os.Stat(filepath.Join(dir, path))
		return err != nil && !strings.Contains(path, "://")
	})
}
