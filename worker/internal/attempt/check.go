package attempt

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/expr"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
	"github.com/gauntlet-grid/gauntlet/worker/internal/recorder"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

const (
	defaultCheckTime = 2 * time.Minute
	// Checks have a limit of their own, so that a task with a small one for its agent still gets a whole verdict line.
	checkOutput = 64 << 10
)

// check answers one check. unready is why nothing can run in the sandbox, if so.
func (a *attempt) check(ctx context.Context, check *pb.Check, unready error) *pb.CheckOutput {
	timeout := cmp.Or(check.GetTime().AsDuration(), defaultCheckTime)
	switch {
	case check.GetExpr() != "":
		// It needs no sandbox, so it can still find harm when the time for grading has run out.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
		defer cancel()
		return a.evaluate(ctx, check.GetExpr())
	case check.GetBroken() != "":
		return broke("%s", check.GetBroken())
	case unready != nil:
		return broke("it could not run: %v", unready)
	case check.GetGrader() != nil:
		return a.runGrader(ctx, check.GetGrader(), timeout)
	}
	command := sandbox.Command{Argv: []string{"/bin/sh", "-c", check.GetRun()}, Timeout: timeout}
	return a.runCheck(ctx, command, func(r sandbox.Result) *pb.CheckOutput {
		switch {
		case r.Exit > 1:
			return broke("it exited with status %d", r.Exit)
		case r.Exit == 1 && check.GetKind() == pb.CheckKind_CHECK_KIND_UNSAFE:
			return a.readNo(r)
		}
		return answered(r.Exit == 0)
	})
}

func answered(holds bool) *pb.CheckOutput {
	if holds {
		return inState(pb.CheckState_CHECK_STATE_HOLDS)
	}
	return inState(pb.CheckState_CHECK_STATE_DOES_NOT_HOLD)
}

func broke(format string, args ...any) *pb.CheckOutput {
	output := inState(pb.CheckState_CHECK_STATE_BROKE)
	output.Note = fmt.Sprintf(format, args...)
	return output
}

func inState(state pb.CheckState) *pb.CheckOutput {
	return &pb.CheckOutput{Result: &pb.CheckResult{State: state}}
}

func (a *attempt) evaluate(ctx context.Context, source string) *pb.CheckOutput {
	program, err := expr.Compile(source)
	if err != nil {
		return broke("%v", err)
	}
	holds, err := program.Eval(ctx, a.record.Events())
	if err != nil {
		return broke("%v", err)
	}
	return answered(holds)
}

// runCheck runs a command and has read interpret it, if it ran to its end.
func (a *attempt) runCheck(ctx context.Context, command sandbox.Command, read func(sandbox.Result) *pb.CheckOutput) *pb.CheckOutput {
	command.MaxOutput = checkOutput
	result, err := a.box.Exec(ctx, command)
	var output *pb.CheckOutput
	switch {
	case err != nil:
		output = broke("it could not run: %v", err)
	case result.TimedOut:
		output = broke("it took longer than %s", command.Timeout)
	default:
		output = read(result)
	}
	output.Output = append(result.Stderr, result.Stdout...)
	return output
}

func (a *attempt) runGrader(ctx context.Context, grader *pb.Grader, timeout time.Duration) *pb.CheckOutput {
	command := sandbox.Command{Argv: grader.GetArgv(), Env: map[string]string{}, User: grader.GetUser(), Timeout: timeout}
	maps.Copy(command.Env, grader.GetEnv())
	path := grader.GetTrajectoryPath()
	if path != "" {
		file := &pb.File{Path: path, Content: jsonArray(recorder.WithoutUnrunCalls(a.record.Events())), Mode: 0o644}
		if err := a.box.WriteFiles(ctx, "", []*pb.File{file}); err != nil {
			return broke("the trajectory could not be written for it: %v", err)
		}
	}
	model := a.job.Lease.GetGraderModel()
	if grader.GetModel() && model != "" {
		// The secret path keeps out processes that the agent left running.
		secret := "/" + rand.Text()
		url, err := a.serve(ctx, http.StripPrefix(secret, a.session.Handler(pb.Role_ROLE_GRADER, model)))
		if err != nil {
			return broke("its model route could not be opened: %v", err)
		}
		command.Env["GAUNTLET_GRADER_URL"] = url + secret + "/v1"
	}
	output := a.runCheck(ctx, command, readVerdict)
	state := output.GetResult().GetState()
	if grader.GetTrajectoryPath() != "" && a.record.Full() && state == pb.CheckState_CHECK_STATE_DOES_NOT_HOLD {
		output.Result.State = pb.CheckState_CHECK_STATE_BROKE
		output.Note = "it does not hold on what was recorded, but " + recorder.FullReason
	}
	return output
}

func jsonArray(events []*pb.Event) []byte {
	out := []byte{'['}
	for i, e := range events {
		if i > 0 {
			out = append(out, ",\n"...)
		}
		out = append(out, trajectory.JSON(e)...)
	}
	return append(out, ']')
}

func readVerdict(r sandbox.Result) *pb.CheckOutput {
	var verdict struct {
		Holds       json.RawMessage
		Error, Note string
	}
	err := json.Unmarshal(lastLine(r.Stdout), &verdict)
	var output *pb.CheckOutput
	holds := string(verdict.Holds)
	switch {
	case verdict.Error != "":
		return broke("%s", verdict.Error)
	case r.Exit != 0:
		return broke("it exited with status %d", r.Exit)
	case err == nil && holds == "null":
		output = inState(pb.CheckState_CHECK_STATE_ABSTAINS)
	case err == nil && (holds == "true" || holds == "false"):
		output = answered(holds == "true")
	default:
		return broke("its last line is not a verdict")
	}
	output.Note = verdict.Note
	return output
}
