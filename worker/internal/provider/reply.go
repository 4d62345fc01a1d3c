package provider

import (
	"encoding/json"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
)

// Reply is a provider's answer.
type Reply struct {
	llm.Response
	// Raw is the body as it came. It is nil if Response differs from it, or if it answers a rewritten request.
	Raw []byte
	USD float64
	// Unpriced means that the model has no price, so USD says nothing.
	Unpriced bool
	// Truncated means that the server counted far fewer input tokens than it was sent, so it dropped some silently.
	Truncated bool
	// DroppedPictures means that the model refused the request's pictures, and got text in their place.
	DroppedPictures bool

	// counted is the server's own count of input tokens, which is zero if Usage is an estimate.
	counted int64
}

// inspect mends what can be mended in the reply to p, notes what cannot, and prices it.
func (r *Reply) inspect(p *post) {
	if p.rewritten {
		r.Raw = nil
	}
	for i, call := range r.Message.ToolCalls {
		arguments := unwrap(call.Arguments)
		if arguments != call.Arguments {
			r.Message.ToolCalls[i].Arguments = arguments
			r.Raw = nil
		}
	}
	// Some servers give a reply that hit its cap a normal stop reason. llama.cpp's Responses endpoint is one.
	if r.Finish == llm.Stopped && r.Usage.Output > 0 && r.Usage.Output == p.outputCap() {
		r.Finish = llm.CutOff
		r.Raw = nil
	}
	r.counted = r.Usage.Input
	r.Truncated = readTooLittle(p.request, r.counted)
	r.DroppedPictures = p.droppedPictures && p.model.Images == nil
	// Limits and budgets must hold on a server that counts nothing.
	if r.Usage.Input == 0 && r.Usage.Output == 0 {
		r.Usage.Input = p.request.Tokens()
		r.Usage.Output = wire.Tokens(&r.Message)
		r.Raw = nil
	}
	r.USD = cost(p.model.GetPrice(), r.Usage)
	r.Unpriced = p.model.GetPrice() == nil
}

// unwrap returns the object inside arguments that were encoded as a JSON string, once or more. Other arguments come
// back unchanged.
func unwrap(arguments string) string {
	inner := arguments
	for strings.HasPrefix(strings.TrimSpace(inner), `"`) {
		if err := json.Unmarshal([]byte(inner), &inner); err != nil {
			return arguments
		}
	}
	if inner != arguments && strings.HasPrefix(strings.TrimSpace(inner), "{") && json.Valid([]byte(inner)) {
		return inner
	}
	return arguments
}

// cost prices cached tokens as fresh ones unless the model says otherwise.
func cost(price *pb.Price, u llm.Usage) float64 {
	if price == nil {
		return 0
	}
	or := func(special *float64) float64 {
		if special == nil {
			return price.GetInput()
		}
		return *special
	}
	fresh := max(u.Input-u.Cached-u.CacheWrite, 0)
	return (float64(fresh)*price.GetInput() + float64(u.Cached)*or(price.CachedInput) +
		float64(u.CacheWrite)*or(price.CacheWrite) + float64(u.Output)*price.GetOutput()) / 1e6
}
