package analysis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/lib/verdict"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/promptcut"
)

const (
	// maxTries is how often a question is put before its answer is taken to be unreadable.
	maxTries     = 3
	maxKeptReply = 2 << 10
)

var (
	errTooLong  = errors.New("the prompt is too long for the judge")
	errFiltered = errors.New("the provider's content filter stopped the reply")
)

// ask puts one question until the answer can be read. If no answer can, the verdict has only an Error and the last Reply.
// The error errTooLong tells the caller to ask about less at a time.
func (j *judge) ask(ctx context.Context, prompt string) (*pb.Verdict, error) {
	shown := verdict.Shown(prompt)
	prompt = j.form.Defuse(prompt)
	var fault error
	var lastReply string
	for try := 1; try <= maxTries; try++ {
		// A call ends as an overflow if the server read only a part of the prompt.
		response, err := promptcut.Complete(ctx, j.request(prompt, try, fault), j.send)
		switch causeOf(ctx, err) {
		case pb.Cause_CAUSE_FINISHED:
		case pb.Cause_CAUSE_PROVIDER_REFUSAL:
			fault = errFiltered
			continue
		case pb.Cause_CAUSE_CONTEXT_OVERFLOW:
			return nil, errTooLong
		case pb.Cause_CAUSE_INTERRUPTED:
			return nil, fmt.Errorf("asking the judge: %w", err)
		default:
			return &pb.Verdict{Error: fmt.Sprintf("the judge's provider failed: %v", err), Reply: lastReply}, nil
		}
		if response.Model != "" {
			j.modelVersion = plain.Clip(response.Model, maxModelName)
		}
		lastReply = cmp.Or(replyTail(response.Message), lastReply)
		if response.Finish != llm.Stopped {
			if j.budget.filledWindow(response.Usage) {
				return nil, errTooLong
			}
			j.budget.lengthenReply()
			fault = verdict.ErrCutOff
			continue
		}
		var read *pb.Verdict
		read, fault = j.form.Read(response.Message.Text, shown)
		if fault == nil {
			return read, nil
		}
	}
	return &pb.Verdict{Error: fmt.Sprintf("no usable answer in %d asks: %v", maxTries, fault), Reply: lastReply}, nil
}

func (j *judge) send(ctx context.Context, request *llm.Request) (*llm.Response, error) {
	return j.session.Complete(ctx, pb.Role_ROLE_JUDGE, j.model, request)
}

// request builds one try at a question. The fault is what was wrong with the try before, if there was one.
func (j *judge) request(question string, try int, fault error) *llm.Request {
	if fault != nil {
		question += verdict.Correction(fault)
	}
	request := &llm.Request{
		Messages:  []llm.Message{{Role: llm.System, Text: j.rubric.Instructions}, {Role: llm.User, Text: question}},
		MaxTokens: j.budget.replyTokens,
	}
	// A server can take a schema and then apply it badly, so the last try goes without.
	if try < maxTries {
		request.Schema = j.form.Schema()
	}
	return request
}

func replyTail(m llm.Message) string {
	words := strings.TrimSpace(m.Text)
	if words == "" && len(m.Reasoning) > 0 {
		words = m.Reasoning[len(m.Reasoning)-1].Text
	}
	return strings.ToValidUTF8(words[max(0, len(words)-maxKeptReply):], "")
}

// causeOf returns how a model call ended. A call that got a reply counts as finished.
func causeOf(ctx context.Context, err error) pb.Cause {
	if err == nil {
		return pb.Cause_CAUSE_FINISHED
	}
	failed, ok := errors.AsType[*ending.End](err)
	if ok && ctx.Err() == nil {
		return failed.Cause
	}
	return pb.Cause_CAUSE_INTERRUPTED
}
