package faults

import (
	"strings"
	"testing"
)

func TestCommandsReadSupersededAttempts(t *testing.T) {
	s := newFixture(t, 1)
	s.AddWorker()
	id := s.submit(1, func() {}, "")
	s.AwaitFinish(id)
	sweep := s.Sweep("sweep1", 1, task, "models: {m: {api: openai, base_url: 'http://127.0.0.1:1/v1', model: other}}\nagents: [{name: a, kind: builtin, model: m}]")
	s.Workers[0].Kill()
	s.Must("submit", sweep, "--extend", id)

	current := s.Must("attempts", id)
	if strings.Contains(current, "finished") {
		t.Errorf("a superseded attempt is listed unasked:\n%s", current)
	}
	listed := s.Must("attempts", id, "--superseded")
	if !strings.Contains(listed, "finished") {
		t.Errorf("the attempt is not listed:\n%s", listed)
	}
	read := s.Must("trajectory", id, "a", "t0", "0", "--superseded")
	if !strings.Contains(read, "touch done") {
		t.Errorf("the trajectory is not shown:\n%s", read)
	}
}
