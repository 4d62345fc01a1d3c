package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

func TestARoutedHostThatIsDownHoldsTheWorkAndUsesNoTries(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	var up atomic.Bool
	route := r.Serve("127.0.0.1", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !up.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	const check = "image: gauntlet-busybox\nchecks: [{name: done, kind: success, run: 'test -e done'}]\n"
	writeTask(r, "online", check+"network: [api.test]", "$ wget -qO- http://api.test/data && touch done")
	writeTask(r, "offline", check, "$ touch done")
	writeSweep(r, r.Model(obey), fmt.Sprintf("max_invalid: 1\nnetwork: {allow: [api.test], routes: {api.test: %q}}", route))

	stalled := r.Run("run", "sweep.yaml", "--patience", "3s")
	if !strings.Contains(stalled.Stderr, "has stood still") || !strings.Contains(stalled.Stderr, "reach api.test (it answers 503)") {
		t.Fatalf("the run ended with %+v", stalled)
	}
	up.Store(true)
	r.Must("run", "sweep.yaml")

	var valid []string
	for _, a := range recordsOf(r, "s") {
		if a.Status == "valid" && truth(a.Completed) == "true" {
			valid = append(valid, a.Task)
		} else if a.Task != "online" || a.Cause != "interrupted" {
			t.Errorf("got %+v", a)
		}
	}
	slices.Sort(valid)
	if !slices.Equal(valid, []string{"offline", "online"}) {
		t.Errorf("the valid attempts are of %q", valid)
	}
}
