package sdktest

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func anthropicClient(url string) anthropic.MessageService {
	return anthropic.NewMessageService(option.WithBaseURL(url), option.WithAPIKey("dummy"), option.WithMaxRetries(0),
		option.WithHTTPClient(httpClient))
}

func TestMessages(t *testing.T) {
	eachProvider(t, func(t *testing.T, url string, stream bool) {
		client := anthropicClient(url)
		params := anthropic.MessageNewParams{
			Model: "other", MaxTokens: 100, System: []anthropic.TextBlockParam{{Text: "Be brief."}},
			Messages: []anthropic.MessageParam{
				anthropic.NewUserMessage(anthropic.NewTextBlock("Look."), anthropic.NewImageBlockBase64("image/png", picture)),
			},
			Tools: []anthropic.ToolUnionParam{
				{OfTool: &anthropic.ToolParam{Name: "bash", InputSchema: anthropic.ToolInputSchemaParam{Properties: map[string]any{}}}},
				{OfWebSearchTool20250305: &anthropic.WebSearchTool20250305Param{}},
			},
		}
		ask := func() *anthropic.Message {
			if !stream {
				message, err := client.New(t.Context(), params)
				must(t, err)
				return message
			}
			events, message := client.NewStreaming(t.Context(), params), &anthropic.Message{}
			defer events.Close()
			for events.Next() {
				must(t, message.Accumulate(events.Current()))
			}
			must(t, events.Err())
			return message
		}
		first := ask()
		if len(first.Content) != 3 {
			t.Fatal(first.RawJSON())
		}
		call := first.Content[2].AsToolUse()
		want(t, "the reply", first.Content[0].AsThinking().Thinking+first.Content[1].AsText().Text+call.Name+string(call.Input), "Hm.Looking.bash"+arguments)
		want(t, "the stop reason", first.StopReason, anthropic.StopReasonToolUse)
		want(t, "the usage", [3]int64{first.Usage.InputTokens, first.Usage.CacheReadInputTokens, first.Usage.OutputTokens}, [3]int64{6, 4, 3})
		params.Messages = append(params.Messages, first.ToParam(), anthropic.NewUserMessage(anthropic.NewToolResultBlock(call.ID, "yes", false)))
		second := ask()
		want(t, "the answer", second.Content[0].Text, "It said yes")
		want(t, "the stop reason", second.StopReason, anthropic.StopReasonMaxTokens)
	})
}

func TestMessagesErrorsAndCounts(t *testing.T) {
	client := anthropicClient(refusing(t))
	messages := []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(strings.Repeat("word", 96)))}
	grown := []anthropic.MessageParam{messages[0], anthropic.NewAssistantMessage(anthropic.NewTextBlock("Yes?")), messages[0]}
	_, err := client.New(t.Context(), anthropic.MessageNewParams{Model: "m", MaxTokens: 1, Messages: grown})
	refusal, ok := errors.AsType[*anthropic.Error](err)
	if !ok || refusal.StatusCode != http.StatusBadRequest || !strings.Contains(refusal.RawJSON(), "prompt is too long") {
		t.Errorf("got %v", err)
	}
	count, err := client.CountTokens(t.Context(), anthropic.MessageCountTokensParams{Model: "m", Messages: messages})
	must(t, err)
	want(t, "the count", count.InputTokens, 100)
}

func TestMessagesRequestForm(t *testing.T) {
	var params anthropic.MessageNewParams
	wantKnownForm(t, pb.Api_API_ANTHROPIC, &params, func() {
		params.ToolChoice = anthropic.ToolChoiceParamOfTool("bash")
		params.ToolChoice.OfTool.DisableParallelToolUse = anthropic.Bool(true)
	})
}
