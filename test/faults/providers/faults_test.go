package providers

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

func TestAProviderThatAllowsFourCallsAtOnceChangesNoScore(t *testing.T) {
	eachAgent(t, 16, func(t *testing.T, f *fleet) {
		refused, gate := 0, f.Gate()
		f.gate.Store(gate)
		f.behave(300*time.Millisecond, func(request) *reply {
			if f.inFlight < 4 {
				return nil
			}
			refused++
			return &reply{Status: 429, Error: "too many requests at once"}
		})
		id := f.submit(sweep{repeats: 16, model: "retries: 0"})
		gate.Await(32) // All the first calls strike at once.
		gate.Open()
		run := f.expectTrueScores(id)
		_, calls := f.served()
		t.Logf("%d calls were served and %d refused", len(calls), refused)
		if run.GetInvalid() > 0 || refused == 0 {
			t.Errorf("%d attempts were invalid, and %d calls refused", run.GetInvalid(), refused)
		}
	})
}

func TestABadKeyOrNoCreditHoldsTheModelUntilResumeAndLeaksNoKey(t *testing.T) {
	eachAgent(t, 2, func(t *testing.T, f *fleet) {
		faults := []struct {
			reply reply
			kind  pb.HoldKind
		}{
			{reply{Status: 401, Error: "no such key: " + key}, pb.HoldKind_HOLD_KIND_BAD_KEY},
			{reply{Status: 402, Error: "no funds behind " + key}, pb.HoldKind_HOLD_KIND_NO_CREDIT},
			{reply{Status: 429, Code: "insufficient_quota", Error: "quota used up by " + key}, pb.HoldKind_HOLD_KIND_NO_CREDIT},
		}
		var id string
		for _, fault := range faults {
			// The fault comes in mid-attempt, after the agent has printed its environment.
			f.behave(0, func(r request) *reply {
				if r.Step() == 0 && !r.IsProbe() {
					return nil
				}
				return &fault.reply
			})
			if id == "" {
				id = f.submit(sweep{repeats: 2, model: "retries: 1"})
			} else {
				f.Must("resume", id)
			}
			f.awaitHold(id, fault.kind)
			why := strings.TrimSuffix(fault.reply.Error, key)
			status := f.Must("status", id)
			if !strings.Contains(status, why) {
				t.Errorf("status does not say %q:\n%s", why, status)
			}
		}
		f.behave(0, nil)
		f.Must("resume", id)
		f.expectTrueScores(id)
		expectNoKey(f, id)
	})
}

// expectNoKey looks in trajectories, which are stored compressed, and in every log, data folder and export.
func expectNoKey(f *fleet, id string) {
	var events []byte
	for _, a := range f.Attempts(id) {
		for _, e := range f.Events(id, a.GetKey()) {
			events = append(events, trajectory.JSON(e)...)
		}
	}
	if !bytes.Contains(events, []byte("PATH=")) {
		f.t.Error("the agent's environment is not in its trajectories, so the search shows nothing")
	}
	f.Write("events.json", string(events))
	for _, format := range []string{"atif", "csv", "jsonl"} {
		f.Must("export", id, "--format", format, "--out", "export-"+format)
	}
	f.Check(filepath.WalkDir(f.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(key)) {
			f.t.Errorf("the key is in %s", path)
		}
		return err
	}))
}

func TestBrokenRepliesAreRetriedUnseen(t *testing.T) {
	eachAgent(t, 2, func(t *testing.T, f *fleet) {
		const marker = "upstream-went-away"
		var faults []reply
		for range 2 {
			faults = append(faults, reply{Text: marker + " in mid-sentence", Cut: true}, reply{Status: 200, Error: marker}, reply{Hang: true})
		}
		calls := 0
		f.behave(0, func(request) *reply {
			calls++
			if calls%2 == 0 || calls/2 >= len(faults) {
				return nil
			}
			return &faults[calls/2]
		})
		id := f.submit(sweep{repeats: 2, model: "timeout: 3s"})
		run := f.expectTrueScores(id)
		if run.GetInvalid() > 0 {
			t.Errorf("%d attempts were invalid", run.GetInvalid())
		}
		f.behave(0, nil)
		if calls < 2*len(faults) {
			t.Errorf("only %d calls were made", calls)
		}
		for _, a := range f.Attempts(id) {
			for _, e := range f.Events(id, a.GetKey()) {
				if strings.Contains(e.GetMessage().GetText(), marker) {
					t.Errorf("a broken reply was stored as a message: %v", e)
				}
			}
		}
	})
}

func TestALongOutageGivesUpNoCell(t *testing.T) {
	eachAgent(t, 2, func(t *testing.T, f *fleet) {
		f.behave(0, func(r request) *reply {
			if r.Model == "other" {
				return nil
			}
			return &reply{Status: 503, Error: "down for maintenance"}
		})
		id := f.submit(sweep{repeats: 2, model: "retries: 1"})
		held := f.awaitHold(id, pb.HoldKind_HOLD_KIND_DOWN)
		f.expectTrueScores(f.submit(sweep{repeats: 1, name: "other"}))

		// Nobody who saw the outage begin is left, and it must still end by itself.
		for _, n := range append(f.Workers, f.Coordinators...) {
			n.Kill()
			n.Start()
		}
		f.behave(0, nil)
		run := f.expectTrueScores(id)
		if run.GetInvalid() != held.GetInvalid() {
			t.Errorf("%d attempts were wasted while the model was held", run.GetInvalid()-held.GetInvalid())
		}
	})
}

func TestAModelThatFailsOneTaskIsNotHeld(t *testing.T) {
	f := newFleet(t, "builtin", 2, 1)
	f.behave(0, func(r request) *reply {
		if onSecondTask(r) {
			return &reply{Status: 500, Error: "cannot handle this conversation"}
		}
		return nil
	})
	run := f.AwaitFinish(f.submit(sweep{repeats: 1, model: "retries: 0"}))
	if run.GetValid() != 1 || run.GetCauses()["model_error"] != 1 || run.GetGivenUp() != 1 || len(run.GetHolds()) > 0 {
		t.Errorf("want one cell done and one given up: %v", run)
	}
}

func TestAWorkerThatCannotReachTheProviderDoesNotStopTheOthers(t *testing.T) {
	f := newFleet(t, "builtin", 0, 0)
	// The provider tells the two workers apart by their keys, and is down for one of them.
	const cutOffKey = "fake-key-of-the-cut-off-worker"
	f.behave(0, func(r request) *reply {
		if r.Key == cutOffKey {
			return &reply{Status: 502, Error: "bad gateway"}
		}
		return nil
	})
	cutOff := f.NewWorker("--slots", "1", "--key", keyVariable+"="+f.url)
	cutOff.Env = []string{keyVariable + "=" + cutOffKey}
	cutOff.Start()
	id := f.submit(sweep{repeats: 3, model: "retries: 0"})
	f.awaitHold(id, pb.HoldKind_HOLD_KIND_DOWN)
	f.AddWorker("--slots", "1", "--key", keyVariable+"="+f.url)
	run := f.expectTrueScores(id)
	if run.GetInvalid() != 1 {
		t.Errorf("the cut-off worker wasted %d attempts", run.GetInvalid())
	}
}

func TestAWorkerDeclinesAModelThatItsKeyIsNotPairedWith(t *testing.T) {
	f := newFleet(t, "builtin", 0, 0)
	unpaired := f.AddWorker("--key", keyVariable+"=http://127.0.0.1:1")
	f.AwaitWorker(unpaired.Name, "ready")
	id := f.submit(sweep{repeats: 1})
	f.AwaitRun(id, "status names the missing key", func(r *pb.Run) bool {
		return strings.Contains(strings.Join(r.GetWaiting(), " "), keyVariable)
	})
	f.AddWorker("--key", keyVariable+"="+f.url)
	f.expectTrueScores(id)
	for _, a := range f.Attempts(id) {
		if a.GetWorker() == unpaired.Name {
			t.Errorf("the unpaired worker ran %v", a)
		}
	}
}
