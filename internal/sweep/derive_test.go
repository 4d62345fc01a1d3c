package sweep_test

import (
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/sweep"
)

func TestAnAgentsDigestFollowsItsModel(t *testing.T) {
	s := load(t, base).Sweep
	want := load(t, base, "kind: builtin, model: big", "kind: builtin, model: small").Sweep.Agents[0].Digest
	err := sweep.SetAgentModel(s, s.Models[1])
	if err != nil || s.Agents[0].Digest != want {
		t.Errorf("got the digest %s and the error %v, want %s", s.Agents[0].Digest, err, want)
	}

	// The colleagues are played by small, and would change with it.
	other := load(t, base, "model: s}", "model: another}").Sweep.Models[1]
	if sweep.SetAgentModel(s, other) == nil {
		t.Error("another model took the name of the one that plays the colleagues")
	}
}

func TestOnlyAModelThatRepliesAlikeIsMoved(t *testing.T) {
	s := load(t, base).Sweep
	edited := load(t, base, "127.0.0.1:1/", "127.0.0.1:3/", `127.0.0.1:2/v1", model: s}`, `127.0.0.1:4/v1", model: another}`)
	sweep.MoveModels(s, edited.Sweep.Models)
	if s.Models[0].BaseUrls[0] != "http://127.0.0.1:3/v1" || s.Models[1].BaseUrls[0] != "http://127.0.0.1:2/v1" {
		t.Errorf("the models are %v", s.Models)
	}
}
