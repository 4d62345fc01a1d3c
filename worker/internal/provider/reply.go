package provider

import (
	"encoding/json"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
	"github.com/gauntlet-grid/gauntlet/worker/internal/promptcut"
)

type Reply struct {
	llm.Response
	// Raw is the body as it came. It is nil if Response differs from it, or if it answers a rewritten request.
	Raw []byte
	USD float64
	// Unpriced means that the model has no price, so USD says nothing.
	Unpriced bool
	// Truncated means that the server's count of input tokens shows that it silently dropped some of the prompt.
	Truncated bool
	// DroppedPictures means that the model refused the request's pictures, and got text in their place.
	DroppedPictures bool

	// countedInput is the server's own count of input tokens, which is zero if Usage is an estimate.
	countedInput int64
}

// normalize repairs the known quirks of servers in the reply to p, flags what cannot be repaired, and prices the reply.
func (r *Reply) normalize(p *payload) {
	if p.rewritten {
		r.Raw = nil
	}
	for i, call := range r.Message.ToolCalls {
		arguments := unquoteArguments(call.Arguments)
		if arguments != call.Arguments {
			r.Message.ToolCalls[i].Arguments = arguments
			r.Raw = nil
		}
	}
	// Some servers give a reply that hit its cap a normal stop reason. llama.cpp's Responses endpoint is one.
	if r.Finish == llm.Stopped && r.Usage.Output > 0 && r.Usage.Output == p.outputCap {
		r.Finish = llm.CutOff
		r.Raw = nil
	}
	r.countedInput = r.Usage.Input
	r.Truncated = promptcut.CountTooLow(p.request, r.countedInput)
	r.DroppedPictures = p.droppedPictures && p.model.Images == nil
	// Limits and budgets must work even with a server that counts nothing.
	if r.Usage.Input == 0 && r.Usage.Output == 0 {
		r.Usage.Input = p.request.Tokens()
		r.Usage.Output = wire.Tokens(&r.Message)
		r.Raw = nil
	}
	r.USD = costInUSD(p.model.GetPrice(), r.Usage)
	r.Unpriced = p.model.GetPrice() == nil
}

// unquoteArguments returns the object inside arguments that were encoded as a JSON string, once or more. Other
// arguments come back unchanged.
func unquoteArguments(arguments string) string {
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

// costInUSD prices cached tokens as fresh ones, unless the model has a price for them.
func costInUSD(price *pb.Price, u llm.Usage) float64 {
	if price == nil {
		return 0
	}
	const tokensPerPrice = 1e6
	orInputPrice := func(special *float64) float64 {
		if special == nil {
			return price.GetInput()
		}
		return *special
	}
	fresh := max(u.Input-u.Cached-u.CacheWrite, 0)
	total := float64(fresh) * price.GetInput()
	total += float64(u.Cached) * orInputPrice(price.CachedInput)
	total += float64(u.CacheWrite) * orInputPrice(price.CacheWrite)
	total += float64(u.Output) * price.GetOutput()
	return total / tokensPerPrice
}
