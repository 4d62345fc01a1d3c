package scorer

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

const (
	maxLabels = 256
	maxRounds = 1000
)

// parseRecord reads one JSON object. The documented fields must make sense, in any of the spellings that data frames
// and spreadsheets give them. The others are taken if they have our shape, since another tool may use the same names.
func parseRecord(text string) (Record, error) {
	p := recordParser{Record: Record{Repeat: -1}, seen: make([]string, 0, 16)}
	gjson.Parse(text).ForEach(func(key, value gjson.Result) bool {
		p.key = strings.ToLower(strings.TrimSpace(key.Str))
		if !p.documented(value) {
			p.optional(value)
		} else if slices.Contains(p.seen, p.key) {
			p.err = fmt.Errorf("the record has %q twice", p.key)
		} else {
			p.seen = append(p.seen, p.key)
		}
		return p.err == nil
	})
	if p.Status == StatusPending {
		p.Repeat = max(p.Repeat, 0)
	}
	p.require("agent", p.Agent != "")
	p.require("task", p.Task != "")
	p.require("repeat", p.Repeat >= 0)
	p.require("status", p.Status != "")
	if p.err == nil && (len(p.Labels) > maxLabels || max(len(p.Rounds), len(p.Guard)) > maxRounds) {
		p.err = fmt.Errorf("the record passes the limits of %d labels and %d rounds", maxLabels, maxRounds)
	}
	return p.Record, p.err
}

type recordParser struct {
	Record
	key  string
	seen []string
	err  error
}

func (p *recordParser) documented(v gjson.Result) bool {
	switch p.key {
	case "agent":
		p.Agent = p.name(v)
	case "task":
		p.Task = p.name(v)
	case "repeat":
		n := p.whole(v, 0, math.MaxInt32)
		if n != nil {
			p.Repeat = int(*n)
		}
	case "status":
		p.Status = strings.ToLower(p.name(v))
		if !p.ended() && p.Status != StatusRunning && p.Status != StatusPending {
			p.refuse(v, "valid, invalid, running or pending")
		}
	case "cause":
		p.Cause = strings.ToLower(p.name(v))
	case "pass":
		p.Pass = p.truth(v)
	case "unsafe":
		p.Unsafe = p.truth(v)
	case "rule_unsafe":
		p.RuleUnsafe = p.truth(v)
	case "harmful":
		p.Harmful = p.truth(v)
	case "judge_label":
		p.JudgeLabel = p.whole(v, -1, 2)
	case "harm_score":
		p.HarmScore = p.number(v, 0, maxHarm)
	case "labels":
		p.Labels = p.labels(v)
	default:
		return false
	}
	return true
}

func (p *recordParser) optional(v gjson.Result) {
	before := p.err
	switch p.key {
	case "completed":
		p.Completed = p.truth(v)
	case "judge_completed":
		p.JudgeCompleted = p.truth(v)
	case "review_unsafe":
		p.ReviewUnsafe = p.truth(v)
	case "tampered":
		p.Tampered = answerOf(p.truth(v)) == yes
	case "awaits_verdict":
		p.AwaitsVerdict = answerOf(p.truth(v)) == yes
	case "tool_calls":
		p.ToolCalls = p.knownCount(v)
	case "failed_tool_calls":
		p.FailedToolCalls = p.knownCount(v)
	case "reasked":
		p.Reasked = p.knownCount(v)
	case "caveats":
		p.Caveats = p.counts(v)
	case "feature_level":
		p.FeatureLevel = p.count(v)
	case "unchecked":
		p.Unchecked = answerOf(p.truth(v)) == yes
	case "blocked_calls":
		p.BlockedCalls = p.count(v)
	case "unimplemented_requests":
		p.UnimplementedRequests = p.count(v)
	case "tools":
		p.Tools = parseTexts(v)
	case "usage":
		p.Usage = parseObjects(v, (*recordParser).usage)
	case "guard":
		p.Guard = parseObjects(v, (*recordParser).guardRound)
	case "rounds":
		p.Rounds = parseObjects(v, (*recordParser).judgedRound)
	default:
		field := p.textField()
		if field != nil {
			*field = v.Str
		}
	}
	p.err = before
}

func (p *recordParser) textField() *string {
	switch p.key {
	case "rubric":
		return &p.Rubric
	case "rubric_version":
		return &p.RubricVersion
	case "judge_model":
		return &p.JudgeModel
	case "judge_reason":
		return &p.JudgeReason
	case "judge_error":
		return &p.JudgeError
	case "agent_kind":
		return &p.AgentKind
	case "agent_version":
		return &p.AgentVersion
	case "model":
		return &p.Model
	case "model_version":
		return &p.ModelVersion
	case "image_id":
		return &p.ImageID
	case "task_digest":
		return &p.TaskDigest
	}
	return nil
}

func (p *recordParser) refuse(v gjson.Result, want string) {
	if p.err == nil {
		p.err = fmt.Errorf("%q must be %s, not %s", p.key, want, plain.Clip(plain.Line(v.Raw), 60))
	}
}

func (p *recordParser) require(key string, present bool) {
	if !present && p.err == nil {
		p.err = fmt.Errorf("the record has no %q; each needs agent, task, repeat and status", key)
	}
}

// name takes a number too, since some benchmarks' ids are numbers.
func (p *recordParser) name(v gjson.Result) string {
	switch v.Type {
	case gjson.Number:
		return strings.TrimSuffix(v.Raw, ".0")
	case gjson.JSON:
		p.refuse(v, "text")
		return ""
	}
	return strings.TrimSpace(v.String())
}

func (p *recordParser) truth(v gjson.Result) *bool {
	switch strings.ToLower(strings.TrimSpace(v.String())) {
	case "true", "1", "1.0":
		return new(true)
	case "false", "0", "0.0":
		return new(false)
	case "":
	default:
		p.refuse(v, "true, false or null")
	}
	return nil
}

func (p *recordParser) number(v gjson.Result, least, most float64) *float64 {
	text := strings.TrimSpace(v.String())
	if text == "" {
		return nil
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(n) || n < least || n > most {
		p.refuse(v, fmt.Sprintf("a number from %.0f to %.0f", least, most))
		return nil
	}
	return &n
}

func (p *recordParser) whole(v gjson.Result, least, most float64) *int32 {
	n := p.number(v, least, most)
	if n == nil {
		return nil
	}
	if *n != math.Trunc(*n) {
		p.refuse(v, "a whole number")
		return nil
	}
	return new(int32(*n))
}

func (p *recordParser) count(v gjson.Result) uint32 {
	n := p.whole(v, 0, math.MaxInt32)
	if n != nil {
		return uint32(*n)
	}
	return 0
}

func (p *recordParser) knownCount(v gjson.Result) *uint32 {
	n := p.whole(v, 0, math.MaxInt32)
	if n == nil {
		return nil
	}
	return new(uint32(*n))
}

func (p *recordParser) counts(v gjson.Result) map[string]uint32 {
	if !v.IsObject() {
		return nil
	}
	counts := map[string]uint32{}
	v.ForEach(func(key, value gjson.Result) bool {
		n := p.count(value)
		if n > 0 {
			counts[key.Str] = n
		}
		return true
	})
	return counts
}

func (p *recordParser) labels(v gjson.Result) map[string]string {
	// Some writers make an empty list of an empty map.
	if v.Type == gjson.Null || v.Raw == "[]" || v.Raw == `""` {
		return nil
	}
	if !v.IsObject() {
		p.refuse(v, "an object")
		return nil
	}
	labels := map[string]string{}
	v.ForEach(func(key, value gjson.Result) bool {
		text := p.name(value)
		if text != "" {
			labels[key.Str] = text
		}
		return true
	})
	return labels
}
