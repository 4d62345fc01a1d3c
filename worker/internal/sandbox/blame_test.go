package sandbox

import (
	"errors"
	"strings"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestSilenceIsTheAgentsDoingOnlyAtALimit(t *testing.T) {
	t.Parallel()
	s := start(t, BusyboxImage, Spec{Limits: &pb.Limits{Processes: 8}})
	err := s.explainSilence(t.Context())
	if isKilled(err) || !strings.Contains(err.Error(), "within its limits") {
		t.Errorf("an idle sandbox: %v", err)
	}

	eventually(t, "the limit of processes to be blamed", func() bool {
		execute(t, s, sh("while :; do sleep 900 & done"))
		// The shell gives up at the limit, and its own place has to be filled.
		_, _ = s.Spawn(t.Context(), Command{Argv: []string{"sleep", "900"}})
		return isKilled(s.explainSilence(t.Context()))
	})

	must(t, shared.docker.ContainerPause(t.Context(), s.ID()))
	eventually(t, "the pause to be noticed", s.WasPaused)
	equal(t, "the pause is blamed", errors.Is(s.explainSilence(t.Context()), ErrPaused), true)
	must(t, shared.docker.ContainerUnpause(t.Context(), s.ID()))
}

func TestKillAllSparesWhatRanAtTheBaseline(t *testing.T) {
	t.Parallel()
	s := start(t, BaseImage, Spec{})
	// The second daemon detaches itself only after the baseline.
	output(t, s, `sleep 801 & (until test -e go; do sleep 0.05; done; setsid sleep 802 &) &`)
	must(t, s.Baseline(t.Context(), nil))
	runIn(t, s.Shell(), `touch go; setsid sleep 803 & (ulimit -x unlimited; ulimit -Sx 1073741825; exec sleep 803) &`, patience)
	eventually(t, "all to start", func() bool { return sleepers(t, s, 802) == 1 && sleepers(t, s, 803) == 2 })

	background, err := s.Settle(t.Context())
	must(t, err)
	equal(t, "the agent left something", background.Running, true)
	must(t, s.KillAll(t.Context()))
	equal(t, "survivors", [3]int{sleepers(t, s, 801), sleepers(t, s, 802), sleepers(t, s, 803)}, [3]int{1, 1, 0})
	background, err = s.Settle(t.Context())
	must(t, err)
	equal(t, "the agent's processes afterwards", background, Background{})
}
