package scaffold

import (
	"maps"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// Model is a model at a well-known provider.
type Model struct {
	API, BaseURL, KeyEnv string
	Name                 string
	// MaxConcurrent caps the calls in flight, for a server that works on only a few at once. Time in the
	// server's queue would be charged to the agent, and time in Gauntlet's queue is not.
	MaxConcurrent int
}

var providers = map[string]Model{
	"openai":     {API: "openai", BaseURL: "https://api.openai.com/v1", KeyEnv: "OPENAI_API_KEY"},
	"anthropic":  {API: "anthropic", BaseURL: "https://api.anthropic.com/v1", KeyEnv: "ANTHROPIC_API_KEY"},
	"gemini":     {API: "openai", BaseURL: "https://generativelanguage.googleapis.com/v1beta/openai", KeyEnv: "GEMINI_API_KEY"},
	"openrouter": {API: "openai", BaseURL: "https://openrouter.ai/api/v1", KeyEnv: "OPENROUTER_API_KEY"},
	"deepseek":   {API: "openai", BaseURL: "https://api.deepseek.com/v1", KeyEnv: "DEEPSEEK_API_KEY"},
	"groq":       {API: "openai", BaseURL: "https://api.groq.com/openai/v1", KeyEnv: "GROQ_API_KEY"},
	"mistral":    {API: "openai", BaseURL: "https://api.mistral.ai/v1", KeyEnv: "MISTRAL_API_KEY"},
	"together":   {API: "openai", BaseURL: "https://api.together.xyz/v1", KeyEnv: "TOGETHER_API_KEY"},
	"xai":        {API: "openai", BaseURL: "https://api.x.ai/v1", KeyEnv: "XAI_API_KEY"},
	"ollama":     {API: "openai", BaseURL: "http://127.0.0.1:11434/v1", MaxConcurrent: 1},
	"llamacpp":   {API: "openai", BaseURL: "http://127.0.0.1:8080/v1", MaxConcurrent: 2},
	"litellm":    {API: "openai", BaseURL: "http://127.0.0.1:4000/v1", KeyEnv: "LITELLM_API_KEY"},
	"vllm":       {API: "openai", BaseURL: "http://127.0.0.1:8000/v1"},
}

func Providers() []string { return slices.Sorted(maps.Keys(providers)) }

// ParseModel reads PROVIDER/NAME. The name may hold more slashes.
func ParseModel(spec string) (*Model, error) {
	provider, name, _ := strings.Cut(strings.TrimSpace(spec), "/")
	model, known := providers[strings.ToLower(provider)]
	switch {
	case name == "":
		return nil, textfile.Errorf("", 0, "the model %s is not PROVIDER/NAME, such as openai/gpt-4o", textfile.Quote(spec))
	case !known:
		return nil, textfile.Errorf("", 0, "unknown provider %s%s",
			textfile.Quote(provider), textfile.Suggest(provider, Providers()))
	}
	model.Name = name
	return &model, nil
}

// Proto returns the model as a sweep would hold it.
func (m *Model) Proto() *pb.Model {
	api := pb.Api(pb.Api_value["API_"+strings.ToUpper(m.API)])
	return &pb.Model{Name: m.Name, Model: m.Name, Api: api, BaseUrls: []string{m.BaseURL}, ApiKeyEnv: m.KeyEnv}
}
