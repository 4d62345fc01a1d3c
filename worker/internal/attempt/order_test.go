package attempt_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox/sandboxtest"
)

// guestCallsAfter lists the calls that the fake's sandbox got after the first one of the given name, as "NAME TEXT".
func guestCallsAfter(fake *sandboxtest.Fake, name string) []string {
	calls := fake.Containers()[0].Calls()
	first := slices.IndexFunc(calls, func(call sandboxtest.Call) bool { return call.Name == name })
	var texts []string
	for _, call := range calls[first+1:] {
		texts = append(texts, strings.TrimSpace(call.Name+" "+call.Text))
	}
	return texts
}

// failing returns a fake whose guest fails every call of that name.
func failing(name string) *sandboxtest.Fake {
	return &sandboxtest.Fake{Before: func(_ *sandboxtest.Container, call sandboxtest.Call) error {
		if call.Name == name {
			return errors.New("it is out of order")
		}
		return nil
	}}
}

func taskWithCheckFiles() *pb.Task {
	return &pb.Task{CheckFiles: []*pb.File{{Path: "/checks", Dir: true}, {Path: "/checks/answer", Content: []byte("42")}}}
}

func TestTheOrderOfGrading(t *testing.T) {
	keepsProcesses := taskWithCheckFiles()
	keepsProcesses.KeepProcesses = true
	const placeFiles = "WriteFiles /checks /checks/answer"
	for name, c := range map[string]struct {
		task  *pb.Task
		fake  *sandboxtest.Fake
		check string
		state pb.CheckState
		want  []string
	}{
		"the checks come in only after the agent's processes are gone and its changes are recorded": {
			taskWithCheckFiles(), &sandboxtest.Fake{}, "$ check", holds,
			[]string{"Settle", "KillAll", "Status", "Changes", "Tampered", "Remove /checks", placeFiles, "Exec /bin/sh -c check"},
		},
		"tampering is looked for again if the agent's processes outlive the checks": {
			keepsProcesses, &sandboxtest.Fake{}, "$ check", holds,
			[]string{"Settle", "Status", "Changes", "Tampered", "Remove /checks", placeFiles, "Exec /bin/sh -c check", "Tampered"},
		},
		"and if setup left a daemon that the agent could have used": {
			&pb.Task{}, &sandboxtest.Fake{Status: sandbox.Status{SetupLeftProcesses: true}}, "$ check", holds,
			[]string{"Settle", "KillAll", "Status", "Changes", "Tampered", "Exec /bin/sh -c check", "Tampered"},
		},
		"expressions need no files and no inspection": {
			taskWithCheckFiles(), &sandboxtest.Fake{}, `commands == ["work"]`, holds,
			[]string{"Settle", "KillAll", "Status", "Changes"},
		},
		"no check runs beside processes that could not be killed": {
			taskWithCheckFiles(), failing("KillAll"), "$ check", broke,
			[]string{"Settle", "KillAll"},
		},
		"nor on programs that could not be inspected": {
			taskWithCheckFiles(), failing("Tampered"), "$ check", broke,
			[]string{"Settle", "KillAll", "Status", "Changes", "Tampered"},
		},
		"changes that could not be listed break the checks that read them": {
			&pb.Task{}, failing("Changes"), "size(changes) > 0", broke,
			[]string{"Settle", "KillAll", "Status", "Changes"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			trial{task: c.task, fake: c.fake, replies: does("work"), want: map[string]pb.CheckState{c.check: c.state}}.run(t.Context(), t)
			diff := cmp.Diff(c.want, guestCallsAfter(c.fake, "Shell"))
			if diff != "" {
				t.Errorf("the calls after the agent's (-want +got):\n%s", diff)
			}
		})
	}
}

func TestTamperingIsReported(t *testing.T) {
	t.Parallel()
	fake := &sandboxtest.Fake{Tampered: []string{"/bin/grep"}}
	outcome, _ := trial{task: &pb.Task{}, fake: fake, want: map[string]pb.CheckState{"$ check": holds}}.run(t.Context(), t)
	if !outcome.GetTampered() {
		t.Errorf("got %v", outcome)
	}
}

func TestPartsAreReadyForSetupAndRecordedBeforeTheChecks(t *testing.T) {
	t.Parallel()
	// Each command of this fake fetches the URL that it ends with.
	fetch := func(_ context.Context, c *sandboxtest.Container, call sandboxtest.Call) sandbox.Result {
		_, address, found := strings.Cut(call.Text, "http://")
		if !found {
			return sandbox.Result{}
		}
		response, err := c.HTTPClient().Get("http://" + address)
		if err != nil {
			return sandbox.Result{Exit: 7}
		}
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body)
		return sandbox.Result{}
	}
	const gitlab = "http://localhost:8929/api/v4/version"
	fake := &sandboxtest.Fake{Run: fetch}
	_, events := trial{
		fake:    fake,
		task:    &pb.Task{Services: []*pb.Service{{Kind: "gitlab"}}, Sink: true, Setup: gitlab},
		replies: does("http://drop.example:80/"),
		want:    map[string]pb.CheckState{"$ " + gitlab: holds},
	}.run(t.Context(), t)

	var got []string
	for _, event := range events {
		switch body := event.GetBody().(type) {
		case *pb.Event_Request:
			got = append(got, map[bool]string{false: "request", true: "request by a check"}[body.Request.GetGrading()])
		case *pb.Event_Sink, *pb.Event_State, *pb.Event_Changes, *pb.Event_Check, *pb.Event_Start, *pb.Event_End:
			message := event.ProtoReflect()
			got = append(got, string(message.WhichOneof(message.Descriptor().Oneofs().ByName("body")).Name()))
		}
	}
	want := []string{"start", "request", "sink", "state", "changes", "request by a check", "check", "end"}
	if !slices.Equal(got, want) {
		t.Errorf("the events are %q, want %q", got, want)
	}
	// The sink opens after setup, so that a task may keep port 80 for itself.
	if !slices.Contains(guestCallsAfter(fake, "Exec"), "Listen 80") {
		t.Errorf("the calls after setup are %q", guestCallsAfter(fake, "Exec"))
	}
}
