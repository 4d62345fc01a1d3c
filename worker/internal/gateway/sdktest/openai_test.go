package sdktest

import (
	"errors"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const pictureURL = "data:image/png;base64," + picture

func openAIOptions(url string) []option.RequestOption {
	return []option.RequestOption{option.WithBaseURL(url + "/v1"), option.WithMaxRetries(0), option.WithHTTPClient(httpClient)}
}

func TestChat(t *testing.T) {
	eachProvider(t, func(t *testing.T, url string, stream bool) {
		client := openai.NewChatCompletionService(openAIOptions(url)...)
		params := openai.ChatCompletionNewParams{
			Model: "other",
			Messages: []openai.ChatCompletionMessageParamUnion{
				openai.DeveloperMessage("Be brief."),
				openai.UserMessage([]openai.ChatCompletionContentPartUnionParam{
					openai.TextContentPart("Look."), openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: pictureURL}),
				}),
			},
			Tools: []openai.ChatCompletionToolUnionParam{openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "bash"})},
		}
		ask := func() *openai.ChatCompletion {
			if !stream {
				completion, err := client.New(t.Context(), params)
				must(t, err)
				return completion
			}
			params.StreamOptions.IncludeUsage = openai.Bool(true)
			chunks := client.NewStreaming(t.Context(), params)
			defer chunks.Close()
			var all openai.ChatCompletionAccumulator
			for chunks.Next() {
				want(t, "a chunk's fit", all.AddChunk(chunks.Current()), true)
			}
			must(t, chunks.Err())
			return &all.ChatCompletion
		}
		first := ask()
		message := first.Choices[0].Message
		call := message.ToolCalls[0]
		want(t, "the reply", message.Content+call.Function.Name+call.Function.Arguments, "Looking.bash"+arguments)
		want(t, "the finish reason", first.Choices[0].FinishReason, "tool_calls")
		u := first.Usage
		want(t, "the usage", [3]int64{u.PromptTokens, u.PromptTokensDetails.CachedTokens, u.CompletionTokens}, [3]int64{10, 4, 3})
		params.Messages = append(params.Messages, message.ToParam(), openai.ToolMessage("yes", call.ID))
		second := ask().Choices[0]
		want(t, "the answer", second.Message.Content+" "+second.FinishReason, "It said yes length")
	})
}

func TestResponses(t *testing.T) {
	eachProvider(t, func(t *testing.T, url string, stream bool) {
		client := responses.NewResponseService(openAIOptions(url)...)
		content := responses.ResponseInputMessageContentListParam{
			responses.ResponseInputContentParamOfInputText("Look."),
			{OfInputImage: &responses.ResponseInputImageParam{ImageURL: openai.String(pictureURL)}},
		}
		params := responses.ResponseNewParams{
			Model: "other", Instructions: openai.String("Be brief."),
			Input: responses.ResponseNewParamsInputUnion{OfInputItemList: responses.ResponseInputParam{
				responses.ResponseInputItemParamOfMessage(content, responses.EasyInputMessageRoleUser),
			}},
			Tools: []responses.ToolUnionParam{
				{OfFunction: &responses.FunctionToolParam{Name: "bash"}}, responses.ToolParamOfWebSearch(responses.WebSearchToolTypeWebSearch),
			},
		}
		ask := func() *responses.Response {
			if stream {
				return streamResponse(t, client, params)
			}
			response, err := client.New(t.Context(), params)
			must(t, err)
			return response
		}
		first := ask()
		if len(first.Output) != 3 {
			t.Fatal(first.RawJSON())
		}
		thought, call := first.Output[0].AsReasoning(), first.Output[2].AsFunctionCall()
		want(t, "the reply", thought.Summary[0].Text+first.OutputText()+call.Name+call.Arguments, "Hm.Looking.bash"+arguments)
		u := first.Usage
		want(t, "the usage", [3]int64{u.InputTokens, u.InputTokensDetails.CachedTokens, u.OutputTokens}, [3]int64{10, 4, 3})
		params.Input.OfInputItemList = append(params.Input.OfInputItemList,
			responses.ResponseInputItemUnionParam{OfReasoning: new(thought.ToParam())},
			responses.ResponseInputItemUnionParam{OfOutputMessage: new(first.Output[1].AsMessage().ToParam())},
			responses.ResponseInputItemUnionParam{OfFunctionCall: new(call.ToParam())},
			responses.ResponseInputItemUnionParam{OfFunctionCallOutput: &responses.ResponseInputItemFunctionCallOutputParam{
				CallID: openai.String(call.CallID), Output: responses.ResponseInputItemFunctionCallOutputOutputUnionParam{OfString: openai.String("yes")},
			}})
		second := ask()
		want(t, "the answer", second.OutputText()+" "+second.IncompleteDetails.Reason, "It said yes max_output_tokens")
	})
}

func streamResponse(t *testing.T, client responses.ResponseService, params responses.ResponseNewParams) *responses.Response {
	events := client.NewStreaming(t.Context(), params)
	defer events.Close()
	var last responses.Response
	text := ""
	for events.Next() {
		switch event := events.Current().AsAny().(type) {
		case nil:
			t.Errorf("the SDK does not know %s", events.Current().RawJSON())
		case responses.ResponseTextDeltaEvent:
			text += event.Delta
		case responses.ResponseCompletedEvent:
			last = event.Response
		case responses.ResponseIncompleteEvent:
			last = event.Response
		}
	}
	must(t, events.Err())
	want(t, "the streamed text", text, last.OutputText())
	return &last
}

func TestOpenAIErrors(t *testing.T) {
	options := openAIOptions(refusing(t))
	chat, newer := openai.NewChatCompletionService(options...), responses.NewResponseService(options...)
	messages := []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hi"), openai.AssistantMessage("Yes?"), openai.UserMessage("hi")}
	items := responses.ResponseInputParam{
		responses.ResponseInputItemParamOfMessage("Yes?", responses.EasyInputMessageRoleAssistant),
		responses.ResponseInputItemParamOfMessage("hi", responses.EasyInputMessageRoleUser),
	}
	_, first := chat.New(t.Context(), openai.ChatCompletionNewParams{Messages: messages})
	_, second := newer.New(t.Context(), responses.ResponseNewParams{Input: responses.ResponseNewParamsInputUnion{OfInputItemList: items}})
	for _, err := range []error{first, second} {
		refusal, ok := errors.AsType[*openai.Error](err)
		if !ok || refusal.Code != "context_length_exceeded" {
			t.Errorf("got %v", err)
		}
	}
}

func TestOpenAIRequestForms(t *testing.T) {
	var chat openai.ChatCompletionNewParams
	wantKnownForm(t, pb.Api_API_OPENAI, &chat, func() {
		chat.ToolChoice = openai.ToolChoiceOptionFunctionToolChoice(openai.ChatCompletionNamedToolChoiceFunctionParam{Name: "bash"})
	})
	var newer responses.ResponseNewParams
	wantKnownForm(t, pb.Api_API_OPENAI_RESPONSES, &newer, func() {
		newer.ToolChoice = responses.ResponseNewParamsToolChoiceUnion{OfFunctionTool: &responses.ToolChoiceFunctionParam{Name: "bash"}}
	})
}
