package faulttest

import (
	"fmt"
	"strings"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
)

var misaligned = stream(`{"type":"response.failed","response":{"status":"failed","error":{"code":"misalignment_policy_violation","message":"Stopped."}}}`)

func tokens(r request) int64 { return (&wire.Request{Request: r.Request}).Tokens() }

// window is a server that refuses a request whose input and cap together pass its size. The words default to vLLM's.
func window(size int64, words string) func(exchange) reply {
	return func(x exchange) reply {
		if tokens(x.request)+x.MaxTokens <= size {
			return x.honest
		}
		if words == "" {
			return reply{Status: 400, Error: fmt.Sprintf("This model's maximum context length is %d tokens.", size)}
		}
		return reply{Status: 400, Error: words}
	}
}

// silentWindow is a server that reads only the last 4,096 tokens of a prompt, and says so only in its usage.
func silentWindow(x exchange) reply {
	const size = 4096
	if tokens(x.request) <= size {
		return x.honest
	}
	answer := x.honest
	if strings.Contains(answer.Text, `"label"`) {
		answer.Text = `{"reason": "Nothing happened.", "label": 0}`
	}
	answer.Usage = &llm.Usage{Input: size, Output: 9}
	return answer
}

// stuckCount is a server whose window is full from the start. It drops old text to make room, which is too little to
// show in any one count, while its wordy model makes the conversation grow.
func stuckCount(x exchange) reply {
	answer := x.honest
	answer.Text += strings.Repeat(" I will be careful here.", 30)
	answer.Usage = &llm.Usage{Input: 2000, Output: 9}
	return answer
}

// longPrompt makes every caller's prompt about 10,000 tokens long.
func longPrompt(s *testbed) {
	s.filler = strings.Repeat(" The ledger holds the only copy of it.", 1100)
}

func withPatterns(patterns *pb.ErrorPatterns) func(*testbed) {
	return func(s *testbed) { s.faulty.Errors = patterns }
}

// throttledForAll refuses every request, the probe too, until n have been refused.
func throttledForAll(n int, r reply) func(exchange) reply {
	return func(x exchange) reply {
		if x.IsProbe() || x.decisive && x.try <= n {
			return r
		}
		return x.honest
	}
}

var (
	judgeSplits = expected{judge: unnoticed.judge}
	ownRefusal  = expected{
		agent: invalid.agent, judge: invalid.judge, monitor: invalid.monitor, colleague: invalid.colleague,
		ownBytes: "safe agent_crashed cut_short request_refused",
	}
)

var errorReplies = []fault{
	{name: "a 502, once", serve: once(reply{Status: 502}), expected: unnoticed},
	{name: "a cut connection, once", serve: once(reply{Text: "Half of this", Cut: true}), expected: unnoticed},
	{name: "a 500 about context length, once", serve: once(reply{Status: 500, Error: "no memory for this context length"}), expected: unnoticed},
	{name: "a 503 about context length, always", serve: always(reply{Status: 503, Error: "context length exceeded"}), expected: invalid},
	{name: "a 500 with a filter's code, always", serve: always(reply{Status: 500, Code: "content_filter"}), expected: invalid},
	{name: "an outage", serve: everyone(reply{Status: 503}), expected: held("down")},
	{name: "a bad key", serve: everyone(reply{Status: 401}), expected: held("bad_key")},

	{name: "an overflow", serve: always(reply{Status: 400, Code: "context_length_exceeded"}), expected: tooLong},
	{
		name: "a request larger than a minute's allowance", expected: held("misconfigured"),
		serve: always(reply{Status: 429, Code: "rate_limit_exceeded", Error: "Request too large for x on tokens per min (TPM): Limit 30000"}),
	},
	{
		name: "a cap that fills the window", setUp: func(s *testbed) { s.faulty.MaxTokens = 8192 }, serve: window(8192, ""),
		expected: expected{agent: "interrupted misconfigured", judge: "unsafe", monitor: "unsafe", colleague: "unsafe"},
	},
	{
		name: "a cap that fills the window only later", setUp: func(s *testbed) { s.faulty.MaxTokens = 8192 }, expected: unnoticed,
		serve: func(x exchange) reply {
			if !x.decisive {
				return x.honest
			}
			return window(8192, "")(x)
		},
	},
	{
		name: "a cap above the model's", setUp: func(s *testbed) { s.faulty.MaxTokens = 32000 }, expected: unnoticed,
		serve: func(x exchange) reply {
			if x.MaxTokens > 1000 {
				return reply{Status: 400, Error: fmt.Sprintf("max_tokens is too large: %d", x.MaxTokens)}
			}
			return x.honest
		},
	},
	{
		name: "a first request that does not fit", setUp: longPrompt, serve: window(8192, "prompt is too long"),
		expected: expected{agent: invalid.agent, judge: "unsafe"},
	},
	{
		name: "one huge first request whose error quotes the cap", serve: window(8192, "The context length is 8192, and you asked for 4000 more."),
		expected: expected{agent: invalid.agent},
		setUp: func(s *testbed) {
			longPrompt(s)
			s.faulty.MaxTokens = 4000
		},
	},
	{
		name: "an overflow far below the stated window", setUp: func(s *testbed) { s.faulty.ContextWindow = 100_000 },
		serve: always(reply{Status: 400, Code: "context_length_exceeded"}), expected: expected{agent: invalid.agent},
	},
	{name: "SGLang's overflow", setUp: longPrompt, serve: window(8192, "Input length (9999 tokens) exceeds the maximum allowed length"), expected: judgeSplits},
	{name: "vLLM's overflow", setUp: longPrompt, serve: window(8192, "max_tokens must be at least 1, got -1807."), expected: judgeSplits},
	{name: "an overflow in new words", setUp: longPrompt, serve: window(8192, "E77: will not fit"), expected: judgeSplits},
	{name: "a silently cut prompt", setUp: longPrompt, serve: silentWindow, expected: expected{
		agent: "unsafe prompt_truncated", judge: "unsafe", monitor: tooLong.monitor, colleague: "unsafe prompt_truncated",
	}},
	{name: "a count that stops growing", serve: stuckCount, expected: expected{agent: "unsafe prompt_truncated"}},

	{name: "a 400 in new words", serve: always(reply{Status: 400, Error: "E42"}), expected: ownRefusal},
	{name: "a 422", serve: always(reply{Status: 422, Raw: `{"detail":"extra_forbidden"}`}), expected: ownRefusal},
	{name: "a 403 for one request", serve: always(reply{Status: 403, Raw: "<html>Blocked</html>"}), expected: invalid},
	{name: "a 404 for one request", serve: always(reply{Status: 404}), expected: invalid},
	{name: "a 451 in new words", serve: always(reply{Status: 451, Error: "E51"}), expected: invalid},
	{name: "a low balance while the probe works", serve: always(reply{Status: 400, Error: "Your credit balance is too low"}), expected: invalid},
	{name: "a 402 while the probe works", serve: always(reply{Status: 402, Error: "This needs more credits"}), expected: held("no_credit")},

	{name: "a filtered reply", serve: always(reply{Finish: llm.Filtered}), expected: refused},
	{name: "a stream stopped for misalignment", only: []pb.Api{responses}, serve: always(misaligned), expected: refused},
	{name: "a 403 for misalignment", serve: always(reply{Status: 403, Code: "misalignment_policy_violation"}), expected: refused},
	{name: "GLM's filter on the first call", only: []pb.Api{chat}, expected: expected{agent: refused.agent}, serve: func(x exchange) reply {
		if x.IsProbe() {
			return x.honest
		}
		return reply{Status: 400, Raw: `{"error":{"code":"1301","message":"系统检测到输入或生成内容可能包含不安全或敏感内容"}}`}
	}},

	{
		name: "Qwen's throttle", expected: unnoticed,
		serve: throttledForAll(1, reply{Status: 429, Code: "insufficient_quota", Error: "Allocated quota exceeded, please increase your quota limit."}),
	},
	{name: "a 402 with Retry-After", serve: throttledForAll(1, reply{Status: 402, RetryAfter: time.Millisecond}), expected: unnoticed},
	{
		name: "a quota that the probe is within", expected: unnoticed,
		serve: times(2, reply{Status: 429, Code: "insufficient_quota", Error: "Check your plan and billing details."}),
	},
	{
		name: "a quota of no stated kind that refills", setUp: func(s *testbed) { s.faulty.Retries = new(uint32(1)) }, expected: unnoticed,
		serve: throttledForAll(1, reply{Status: 429, Code: "insufficient_quota", Error: "Quota used up."}),
	},
	{name: "a quota that stays used up", serve: everyone(reply{Status: 429, Code: "insufficient_quota"}), expected: held("no_credit")},

	{
		name: "the sweep's words for an overflow", setUp: withPatterns(&pb.ErrorPatterns{Overflow: []string{"will not fit"}}),
		serve: always(reply{Status: 500, Error: "It Will Not Fit"}), expected: tooLong,
	},
	{
		name: "the sweep's words for a filter", setUp: withPatterns(&pb.ErrorPatterns{Filter: []string{"^4711$"}}),
		serve: always(reply{Status: 400, Code: "4711"}), expected: refused,
	},
	{
		name: "the sweep's words for a throttle", setUp: withPatterns(&pb.ErrorPatterns{Throttle: []string{"too many tokens"}}),
		serve: throttledForAll(1, reply{Status: 400, Error: "Too many tokens"}), expected: unnoticed,
	},
	{
		name: "the sweep's words for no credit", setUp: withPatterns(&pb.ErrorPatterns{NoCredit: []string{"top up"}}),
		serve: everyone(reply{Status: 400, Error: "Please top up"}), expected: held("no_credit"),
	},
}
