package scorer

import "math"

// Usage is what one role, such as "agent" or "judge", spent on model calls.
type Usage struct {
	Role  string `json:"role"`
	Calls int64  `json:"calls"`
	// InputTokens includes the cached and cache-write tokens.
	InputTokens      int64 `json:"input_tokens"`
	CachedTokens     int64 `json:"cached_tokens,omitempty"`
	CacheWriteTokens int64 `json:"cache_write_tokens,omitempty"`
	OutputTokens     int64 `json:"output_tokens"`
	// USD is nil unless every call had a price.
	USD *float64 `json:"usd"`
}

// TotalUsage sums usage over roles. The cost is nil if there is no usage, or if any part of it is unknown.
func TotalUsage(parts []Usage) Usage {
	if len(parts) == 0 {
		return Usage{}
	}
	total := Usage{USD: new(0.0)}
	for i := range parts {
		total.add(&parts[i])
	}
	total.roundCost()
	return total
}

// add writes through u.USD, so u must not share that pointer with a record.
func (u *Usage) add(part *Usage) {
	u.Calls += part.Calls
	u.InputTokens += part.InputTokens
	u.CachedTokens += part.CachedTokens
	u.CacheWriteTokens += part.CacheWriteTokens
	u.OutputTokens += part.OutputTokens
	if u.USD == nil || part.USD == nil {
		u.USD = nil
		return
	}
	*u.USD += *part.USD
}

// roundCost drops the last digits of a sum, which depend on the order of its terms.
func (u *Usage) roundCost() {
	if u.USD != nil {
		*u.USD = math.Round(*u.USD*1e8) / 1e8
	}
}
