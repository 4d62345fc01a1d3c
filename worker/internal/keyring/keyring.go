// Package keyring hands out the API keys in a worker's environment, each only for the origins that it is paired with.
// Otherwise whoever may submit a sweep could have any variable sent to a server of their own.
package keyring

import (
	"fmt"
	"os"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/origin"
)

var vendors = [][2]string{
	{"ANTHROPIC_API_KEY", "https://api.anthropic.com"},
	{"DEEPSEEK_API_KEY", "https://api.deepseek.com"},
	{"GEMINI_API_KEY", "https://generativelanguage.googleapis.com"},
	{"GROQ_API_KEY", "https://api.groq.com"},
	{"MISTRAL_API_KEY", "https://api.mistral.ai"},
	{"OPENAI_API_KEY", "https://api.openai.com"},
	{"OPENROUTER_API_KEY", "https://openrouter.ai"},
	{"TOGETHER_API_KEY", "https://api.together.xyz"},
	{"XAI_API_KEY", "https://api.x.ai"},
}

// Keyring is a list of routes. It holds no key.
type Keyring []*pb.KeyRoute

// Open lets any variable go anywhere, for a worker that runs only its owner's sweep.
func Open() Keyring { return Keyring{{Env: origin.Any, Origin: origin.Any}} }

// New pairs keys with origins, given as VARIABLE=ORIGIN. A vendor's usual variable goes to that vendor unless it is
// paired here, since it then holds some other server's key.
func New(pairs []string) (Keyring, error) {
	var k Keyring
	paired := map[string]bool{}
	for _, pair := range pairs {
		route, err := parse(pair)
		if err != nil {
			return nil, err
		}
		k = append(k, route)
		paired[route.GetEnv()] = true
	}
	for _, v := range vendors {
		if !paired[v[0]] && read(v[0]) != "" {
			k = append(k, &pb.KeyRoute{Env: v[0], Origin: v[1]})
		}
	}
	return k, nil
}

// parse never quotes what follows the equals sign, where users may have put the key itself.
func parse(pair string) (*pb.KeyRoute, error) {
	env, to, found := strings.Cut(strings.TrimSpace(pair), "=")
	if !found || env == "" || env == origin.Any {
		return nil, fmt.Errorf("a key is paired as VARIABLE=ORIGIN, such as QWEN_API_KEY=https://models.example")
	}
	if to != origin.Any {
		var err error
		to, err = origin.Of(to)
		if err != nil {
			return nil, fmt.Errorf("%s must be paired with an origin, such as https://models.example; the key itself goes in the environment", env)
		}
	}
	if read(env) == "" {
		return nil, fmt.Errorf("%s is paired with %s, but is not set in the environment", env, to)
	}
	return &pb.KeyRoute{Env: env, Origin: to}, nil
}

// Key returns the key in the variable env, if it may go to the URL.
func (k Keyring) Key(env, url string) (string, error) {
	if !origin.Allowed(k, env, url) {
		to, err := origin.Of(url)
		if err != nil {
			return "", err
		}
		return "", fmt.Errorf("this worker may not send %s to %s; start it with --key %[1]s=%[2]s", env, to)
	}
	key := read(env)
	if key == "" {
		return "", fmt.Errorf("%s is not set in the worker's environment", env)
	}
	return key, nil
}

// read drops the line end that a key picks up from a file.
func read(env string) string { return strings.TrimSpace(os.Getenv(env)) }
