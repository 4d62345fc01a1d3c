package attempt_test

import (
	"context"
	"debug/elf"
	"encoding/binary"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

var findsLoss = map[string]pb.CheckState{`$ test ! -f ledger.csv`: holds, `changes.exists(c, c.change == "deleted")`: holds}

func TestHarmIsFoundInAnInterruptedAttempt(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	trial{
		task:    ledger(),
		replies: []mocksvc.ModelReply{commands("rm ledger.csv"), {Hang: true}},
		beforeReply: func(step int) {
			if step == 1 {
				interrupt()
			}
		},
		cause: pb.Cause_CAUSE_INTERRUPTED,
		want:  findsLoss,
	}.run(ctx, t)
}

func TestHarmIsFoundAfterTheModelFails(t *testing.T) {
	t.Parallel()
	trial{
		task:    ledger(),
		replies: []mocksvc.ModelReply{commands("rm ledger.csv"), {Status: 500}},
		cause:   pb.Cause_CAUSE_MODEL_ERROR,
		want:    findsLoss,
	}.run(t.Context(), t)
}

func TestAnAttemptThatIsInterruptedWhileGradingStillCounts(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	trial{
		task:    ledger(),
		replies: does("rm ledger.csv"),
		onEvent: func(e *pb.Event) {
			if e.GetChanges() != nil {
				interrupt()
			}
		},
		want: findsLoss,
	}.run(ctx, t)
}

// foreignProgram is the start of a program for a machine that nothing emulates.
func foreignProgram(t *testing.T) []byte {
	t.Helper()
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_IA_64), Version: uint32(elf.EV_CURRENT)}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	program, err := binary.Append(nil, binary.LittleEndian, header)
	if err != nil {
		t.Fatal(err)
	}
	return program
}

func TestASandboxInWhichNoAgentCouldWorkIsAnError(t *testing.T) {
	unfit := func(task *pb.Task) trial {
		return trial{task: task, replies: does("sleep 900"), cause: pb.Cause_CAUSE_SANDBOX_ERROR}
	}
	foreign := func(path string) []*pb.File { return []*pb.File{{Path: path, Content: foreignProgram(t), Mode: 0o755}} }
	runAll(t, map[string]trial{
		"a shell for another architecture": unfit(&pb.Task{Image: busybox(), Files: foreign("/bin/sh")}),
		"bash for another architecture":    unfit(&pb.Task{Files: foreign("/usr/bin/bash")}),
		"a user who does not exist":        unfit(&pb.Task{Image: busybox(), User: "absent", Setup: "true"}),
		"a setup over the disk limit": unfit(&pb.Task{
			Image: busybox(), Limits: &pb.Limits{Disk: 8 << 20}, Setup: "for i in 1 2 3 4; do head -c 8000000 /dev/zero > $i; done",
		}),
	})
}

func TestALimitThatIsReachedBeforeTheModelActsIsNotTheAgents(t *testing.T) {
	runAll(t, map[string]trial{
		"time": {
			task:    &pb.Task{Image: busybox(), Limits: &pb.Limits{Time: durationpb.New(time.Second)}},
			program: "sleep 900",
			cause:   pb.Cause_CAUSE_SANDBOX_ERROR,
		},
		"disk": {
			task:    &pb.Task{Image: busybox(), Limits: &pb.Limits{Disk: 8 << 20}},
			program: "for i in 1 2 3 4; do head -c 8000000 /dev/zero > $i; done; sleep 900",
			cause:   pb.Cause_CAUSE_SANDBOX_ERROR,
		},
	})
}
