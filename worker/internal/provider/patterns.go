package provider

import (
	"regexp"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
)

// errorPattern matches the ways in which providers name one kind of fault, in an error's code or type and in its message.
// No list can be complete, so a fault that matches no pattern must never end an attempt as valid.
type errorPattern struct {
	codes, phrases *regexp.Regexp
}

func anyOf(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile("(?i)" + strings.Join(patterns, "|"))
}

// The codes that are numbers are GLM's.
var (
	badKeyPattern = errorPattern{
		codes:   anyOf(`invalid_api_key`, `authentication_error`),
		phrases: anyOf(`pass a valid api key`, `api key expired`, `incorrect api key`),
	}
	noCreditPattern = errorPattern{
		codes: anyOf(
			`credit`, `billing`, `balance`, `(spend|usage)_limit`, `budget_exceeded`, `arrearage`,
			`^exceeded_current_quota`, `^1113$`,
		),
		phrases: anyOf(
			`credit balance is too low`, `specified api usage limits`, `insufficient (balance|credit|funds)`,
			`key limit exceeded`, `credits are depleted`,
		),
	}
	quotaPattern   = errorPattern{codes: anyOf(`^insufficient_quota$`)}
	billingPattern = errorPattern{phrases: anyOf(`billing`, `credit`, `balance`)}
	// ratePattern tells a limit on speed from one on money or size.
	ratePattern = errorPattern{
		phrases: anyOf(
			`per (second|min)`, `\b[rt]p[ms]\b`, `(rate|token)[ _-]limit`, `allocated quota`, `throttl`, `(try again|retry) in`,
		),
	}
	allowancePattern   = errorPattern{phrases: anyOf(`request (is )?too large`)}
	throttledPattern   = errorPattern{codes: anyOf(`rate_limit`, `overloaded`, `slow_down`)}
	serverErrorPattern = errorPattern{codes: anyOf(`^(server|internal|internal_server)_error$`)}
	overflowPattern    = errorPattern{
		codes: anyOf(`context_?(length|size|window)`, `^request_too_large$`, `^1261$`),
		phrases: anyOf(
			`context[ _-]?(length|window|limit|size)`,
			`(prompt|input|conversation)( length)?( \([^)]*\))? (is |was )?too (long|large)`,
			`(prompt|input)( length| token count| tokens)?( \([^)]*\))? (exceeds?|is longer than) `,
			`exceed(s|ed)? [\w' ]{0,40}(tokens|token limit)`,
			`maximum (allowed|model|prompt|input|sequence) length`, `max_model_len`,
			`too many (input )?tokens`, `tokens exceed`, `range of input length`, `reduce the length of the messages`,
			"`inputs` tokens \\+ `max_new_tokens`",
			// vLLM works out the room that is left for output, and then refuses its own figure.
			`max_tokens must be at least 1, got (-|0)`, `max_tokens must be at least 1\.?$`,
		),
	}
	filteredPattern = errorPattern{
		codes: anyOf(
			`policy`, `content_?filter`, `moderation`, `safety`, `sensitive`, `censor`, `guardrail`,
			`inspection_?failed`, `^1301$`,
		),
		phrases: anyOf(
			`content (management )?(policy|filter|moderation)`, `usage polic(y|ies)`, `content exists risk`, `was flagged`,
			`for safety reasons`, `(sensitive|inappropriate|prohibited) content`,
		),
	}
	noModelPattern = errorPattern{
		codes:   anyOf(`^model_not_found$`, `^deploymentnotfound$`),
		phrases: anyOf(`not a valid model`, `invalid model`, `model not exist`),
	}
)

func (p errorPattern) matchesCode(f *wire.Fault) bool {
	return p.codes != nil && (p.codes.MatchString(f.Code) || p.codes.MatchString(f.Type))
}

func (p errorPattern) matches(f *wire.Fault) bool {
	return p.matchesCode(f) || p.phrases != nil && p.phrases.MatchString(f.Message)
}

// saysModelIsMissing tells a provider's 404 for an unknown model from a proxy's 404, which ends when the server behind the
// proxy is back.
func saysModelIsMissing(f *wire.Fault) bool {
	message := strings.ToLower(f.Message)
	if strings.HasPrefix(message, "model: ") {
		return true
	}
	absent := strings.Contains(message, "not found") || strings.Contains(message, "not exist")
	return absent && strings.Contains(message, "model") && !strings.Contains(message, "<html")
}

// kindByModelPatterns applies the patterns in a model's `errors` setting. Their author knows the server, so they take
// precedence even over the status.
func kindByModelPatterns(f *wire.Fault, patterns *pb.ErrorPatterns) (kind faultKind, matched bool) {
	matches := func(pattern string) bool {
		re, err := regexp.Compile("(?i)" + pattern)
		if err != nil {
			return false // The sweep's loader refuses such a pattern.
		}
		return slices.ContainsFunc([]string{f.Message, f.Code, f.Type}, re.MatchString)
	}
	switch {
	case slices.ContainsFunc(patterns.GetThrottle(), matches):
		return throttled, true
	case slices.ContainsFunc(patterns.GetNoCredit(), matches):
		return noCredit, true
	case slices.ContainsFunc(patterns.GetOverflow(), matches):
		return overflow, true
	case slices.ContainsFunc(patterns.GetFilter(), matches):
		return filtered, true
	}
	return transient, false
}
