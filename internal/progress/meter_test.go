package progress

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mattn/go-runewidth"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func runAt(done uint64, waiting ...string) *pb.Run {
	return &pb.Run{State: pb.RunState_RUN_STATE_RUNNING, Cells: 500, Repeats: 2, Done: done, TimeLeft: durationpb.New(130 * time.Second), Waiting: waiting}
}

func TestPlainOutputIsAFewLinesWithNoEscapes(t *testing.T) {
	var out strings.Builder
	meter, start := NewMeter(NewScreen(&out, func() int { return 0 })), time.Now()
	meter.Update(runAt(0, "a passing reason"), start)
	for done := range uint64(1001) {
		meter.Update(runAt(done, "no \x1b[31mworker"), start.Add(time.Duration(done)*10*time.Millisecond))
	}
	meter.Close()
	got := out.String()
	if strings.Count(got, " attempts") != 12 || !strings.Contains(got, "\n500/1000 attempts, 2m10s left\n") ||
		strings.Count(got, "waiting") != 1 || strings.ContainsAny(got, "\r\x1b") {
		t.Errorf("got:\n%s", got)
	}
}

func TestBarFitsTheTerminalAndMakesWayForLogs(t *testing.T) {
	const width, eraseOneLine = 50, "\r\x1b[1A\x1b[J"
	var out strings.Builder
	screen := NewScreen(&out, func() int { return width })
	meter, run := NewMeter(screen), runAt(500)
	run.Running, run.Invalid = 1000, 1000
	meter.Update(run, time.Now())
	bar := out.String()
	if !strings.Contains(bar, "██████░░░░░░  50%") || runewidth.StringWidth(bar) >= width {
		t.Errorf("the bar is %q", bar)
	}
	fmt.Fprintln(screen, "a log line")
	meter.Close()
	want := bar + eraseOneLine + "a log line\n" + bar + eraseOneLine + "500/1000 attempts, 1000 running, 1000 invalid\n"
	if out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
