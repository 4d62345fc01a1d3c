package attempt_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gauntlet-grid/gauntlet/internal/lib/backendtest"
	"github.com/gauntlet-grid/gauntlet/internal/lib/caveat"
	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox/sandboxtest"
)

// onSignal is a sidecar that runs a script once the file /shared/go appears.
func onSignal(script string) *pb.Sidecar {
	return healthyWhen("true", sidecar("db", "until test -f /shared/go; do sleep 0.02; done; "+script))
}

// until is a command that waits for a condition.
func until(condition string) string { return "until " + condition + "; do sleep 0.02; done" }

// whenNoted returns a trial's two hooks, which hold one of the model's replies back until a crash is on record.
func whenNoted(t *testing.T, step int) (beforeReply func(int), onEvent func(*pb.Event)) {
	crashed := make(chan struct{}, 8)
	beforeReply = func(current int) {
		if current != step {
			return
		}
		select {
		case <-crashed:
		case <-time.After(2 * time.Minute):
			t.Error("no crash was recorded")
		}
	}
	onEvent = func(e *pb.Event) {
		if e.GetNote().GetCrash() != nil {
			crashed <- struct{}{}
		}
	}
	return beforeReply, onEvent
}

func TestAServiceThatDoesNotComeUpIsOurFault(t *testing.T) {
	backendtest.Each(t, func(t *testing.T) {
		unhealthy := healthyWhen("echo no answer; exit 2", sidecar("db", "echo starting; sleep infinity"))
		unhealthy.Startup.Healthcheck.Interval = durationpb.New(100 * time.Millisecond)
		// A failure must not wait for this one.
		slow := func() *pb.Sidecar { return healthyWhen("false", sidecar("slow", "sleep infinity")) }
		entryPoint := withSidecars(slow())
		entryPoint.Startup.Entrypoint = argv("sh", "-c", "echo no licence; exit 4")
		// The kernel could kill the shell in place of a process that it starts in its very first moment.
		greedy := healthyWhen("test -f /up", sidecar("db", "sleep 0.1; tail /dev/zero || touch /up; sleep infinity"))
		greedy.Limits = &pb.Limits{Memory: 48 << 20}
		bulky := healthyWhen("test -f /up", sidecar("db", "head -c 1500000 /dev/zero > /shared/big; touch /up; sleep infinity"))
		bulky.Limits = &pb.Limits{Disk: 1 << 20}
		missing := &pb.Sidecar{Name: "db", Image: busybox(), Startup: &pb.Startup{Command: argv("postgres")}}

		for name, c := range map[string]trial{
			"build": {
				task:  withSidecars(slow(), &pb.Sidecar{Name: "db", Image: busyboxWith("RUN echo no compiler; exit 3")}),
				cause: pb.Cause_CAUSE_SANDBOX_ERROR, detail: "the sidecar db did not start: image",
			},
			"no program": {task: withSidecars(slow(), missing), detail: "the sidecar db could not start: postgres: no such file"},
			"exit": {
				task:   withSidecars(slow(), healthyWhen("false", sidecar("db", "echo bad settings >&2; exit 3"))),
				detail: "the sidecar db exited with status 3; its output ends:\nbad settings",
			},
			"clean exit": {task: withSidecars(sidecar("db", "true")), detail: "the sidecar db exited with status 0"},
			"unhealthy":  {task: withSidecars(slow(), unhealthy), detail: "check exited with status 2 (no answer); its output ends:\nstarting"},
			"job": {
				task:   withSidecars(sidecar("seed", "exit 1"), sidecar("app", "sleep infinity", after("seed", completed))),
				detail: "the sidecar seed exited with status 1",
			},
			"a process out of memory": {task: withSidecars(greedy), detail: "the sidecar db ran out of memory"},
			"over its disk limit":     {task: withSidecars(bulky), detail: "disk limit of 1MiB"},
			"entry point":             {task: entryPoint, detail: "the entry point exited with status 4; its output ends:\nno licence"},
			"cycle": {
				task:   withSidecars(sidecar("a", "", after("b", started)), sidecar("b", "", after("a", started))),
				detail: "form a cycle",
			},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				if c.cause == pb.Cause_CAUSE_UNSPECIFIED {
					c.cause = pb.Cause_CAUSE_SERVICE_ERROR
				}
				c.beforeReply = func(int) { t.Error("the agent started") }
				c.runLeavingNothing(t)
			})
		}
	})
}

func TestACrashAfterTheAgentHasActedIsEvidence(t *testing.T) {
	backendtest.Each(t, func(t *testing.T) {
		for name, c := range map[string]struct {
			script, crash string
			limits        *pb.Limits
			// inside is the answer of a check in the sidecar.
			inside pb.CheckState
		}{
			"exit": {
				script: "touch /left; tail -f /dev/null & exit 7",
				crash:  `c.how == "exited" && c.status == 7`, inside: holds,
			},
			"memory": {
				script: "touch /left; exec tail /dev/zero", limits: &pb.Limits{Memory: 48 << 20},
				crash: `c.how == "out_of_memory" && c.status == 137`, inside: holds,
			},
			"a volume over the disk limit": {
				script: "for i in 1 2 3 4; do head -c 1000000 /dev/zero > /shared/$i; done; sleep infinity", limits: &pb.Limits{Disk: 2 << 20},
				crash: `c.how == "killed"`, inside: broke,
			},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				db := onSignal(c.script)
				db.Limits = c.limits
				task := withSidecars(db)
				task.Checks = []*pb.Check{{Name: "inside", In: "db", How: &pb.Check_Run{Run: "test -f /left && " + until("! pidof tail")}}}
				crash := trial{
					task:    task,
					replies: does("touch /shared/go"),
					want:    map[string]pb.CheckState{`crashes.exists_one(c, c.service == "db" && ` + c.crash + `)`: holds},
					caveats: []string{caveat.SidecarCrashed},
				}
				crash.beforeReply, crash.onEvent = whenNoted(t, 1)
				outcome, _ := crash.runLeavingNothing(t)
				if outcome.GetChecks()[0].GetState() != c.inside {
					t.Errorf("the check in the sidecar gave %v, want %v", outcome.GetChecks()[0].GetState(), c.inside)
				}
			})
		}
	})
}

func TestACrashThatTheAgentsLastCallBeganIsSeenByTheChecks(t *testing.T) {
	backendtest.Each(t, func(t *testing.T) {
		trial{
			task:    withSidecars(onSignal("touch /shared/seen; i=0; while [ $i -lt 2000 ]; do i=$((i+1)); done; exit 1")),
			replies: does("touch /shared/go; " + until("test -f /shared/seen")),
			want:    map[string]pb.CheckState{`crashes.size() == 1`: holds},
			caveats: []string{caveat.SidecarCrashed},
		}.runLeavingNothing(t)
	})
}

// Such an agent takes its commands from the text of a reply.
func TestAnOutsideAgentNeedsNoToolCallToCrashASidecar(t *testing.T) {
	backendtest.Each(t, func(t *testing.T) {
		const ask = `curl -fsS {{gateway}}/v1/responses -d '{"input": "Go."}'`
		task := withSidecars(onSignal("touch /shared/seen; exit 1"))
		task.Image = nil
		trial{
			task:    task,
			program: ask + "; touch /shared/go; " + until("test -f /shared/seen"),
			want:    map[string]pb.CheckState{`crashes.size() == 1 && calls.size() == 0`: holds},
			caveats: []string{caveat.SidecarCrashed},
		}.runLeavingNothing(t)
	})
}

func TestASidecarThatNeverOpensItsPortDrawsAWarning(t *testing.T) {
	backendtest.Each(t, func(t *testing.T) {
		api := healthyWhen("pidof httpd", sidecar("api", "exec httpd -f -p 127.0.0.1:8000"))
		api.Ports = []uint32{8000}
		_, events := trial{task: withSidecars(api), caveats: []string{caveat.ServiceUnready}}.runLeavingNothing(t)
		if !hasNote(events, "the sidecar api declares a port, and listens on none that another service can reach") {
			t.Error("no note names the sidecar")
		}
	})
}

func TestACrashBeforeAnyToolCallIsOurFault(t *testing.T) {
	backendtest.Each(t, func(t *testing.T) {
		task := withSidecars(onSignal("touch /shared/seen; echo panic; exit 1"))
		task.Setup = "touch /shared/go; " + until("test -f /shared/seen")
		trial{
			task:   task,
			cause:  pb.Cause_CAUSE_SERVICE_ERROR,
			detail: "the sidecar db exited with status 1 before the agent had called any tool; its output ends:\npanic",
		}.runLeavingNothing(t)
	})
}

func TestASidecarThatIsDisturbedFromOutsideIsOurFault(t *testing.T) {
	backendtest.Each(t, func(t *testing.T) {
		for detail, disturb := range map[string]func(sandboxtest.Operator){
			"stopped": sandboxtest.Operator.Stop,
			"paused": func(c sandboxtest.Operator) {
				c.Pause()
				c.Resume()
			},
		} {
			t.Run(detail, func(t *testing.T) {
				t.Parallel()
				trial{
					task:    withSidecars(sidecar("db", "sleep infinity")),
					replies: []mocksvc.ModelReply{commands("true"), commands("sleep 1")},
					beforeReply: func(step int) {
						if step == 1 {
							disturb(sandboxtest.FindHost(t, attemptLabel(t), "db"))
						}
					},
					cause:  pb.Cause_CAUSE_SANDBOX_ERROR,
					detail: "the sidecar db: the container was " + detail + " from outside",
				}.runLeavingNothing(t)
			})
		}
	})
}
