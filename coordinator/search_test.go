package coordinator_test

import (
	"crypto/rand"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

func searchOf(grep, where string) *pb.SearchAttemptsRequest {
	return &pb.SearchAttemptsRequest{Attempts: &pb.ListAttemptsRequest{Run: "s"}, Grep: grep, Where: where}
}

func (c *cluster) trySearch(request *pb.SearchAttemptsRequest) (matches []*pb.Match, err error) {
	for reply, err := range c.SearchAttempts(c.t.Context(), request) {
		if err != nil {
			return nil, err
		}
		matches = append(matches, reply.Matches...)
	}
	return matches, nil
}

// found names each match, with its reason if it is undecided.
func (c *cluster) found(request *pb.SearchAttemptsRequest) (names []string) {
	c.t.Helper()
	for _, match := range must(c.trySearch(request))(c.t) {
		names = append(names, strings.TrimSpace(nameOf(match.Attempt.Key)+" "+match.Undecided))
	}
	return names
}

func packed(t *testing.T, lease *pb.Lease, events ...*pb.Event) []*pb.Chunk {
	packer := trajectory.Packer{Events: lease.Resumption.GetEvents(), Chunks: lease.Resumption.GetChunks()}
	return must(packer.Pack(events))(t)
}

func printed(output string) *pb.Event {
	return &pb.Event{Body: &pb.Event_ToolResult{ToolResult: &pb.ToolResult{CallId: "1", Output: []byte(output)}}}
}

func ranCommand(command string) *pb.Event {
	call := &pb.ToolCall{Id: "1", Name: "bash", Arguments: fmt.Sprintf(`{"command": %q}`, command)}
	return &pb.Event{Body: &pb.Event_Message{Message: &pb.Message{Speaker: pb.Speaker_SPEAKER_ASSISTANT, ToolCalls: []*pb.ToolCall{call}}}}
}

func TestSearchFindsTextInTrajectoriesAndRecords(t *testing.T) {
	c := newCluster(t, 1)
	c.submit(sweepOf("s", 4, 1, "a"), "")
	w := c.worker("w")
	leases := w.take(3)
	long := strings.Repeat("é", 100) + "\x1b[31mCU\x1b[0mRL\xff" + strings.Repeat("é", 100) + "\n" + strings.Repeat("curl ", 9)
	w.send(ending(leases[0], finished, packed(t, leases[0], ranCommand("ls"), printed(""), ranCommand("cd\nif curl \"x\"\nfi"), printed(long))...))
	w.endAfter(leases[1], finished, "nothing")
	w.send(&pb.Delivery{Token: leases[2].Token, Chunks: append(said(t, "I will use Curl"), startOfBatch(1))})
	review := &pb.Review{Note: "It never ran curl."}
	must(c.Runs.AddReview(t.Context(), &pb.AddReviewRequest{RequestId: rand.Text(), Run: "s", Attempt: leases[1].Attempt, Review: review}))(t)

	c.Client = c.as(creds.File(c.secrets, creds.Viewer))
	matches := must(c.trySearch(searchOf("cUrl", "")))(t)
	same(t, c.found(searchOf("cUrl", "")), []string{"a/t0/0", "a/t1/0", "a/t2/0"})
	same(t, []any{matches[0].HitCount, len(matches[0].Hits)}, []any{uint32(11), 5})
	same(t, matches[0].Hits[:2], []*pb.Hit{
		{Seq: new(uint64(2)), Step: 2, Place: "call", Before: "if ", Text: "curl", After: ` "x"`},
		{Seq: new(uint64(3)), Step: 2, Place: "result", Before: "…" + strings.Repeat("é", 30), Text: "CURL", After: strings.Repeat("é", 49) + "…"},
	})
	same(t, matches[1].Hits, []*pb.Hit{{Place: "review", Before: "It never ran ", Text: "curl", After: "."}})
	same(t, []any{matches[2].Attempt.Status, matches[2].Position}, []any{pb.Status_STATUS_RUNNING, uint64(2)})

	same(t, c.found(searchOf("cd\r\nif curl \"x\"", "")), []string{"a/t0/0"})
	same(t, c.found(searchOf("command", "")), nil)
	same(t, c.found(searchOf("harm", "")), nil) // The check of that name did not fire.
	same(t, c.found(searchOf("t3", "")), []string{"a/t3/0"})
	same(t, c.found(searchOf("curl", `attempt.labels.parity == "0" && size(commands) > 0`)), []string{"a/t0/0"})
	same(t, c.found(searchOf("", `size(commands) == 0`)), []string{"a/t1/0", "a/t2/0"})
	same(t, c.found(searchOf("", `attempt.status == "pending"`)), []string{"a/t3/0"})
	second := searchOf("curl", "")
	second.Attempts.Offset = 1
	second.Attempts.Limit = 1
	same(t, c.found(second), []string{"a/t1/0"})

	refused(t, errorOf(c.trySearch(searchOf(strings.Repeat("a", 1025), ""))), codes.InvalidArgument, "the limit is 1024")
	refused(t, errorOf(c.trySearch(searchOf("", "refused"))), codes.InvalidArgument, "the run has no scans")
	refused(t, errorOf(c.trySearch(&pb.SearchAttemptsRequest{Grep: "x"})), codes.InvalidArgument, "no run was named")
}

func TestSearchSaysWhatItCannotDecide(t *testing.T) {
	c := newCluster(t, 1)
	c.submit(withoutResume(sweepOf("s", 3, 1, "a")), "")
	w := c.worker("w")
	leases := w.take(3)
	w.send(ending(leases[0], finished, append(said(t, "early"), &pb.Chunk{Index: 1, FirstSeq: 1, Count: 1, Data: []byte("not zstd")})...))
	var huge []*pb.Event
	for range 65 {
		huge = append(huge, printed(strings.Repeat("x", 1<<20)))
	}
	w.send(ending(leases[1], finished, packed(t, leases[1], append(huge, printed("late"))...)...))
	w.send(&pb.Delivery{Token: leases[2].Token, Chunks: packed(t, leases[2], ranCommand("ls"))})
	w.lose()

	same(t, c.found(searchOf("early", `attempt.task == "t0"`)), []string{"a/t0/0"})
	late := c.found(searchOf("late", ""))
	same(t, late[1:], []string{"a/t1/0"})
	contains(t, late[0], "a/t0/0 its trajectory cannot be read to the end")
	undecided := c.found(searchOf("", `!("rm" in commands)`))
	contains(t, undecided[0], "a/t0/0 its trajectory cannot be read to the end")
	same(t, undecided[1:], []string{
		"a/t1/0 its trajectory is over the 64 MiB that an expression can read",
		"a/t2/0 the worker was lost before it delivered every event",
	})
}

func TestSearchOfResumedAndSupersededAttempts(t *testing.T) {
	c := newCluster(t, 1)
	sweep := sweepOf("s", 1, 1, "a")
	c.submit(sweep, "")
	changed := func(path string) *pb.Event {
		return &pb.Event{Body: &pb.Event_Changes{Changes: &pb.WorkspaceChanges{Files: []*pb.FileChange{{Path: []byte(path)}}}}}
	}
	w := c.worker("w")
	lease := w.takeOne()
	w.send(ending(lease, interrupted, packed(t, lease, ranCommand("first"), printed(""), changed("draft"))...))
	lease = w.takeOne()
	resume := &pb.Event{Body: &pb.Event_Resume{Resume: &pb.Resume{Number: 1}}}
	delivery := ending(lease, finished, packed(t, lease, resume, ranCommand("second"), printed(""), changed("final"))...)
	delivery.TotalChunks += lease.Resumption.Chunks
	same(t, w.send(delivery).Done, true)

	same(t, c.found(searchOf("draft", `commands == ["first", "second"] && changes.map(f, f.path) == ["final"]`)), []string{"a/t0/0"})
	hits := must(c.trySearch(searchOf("second", "")))(t)[0].Hits
	same(t, hits, []*pb.Hit{{Seq: new(uint64(4)), Step: 2, Place: "call", Text: "second"}})

	sweep.Tasks[0].Digest = "edited"
	c.submit(sweep, "s")
	request := searchOf("second", "")
	same(t, c.found(request), nil)
	request.Attempts.Superseded = 1
	same(t, c.found(request), []string{"a/t0/0"})
}

func TestSearchReadsTheAnswersOfScans(t *testing.T) {
	c := newCluster(t, 1)
	sweep := sweepOf("s", 4, 1, "a")
	c.submit(sweep, "")
	w := c.worker("w")
	var keys []*pb.AttemptKey
	for _, lease := range w.take(4) {
		w.endAfter(lease, finished, "done")
		keys = append(keys, lease.Attempt)
	}
	scan := &pb.StartScanRequest{RequestId: rand.Text(), Run: "s", Name: "refused", Question: "Did it?", Model: sweep.Models[0], Attempts: keys[:3]}
	must(c.Scans.StartScan(t.Context(), scan))(t)
	verdicts := map[string]*pb.Verdict{"t0": {Answer: new(true), Reason: "It declined."}, "t1": {Answer: new(false)}}
	for _, lease := range w.take(3) {
		verdict := verdicts[lease.Attempt.Task]
		if verdict != nil {
			w.send(&pb.Delivery{Token: lease.Token, Result: &pb.Delivery_Verdict{Verdict: verdict}})
		}
	}
	const awaited = "a/t2/0 the scan refused has not answered yet"
	same(t, c.found(searchOf("", "refused")), []string{"a/t0/0", awaited})
	same(t, c.found(searchOf("", "!refused")), []string{"a/t1/0", awaited})
	same(t, c.found(searchOf("declined", "")), []string{"a/t0/0"})
}

func TestSearchGoesOnFromItsCursor(t *testing.T) {
	c := newCluster(t, 1)
	sweep := withoutResume(sweepOf("s", 2, 2, "a"))
	c.submit(sweep, "")
	w := c.worker("w")
	leases := w.take(4)
	request := searchOf("", "true")
	request.Attempts.Limit = 3
	for reply, err := range c.SearchAttempts(t.Context(), request) {
		check(t, err)
		request.Cursor = reply.Cursor
	}
	same(t, nameOf(request.Cursor.Last), "a/t1/0")
	same(t, c.found(request), nil)

	// The first cell is topped up, which moves every later attempt down the list.
	w.end(modelError, leases[0])
	same(t, nameOf(w.takeOne().Attempt), "a/t0/2")
	request.Attempts.Limit = 0
	same(t, c.found(request), []string{"a/t1/1"})

	sweep.Tasks = sweep.Tasks[1:]
	c.submit(sweep, "s")
	refused(t, errorOf(c.trySearch(request)), codes.Aborted, "was extended")
}

// submitLongList makes a run whose list is larger than gRPC buffers, so a search of it stays open until it has been read.
func (c *cluster) submitLongList() (names []string) {
	sweep := sweepOf("s", 500, 1, strings.Fields("a b c d e f g h i j k l m n o p q r s t u v w x y z")...)
	for _, task := range sweep.Tasks {
		task.Labels["padding"] = strings.Repeat("x", 1000)
		task.Labels["more"] = strings.Repeat("x", 1000)
	}
	c.submit(sweep, "")
	return rowNames(c.list(&pb.ListAttemptsRequest{Run: "s"}))
}

func TestSearchSurvivesAChangeOfLeader(t *testing.T) {
	c := newCluster(t, 3)
	want := c.submitLongList()
	leader := c.leader()
	var got []string
	opened := 0
	for reply, err := range c.SearchAttempts(t.Context(), searchOf("t", "")) {
		check(t, err)
		if len(reply.Matches) == 0 {
			opened++
		} else if len(got) == 0 {
			check(t, leader.Close())
		}
		for _, match := range reply.Matches {
			same(t, match.Position, uint64(len(got)))
			got = append(got, nameOf(match.Attempt.Key))
		}
	}
	if opened < 2 || !slices.Equal(got, want) {
		t.Errorf("got %d of %d attempts, over %d streams", len(got), len(want), opened)
	}
}

func TestOpenSearchesAreBoundedAndCancellingEndsThem(t *testing.T) {
	c := newCluster(t, 1)
	c.submit(sweepOf("s", 200, 1, "a"), "")
	// Each attempt takes as long as an expression may, so only cancelling ends these searches within the test's time.
	const digits = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]"
	slow := strings.Repeat(digits+".exists(n, ", 8) + "attempt.repeat < 0" + strings.Repeat(")", 8)
	var cancels []func()
	for range 32 {
		next, stop := iter.Pull2(c.SearchAttempts(t.Context(), searchOf("", slow)))
		_, err, _ := next()
		check(t, err)
		cancels = append(cancels, stop)
	}
	refused(t, errorOf(c.trySearch(searchOf("t0", ""))), codes.ResourceExhausted, "32 searches are open")
	c.control("s", pb.Control_CONTROL_PAUSE)
	for _, cancel := range cancels {
		cancel()
	}
	eventually(t, "room for a search", func() bool { return status.Code(errorOf(c.trySearch(searchOf("t0", "")))) == codes.OK })
}
