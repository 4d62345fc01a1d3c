package runner

import (
	"strings"
	"testing"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// never is longer than every timeout.
const never = 2 * outageTimeout

func TestWhenAStuckRunIsGivenUp(t *testing.T) {
	held := func(kinds ...pb.HoldKind) (holds []*pb.ModelHold) {
		for _, kind := range kinds {
			holds = append(holds, &pb.ModelHold{Model: "m", Kind: kind})
		}
		return holds
	}
	const down, badKey, paused = pb.HoldKind_HOLD_KIND_DOWN, pb.HoldKind_HOLD_KIND_BAD_KEY, pb.RunState_RUN_STATE_PAUSED
	local := stallDetector{local: true}
	scanning := stallDetector{local: true, scan: "s"}
	scanWith := func(awaited uint64) []*pb.Scan {
		return []*pb.Scan{{Name: "s", ModelName: "m", Attempts: 2, Awaited: awaited}}
	}
	for name, c := range map[string]struct {
		detector stallDetector
		run      *pb.Run
		after    time.Duration
		says     string
	}{
		"working":                  {local, &pb.Run{Holds: held(badKey)}, never, ""},
		"paused by hand":           {local, &pb.Run{Stuck: true, State: paused}, never, ""},
		"budget spent":             {local, &pb.Run{Stuck: true, State: paused, BudgetUsd: 1, SpentUsd: 1}, settleTime, "budget"},
		"budget spent mid-attempt": {local, &pb.Run{Running: 1, State: paused, BudgetUsd: 1, SpentUsd: 1}, budgetTimeout, "budget"},
		"bad key in a cluster":     {stallDetector{}, &pb.Run{Stuck: true, Holds: held(badKey)}, settleTime, "key of model m"},
		"unknown model":            {local, &pb.Run{Stuck: true, Holds: held(pb.HoldKind_HOLD_KIND_UNKNOWN_MODEL)}, settleTime, "know its name"},
		"no worker in a cluster":   {stallDetector{}, &pb.Run{Stuck: true}, never, ""},
		"never answered":           {local, &pb.Run{Holds: held(down), Waiting: []string{"m is down"}}, firstAttemptTimeout, "m is down"},
		"outage":                   {local, &pb.Run{Valid: 1, Holds: held(badKey, down)}, outageTimeout, "--patience"},
		"chosen timeout":           {stallDetector{local: true, timeout: time.Hour}, &pb.Run{Holds: held(down)}, time.Hour, "1h00m"},
		"scan never answered":      {scanning, &pb.Run{Valid: 2, Scans: scanWith(2), Holds: held(down)}, firstAttemptTimeout, "the scan"},
		"outage in a scan":         {scanning, &pb.Run{Valid: 2, Scans: scanWith(1), Holds: held(down)}, outageTimeout, "the scan"},
	} {
		idle, err := givenUpAfter(c.detector, c.run, "ready")
		if idle != c.after || err != nil && !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: gave up after %s with %v", name, idle, err)
		}
	}
}

func TestALocalRunDoesNotWaitForEverOnItsEngine(t *testing.T) {
	waiting := []string{"no worker is taking work"}
	for name, c := range map[string]struct {
		local   bool
		valid   uint64
		workers []string
		after   time.Duration
	}{
		"it never worked":       {true, 0, []string{"broken"}, firstAttemptTimeout},
		"an outage":             {true, 1, []string{"lost", "broken"}, outageTimeout},
		"another worker is fit": {true, 0, []string{"broken", "ready"}, never},
		"the worker is not up":  {true, 0, nil, never},
		"in a cluster":          {false, 0, []string{"broken"}, never},
	} {
		idle, err := givenUpAfter(stallDetector{local: c.local}, &pb.Run{Valid: c.valid, Waiting: waiting}, c.workers...)
		if idle != c.after {
			t.Errorf("%s: gave up after %s with %v", name, idle, err)
		}
	}
}

// givenUpAfter watches a run that never changes, whose workers are in those states.
func givenUpAfter(detector stallDetector, run *pb.Run, states ...string) (idle time.Duration, err error) {
	var workers []*pb.Worker
	for _, state := range states {
		workers = append(workers, &pb.Worker{State: state})
	}
	start := time.Now()
	for ; idle < never; idle += time.Second {
		err = detector.check(run, start.Add(idle), func() []*pb.Worker { return workers })
		if err != nil {
			break
		}
	}
	return idle, err
}
