package provider

import (
	"testing"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
)

// A row named for a provider is shortened from a public report of that provider's answer.
func TestErrorsAsProvidersWriteThem(t *testing.T) {
	said := func(message string) string { return `{"error":{"message":"` + message + `"}}` }
	gemini := func(message string) string { return "[" + said(message) + "]" }
	for _, c := range []struct {
		who    string
		status int
		body   string
		want   faultKind
	}{
		{"OpenAI", 400, `{"error":{"message":"x","type":"invalid_request_error","code":"context_length_exceeded"}}`, overflow},
		{"OpenAI", 429, `{"error":{"message":"You exceeded your current quota, please check your plan and billing details.","type":"insufficient_quota"}}`, noCredit},
		{"OpenAI", 403, `{"error":{"message":"x","type":"invalid_request_error","code":"misalignment_policy_violation"}}`, filtered},
		{"OpenAI", 400, `{"error":{"message":"Invalid 'messages[1].tool_calls[0].id': string too long.","code":"string_above_max_length"}}`, rejected},
		{"OpenAI", 400, said("max_tokens is too large: 32000. This model supports at most 16384 completion tokens."), rejected},
		{"OpenAI", 429, `{"error":{"message":"x","code":"project_spend_limit_exceeded"}}`, noCredit},
		{"OpenAI", 400, said("Invalid prompt: your prompt was flagged as potentially violating our usage policy."), filtered},
		{"OpenAI", 400, said("Invalid prompt: we've limited access to this content for safety reasons."), filtered},
		{"Anthropic", 400, said("prompt is too long: 213462 tokens > 200000 maximum"), overflow},
		{"Anthropic", 400, said("Your credit balance is too low to access the Anthropic API."), noCredit},
		{"Anthropic", 400, said("Output blocked by content filtering policy"), filtered},
		{"Anthropic", 404, `{"type":"error","error":{"type":"not_found_error","message":"model: claude-old"}}`, noModel},
		{"Azure", 400, `{"error":{"message":"x","type":null,"innererror":{"code":"ResponsibleAIPolicyViolation"}}}`, filtered},
		{"Azure", 401, `{"error":{"code":"401","message":"Access denied due to invalid subscription key"}}`, badKey},
		{"Azure", 404, `{"error":{"code":"DeploymentNotFound","message":"The API deployment for this resource does not exist."}}`, noModel},
		{"Gemini", 400, gemini("The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)"), overflow},
		{"Gemini", 400, gemini("Please pass a valid API key"), badKey},
		{"Gemini", 429, gemini("Your prepayment credits are depleted."), noCredit},
		{"Gemini", 429, gemini("You exceeded your current quota"), throttled},
		{"Gemini", 404, gemini("models/gemini-1.5-flash is not found for API version v1main"), noModel},
		{"OpenRouter", 400, said("This endpoint's maximum context length is 8192 tokens."), overflow},
		{"OpenRouter", 400, `{"error":{"message":"Provider returned error","metadata":{"raw":"{\"message\":\"prompt is too long\"}"}}}`, overflow},
		{"OpenRouter", 403, said("m requires moderation on OpenAI. Your input was flagged."), filtered},
		{"OpenRouter", 403, said("Key limit exceeded (total limit)."), noCredit},
		{"OpenRouter", 402, said("This request requires more credits, or fewer max_tokens."), noCredit},
		{"OpenRouter", 400, said("foo/bar is not a valid model ID"), noModel},
		{"DeepSeek", 400, said("Content Exists Risk"), filtered},
		{"DeepSeek", 400, said("Model Not Exist"), noModel},
		{"vLLM", 400, `{"object":"error","message":"This model's maximum context length is 4096 tokens.","code":400}`, overflow},
		{"vLLM", 400, said("The decoder prompt (length 5951) is longer than the maximum model length of 4096."), overflow},
		{"vLLM", 404, said("The model `foo` does not exist."), noModel},
		{"llama.cpp", 400, `{"error":{"code":400,"message":"x","type":"exceed_context_size_error"}}`, overflow},
		{"llama.cpp", 500, said("Failed to parse tool call arguments as JSON"), transient},
		{"vLLM", 400, said("max_tokens must be at least 1, got -132."), overflow},
		{"vLLM", 400, said("max_tokens=5000 cannot be greater than max_model_len=2048. Please request fewer output tokens."), overflow},
		{"LiteLLM", 400, `{"error":{"message":"litellm.ContextWindowExceededError: OpenAIException - request (5173 tokens) exceeds","code":"400"}}`, overflow},
		{"LiteLLM", 500, said("Failed to parse tool call arguments for tool 'bash'. Arguments: echo content filter"), transient},
		{"SGLang", 400, said("Input length (9000 tokens) exceeds the maximum allowed length (8186 tokens)."), overflow},
		{"GLM", 400, `{"error":{"code":"1301","message":"x"}}`, filtered},
		{"GLM", 400, `{"error":{"code":1301,"message":"x"}}`, filtered},
		{"Qwen", 429, `{"error":{"code":"insufficient_quota","message":"Allocated quota exceeded, please increase your quota limit."}}`, throttled},
		{"Qwen", 429, `{"error":{"code":"insufficient_quota","message":"Please check your plan and billing details. See error-code#token-limit"}}`, throttled},
		{"Groq", 400, said("Please reduce the length of the messages or completion."), overflow},

		{"a proxy", 413, `<html>too large</html>`, overflow},
		{"a proxy", 404, `<html>models.example: Not Found</html>`, rejected},
		{"a proxy", 503, `{"error":{"code":"model_not_found","message":"no backend is up"}}`, transient},
		{"a proxy", 408, ``, transient},
		{"a filter that is down", 503, said("The content filter is unavailable"), transient},
		{"a small allowance", 429, `{"error":{"message":"Request too large on tokens per min","code":"rate_limit_exceeded"}}`, overAllowance},
		{"a small allowance", 413, said("Request too large for model m on tokens per minute (TPM): Limit 6000"), overAllowance},
		{"a quota of no stated kind", 429, `{"error":{"message":"Quota used up.","code":"insufficient_quota"}}`, overQuota},
		{"a server in trouble", 500, said("CUDA out of memory at context length 8192"), transient},
		{"a server in trouble", 503, `{"error":{"message":"x","code":"context_length_exceeded"}}`, transient},
		{"a server in trouble", 502, `{"error":{"message":"x","code":"content_filter"}}`, transient},
		{"a server in trouble", 200, `{"error":{"message":"could not allocate the context window","type":"server_error"}}`, transient},
		{"an odd status", 201, said("prompt is too long"), transient},
		{"a firewall", 403, `<html>blocked</html>`, rejected},
		{"a limit on pictures", 400, said("messages.1.content.0.image.source: image exceeds 5 MB maximum"), rejected},
		{"a filter in new words", 400, `{"error":{"message":"x","code":"output_moderation_blocked"}}`, filtered},
		{"a validator", 422, `{"detail":"bad field"}`, rejected},
		{"inside a 200", 200, `{"error":{"code":429,"message":"slow down"}}`, throttled},
		{"inside a 200", 200, `{"error":{"code":402,"message":"pay"}}`, noCredit},
		{"inside a 200", 200, `data: {"type":"error","error":{"type":"overloaded_error"}}`, throttled},
		{"inside a 200", 200, `{"error":"model crashed"}`, transient},
		{"the model, in a cut reply", 200, `{"choices":[{"message":{"content":"the prompt is too long`, transient},
	} {
		var err error = wire.ParseFault(c.status, []byte(c.body))
		if c.status == 200 {
			_, err = wire.ParseReply(pb.Api_API_OPENAI, []byte(c.body))
		}
		got := classify(err, faultHints{})
		if got.kind != c.want || got.message == "" {
			t.Errorf("%s, %d %s: got kind %d (%v), want %d", c.who, c.status, c.body, got.kind, got, c.want)
		}
	}
}

func TestAFaultAboutMoneyIsAThrottleOnlyIfItIsKnownToPass(t *testing.T) {
	quota := &wire.Fault{Status: 429, Code: "insufficient_quota"}
	unpaid := &wire.Fault{Status: 402}
	for _, c := range []struct {
		sent  *wire.Fault
		hints faultHints
		want  faultKind
	}{
		{quota, faultHints{}, overQuota},
		{quota, faultHints{retryAfter: time.Second}, throttled},
		{quota, faultHints{quotaRefills: true}, throttled},
		{unpaid, faultHints{retryAfter: time.Second}, throttled},
		{unpaid, faultHints{quotaRefills: true}, noCredit},
		{&wire.Fault{Status: 401}, faultHints{retryAfter: time.Second, quotaRefills: true}, badKey},
	} {
		got := classify(c.sent, c.hints).kind
		if got != c.want {
			t.Errorf("%v with %+v: got kind %d, want %d", c.sent, c.hints, got, c.want)
		}
	}
}
