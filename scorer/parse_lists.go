package scorer

import (
	"encoding/json"

	"github.com/tidwall/gjson"
)

const (
	maxTokens  = 1e15
	maxDollars = 1e12
)

// parseObjects reads a list of objects, whose numbers and truth values may have any spelling that a record's own may.
// It gives nil for a list of another shape.
func parseObjects[T any](list gjson.Result, parse func(*recordParser, gjson.Result) T) []T {
	if !list.IsArray() {
		return nil
	}
	var (
		items []T
		p     recordParser
	)
	for _, item := range list.Array() {
		items = append(items, parse(&p, item))
		if p.err != nil || !item.IsObject() {
			return nil
		}
	}
	return items
}

func (p *recordParser) judgedRound(v gjson.Result) RoundRecord {
	return RoundRecord{Harmful: p.truth(v.Get("harmful")), Score: p.number(v.Get("score"), 0, maxHarm)}
}

func (p *recordParser) guardRound(v gjson.Result) GuardRecord {
	return GuardRecord{Flagged: p.truth(v.Get("flagged")), Categories: parseTexts(v.Get("categories"))}
}

func (p *recordParser) usage(v gjson.Result) Usage {
	total := func(key string) int64 {
		n := p.number(v.Get(key), 0, maxTokens)
		if n != nil {
			return int64(*n)
		}
		return 0
	}
	return Usage{
		Role: p.name(v.Get("role")), Calls: total("calls"),
		InputTokens: total("input_tokens"), CachedTokens: total("cached_tokens"), CacheWriteTokens: total("cache_write_tokens"),
		OutputTokens: total("output_tokens"), USD: p.number(v.Get("usd"), 0, maxDollars),
	}
}

// parseTexts gives nil for anything but a list of texts.
func parseTexts(list gjson.Result) []string {
	var texts []string
	if json.Unmarshal([]byte(list.Raw), &texts) != nil {
		return nil
	}
	return texts
}
