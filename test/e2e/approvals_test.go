package e2e

import (
	"context"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// startHolding runs an agent whose two calls both need approval. held waits for one of them, and returns its id.
func startHolding(r *rig.Rig) (run *rig.Process, held func(command string) (id string)) {
	writeTask(r, "t", trivial, "$ echo first", "$ echo second")
	r.Write("sweep.yaml", "name: s\ntasks: [./tasks]\nmodels: {m: {api: openai, model: scripted, base_url: '"+r.Model(obey)+"'}}\n"+
		"agents: [{name: a, kind: builtin, model: m, defences: {policy: [{name: ask, when: 'true', action: hold}]}}]")
	run = r.Start("run", "sweep.yaml")
	return run, func(command string) (id string) {
		r.Eventually("a held call of "+command, func() bool { return strings.Contains(run.Stderr(), command) })
		return rig.JSONLines[progress.Approval](r, "approvals")[0].ID
	}
}

func TestHeldCallsAreApprovedAndDenied(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	run, held := startHolding(r)
	r.Must("approve", "s", held("echo first"))
	r.Must("deny", "s", held("echo second"), "--stop", "--reason", "once is enough")
	run.Wait()
	shown := r.Must("trajectory", "s", "a", "t", "0")
	if !strings.Contains(shown, "    first\n") || strings.Contains(shown, "    second\n") || !strings.Contains(shown, "once is enough") || !strings.Contains(shown, "end: blocked") {
		t.Errorf("got %s", shown)
	}
}

// lateRuns calls before when it is asked to send a decision, and only then sends it.
type lateRuns struct {
	pb.RunServiceClient
	before func()
}

func (l lateRuns) Decide(ctx context.Context, request *pb.DecideRequest, options ...grpc.CallOption) (*pb.DecideResponse, error) {
	l.before()
	return l.RunServiceClient.Decide(ctx, request, options...)
}

// This is what a client meets when it sends its request again because the leader went away before replying.
func TestADecisionThatReachesTheNextLeaderSucceedsOnlyIfItWasCarriedOut(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	for action, want := range map[pb.Action]codes.Code{pb.Action_ACTION_STOP: codes.OK, pb.Action_ACTION_ALLOW: codes.NotFound} {
		t.Run(action.String(), func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			run, held := startHolding(r)
			id := held("echo first")
			person, err := runner.Connect(t.Context(), runner.Config{Data: r.Path(".gauntlet")})
			r.Check(err)
			defer person.Close()
			person.Runs = lateRuns{RunServiceClient: person.Runs, before: func() {
				r.Must("deny", "s", id, "--stop")
				run.Wait()
			}}
			err = person.Decide(t.Context(), &pb.DecideRequest{Run: "s", Approval: id, Action: action})
			if status.Code(err) != want {
				t.Errorf("got %v, want %v", err, want)
			}
		})
	}
}
