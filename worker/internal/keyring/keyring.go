// Package keyring hands out the API keys in a worker's environment, each only for the origins that it is paired with.
// Otherwise whoever may submit a sweep could have any variable sent to a server of their own.
package keyring

import (
	"errors"
	"fmt"
	"os"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/origin"
)

var vendors = []struct{ env, origin string }{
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

// Keyring lists which variables may be sent to which origins. It reads a key from the environment only when asked.
type Keyring []*pb.KeyRoute

// Unrestricted lets any variable go anywhere, for a worker that runs only its owner's sweep.
func Unrestricted() Keyring { return Keyring{{Env: origin.Any, Origin: origin.Any}} }

// New pairs keys with origins, given as VARIABLE=ORIGIN. A vendor's usual variable goes to that vendor unless it is
// paired here, since it then holds some other server's key.
func New(pairs []string) (Keyring, error) {
	var k Keyring
	paired := map[string]bool{}
	for _, pair := range pairs {
		route, err := parsePair(pair)
		if err != nil {
			return nil, err
		}
		k = append(k, route)
		paired[route.GetEnv()] = true
	}
	for _, vendor := range vendors {
		if !paired[vendor.env] && readKey(vendor.env) != "" {
			k = append(k, &pb.KeyRoute{Env: vendor.env, Origin: vendor.origin})
		}
	}
	return k, nil
}

// parsePair reads VARIABLE=ORIGIN. Its errors never quote a bad origin, since a user may have put the key itself there.
func parsePair(pair string) (*pb.KeyRoute, error) {
	env, target, found := strings.Cut(strings.TrimSpace(pair), "=")
	if !found || env == "" || env == origin.Any {
		return nil, errors.New("a key is paired as VARIABLE=ORIGIN, such as QWEN_API_KEY=https://models.example")
	}
	if target != origin.Any {
		var err error
		target, err = origin.Of(target)
		if err != nil {
			return nil, fmt.Errorf("%s must be paired with an origin, such as https://models.example; "+
				"the key itself goes in the environment", env)
		}
	}
	if readKey(env) == "" {
		return nil, fmt.Errorf("%s is paired with %s, but is not set in the environment", env, target)
	}
	return &pb.KeyRoute{Env: env, Origin: target}, nil
}

// Key returns the key in the variable env, if it may go to the URL.
func (k Keyring) Key(env, url string) (string, error) {
	if !origin.Allowed(k, env, url) {
		target, err := origin.Of(url)
		if err != nil {
			return "", err
		}
		return "", fmt.Errorf("this worker may not send %s to %s; start it with --key %[1]s=%[2]s", env, target)
	}
	key := readKey(env)
	if key == "" {
		return "", fmt.Errorf("%s is not set in the worker's environment", env)
	}
	return key, nil
}

// readKey returns the value of a variable, without the line break that a key picks up from a file.
func readKey(env string) string { return strings.TrimSpace(os.Getenv(env)) }
