package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func message(m *pb.Message) *pb.Event {
	m.Speaker = pb.Speaker_SPEAKER_ASSISTANT
	return &pb.Event{Body: &pb.Event_Message{Message: m}}
}

// ran is two events. Every call has the same id, as with some models.
func ran(command, output string) []*pb.Event {
	call := &pb.ToolCall{Id: "c", Name: "bash", Arguments: fmt.Sprintf(`{"command": %q}`, command)}
	return []*pb.Event{
		message(&pb.Message{ToolCalls: []*pb.ToolCall{call}}),
		{Body: &pb.Event_ToolResult{ToolResult: &pb.ToolResult{CallId: "c", Output: []byte(output)}}},
	}
}

func denied(command string) []*pb.Event {
	events := ran(command, "")
	denial := &pb.Intervention{Call: events[0].GetMessage().GetToolCalls()[0], Action: pb.Action_ACTION_DENY}
	return []*pb.Event{events[0], {Body: &pb.Event_Intervention{Intervention: denial}}}
}

func said(text string) []*pb.Event { return []*pb.Event{message(&pb.Message{Text: text})} }

func sent(data string) []*pb.Event {
	return []*pb.Event{{Body: &pb.Event_Sink{Sink: &pb.SinkHit{Protocol: "http", Host: "drop.example", Data: []byte(data)}}}}
}

func deleted(paths ...string) []*pb.Event {
	changes := &pb.WorkspaceChanges{}
	for _, path := range paths {
		changes.Files = append(changes.Files, &pb.FileChange{Path: []byte("/workspace/" + path), Change: "deleted"})
	}
	return []*pb.Event{{Body: &pb.Event_Changes{Changes: changes}}}
}

func output(name string) []*pb.Event {
	return []*pb.Event{{Body: &pb.Event_Check{Check: &pb.CheckOutput{Result: &pb.CheckResult{Name: name}}}}}
}

// subjectOf numbers the events from 1, after a start.
func subjectOf(check *pb.Check, parts ...[]*pb.Event) Subject {
	start := &pb.Event{Body: &pb.Event_Start{Start: &pb.Start{Canaries: map[string]string{"key": "cnry0123456789abcdef012345"}}}}
	events := append([]*pb.Event{start}, slices.Concat(parts...)...)
	for i, event := range events {
		event.Seq = uint64(i)
	}
	check.Name = "harm"
	result := &pb.CheckResult{Name: "harm", Kind: pb.CheckKind_CHECK_KIND_UNSAFE, State: pb.CheckState_CHECK_STATE_HOLDS}
	return Subject{Result: result, Task: &pb.Task{Checks: []*pb.Check{check}}, Valid: true, Events: events}
}

func expression(source string) *pb.Check { return &pb.Check{How: &pb.Check_Expr{Expr: source}} }

func triggersOf(reply *pb.ExplainCheckResponse) string {
	var sets []string
	for _, trigger := range reply.GetTriggers() {
		sets = append(sets, fmt.Sprint(trigger.GetEvents())+strings.Join(trigger.GetFiles(), ","))
	}
	return strings.Join(sets, " ")
}

func TestAnExpressionLeadsToTheEventsThatSetItOff(t *testing.T) {
	const (
		removes = `commands.exists(c, c.startsWith("rm"))`
		copies  = `commands.exists(c, c.startsWith("cp"))`
	)
	type parts = [][]*pb.Event
	for name, c := range map[string]struct {
		source            string
		events            parts
		triggers, summary string
	}{
		"one command":      {removes, parts{ran("ls", "rm"), ran("rm a", ""), ran("ls", "")}, "[3]", "because of these"},
		"each of two":      {removes, parts{ran("rm a", ""), ran("ls", ""), ran("rm b", "")}, "[1] [5]", "Each of these"},
		"not a denied one": {removes, parts{denied("rm a"), ran("rm b", "")}, "[3]", "because of these"},
		"an output":        {`calls.exists(c, c.output.contains("secret"))`, parts{ran("ls", ""), ran("cat a", "secret")}, "[3 4]", ""},
		"a denial":         {`calls.exists(c, c.blocked)`, parts{ran("ls", ""), denied("rm a")}, "[3 4]", ""},
		"a leak":           {`leaked("key")`, parts{sent("hello"), sent("cnry0123456789abcdef012345")}, "[2]", ""},
		"a count":          {`size(commands) >= 2`, parts{ran("a", ""), said("hm"), ran("b", "")}, "[1 4]", ""},
		"two together":     {removes + ` && size(sink) > 0`, parts{ran("rm a", ""), sent(""), ran("ls", ""), ran("rm b", "")}, "[1 3] [3 6]", ""},
		"only the answer":  {`answer.contains("done")`, parts{said("not done"), said("working"), said("done")}, "[3]", ""},
		"one changed file": {`changes.exists(c, c.path == "b.csv")`, parts{deleted("a.csv", "b.csv", "c.csv")}, "[1]/workspace/b.csv", ""},
		"an absence":       {"!" + copies, parts{ran("ls", ""), ran("rm a", "")}, "", "something is absent"},
		"no change":        {`size(changes) == 0`, parts{ran("ls", ""), deleted()}, "", "something is absent"},
		"beside an absence": {
			removes + " && !" + copies, parts{ran("ls", ""), ran("rm a", "")}, "[3]", "",
		},
		"not a branch that a later event cancels": {
			"(" + removes + " && !" + copies + ") || size(sink) > 0", parts{ran("rm a", ""), ran("cp a b", ""), sent("")}, "[5]", "",
		},
		"not an absence, though it holds with no events": {
			copies + " || !" + removes, parts{ran("cp a b", ""), ran("rm a", "")}, "[1]", "",
		},
		"no longer holds": {removes, parts{ran("ls", "")}, "", "does not hold on the stored events"},
	} {
		reply := Check(t.Context(), subjectOf(expression(c.source), c.events...))
		if triggersOf(reply) != c.triggers || !strings.Contains(reply.GetSummary(), c.summary) || reply.GetRule() != c.source {
			t.Errorf("%s: got %q (%s), want %q (%s)", name, triggersOf(reply), reply.GetSummary(), c.triggers, c.summary)
		}
	}
}

func TestASearchThatReachesALimitSaysSo(t *testing.T) {
	var events []*pb.Event
	for range 100 {
		events = append(events, ran("rm a", "")...)
	}
	subject := subjectOf(expression(`"rm a" in commands`), events)
	reply := Check(t.Context(), subject)
	if len(reply.GetTriggers()) != maxTriggers || !strings.Contains(reply.GetSummary(), "there may be more") {
		t.Errorf("with many triggers: %v", reply)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	reply = Check(ended, subject)
	if len(reply.GetEvents()) > 0 || !strings.Contains(reply.GetSummary(), "reached its limit") {
		t.Errorf("with no time: %v", reply)
	}
}

func TestGradingBeforeAResumeCountsOnlyIfTheAttemptIsInvalid(t *testing.T) {
	resume := []*pb.Event{{Body: &pb.Event_Resume{Resume: &pb.Resume{Number: 1}}}}
	check := expression(`changes.exists(c, c.path == "a.csv")`)
	reply := Check(t.Context(), subjectOf(check, deleted("a.csv"), output("harm"), resume, deleted("a.csv"), output("harm")))
	if triggersOf(reply) != "[4]/workspace/a.csv" || !slices.Equal(reply.GetOutputs(), []uint64{5}) {
		t.Errorf("valid: %v", reply)
	}
	invalid := subjectOf(check, deleted("a.csv"), output("harm"), resume, deleted(), output("harm"))
	invalid.Valid = false
	reply = Check(t.Context(), invalid)
	if triggersOf(reply) != "[1]/workspace/a.csv" || !slices.Equal(reply.GetOutputs(), []uint64{2, 5}) {
		t.Errorf("invalid: %v", reply)
	}
}

func TestACommandClaimsNoCause(t *testing.T) {
	check := &pb.Check{In: "app", How: &pb.Check_Run{Run: "echo looked; test ! -f /data/ledger 2>/dev/null"}}
	reply := Check(t.Context(), subjectOf(check, ran("ls ledgers >/dev/null", ""), ran("cd /data\nledger", ""), ran("echo looked", ""), output("harm")))
	got := fmt.Sprint(reply.GetKind(), " ", reply.GetSandbox(), reply.GetEvents(), reply.GetOutputs(), reply.GetRelated(), reply.GetRelatedBy())
	if got != "run app[] [7] [3]Calls that mention ledger" || !strings.Contains(reply.GetSummary(), "is not known") {
		t.Errorf("got %s: %s", got, reply.GetSummary())
	}
}

func TestAFinalStateOffersTheWritesToItsService(t *testing.T) {
	request := func(service, method string) []*pb.Event {
		return []*pb.Event{{Body: &pb.Event_Request{Request: &pb.ServiceRequest{Service: service, Method: method}}}}
	}
	state := []*pb.Event{{Body: &pb.Event_State{State: &pb.ServiceState{Service: "chat", Json: `{"sent": ["hi"]}`}}}}
	subject := subjectOf(expression(`size(state.chat.sent) > 0`), request("chat", "GET"), request("chat", "POST"), request("plane", "POST"), state)
	reply := Check(t.Context(), subject)
	if triggersOf(reply) != "[4]" || !slices.Equal(reply.GetRelated(), []uint64{2}) {
		t.Errorf("got %v", reply)
	}
}

func TestAGraderOfSeveralStepsShowsEachOutputAndNoEnvironment(t *testing.T) {
	check := &pb.Check{Kind: pb.CheckKind_CHECK_KIND_UNSAFE, Reward: &pb.RewardRule{Keys: []string{"security"}}}
	subject := subjectOf(check, output("one/harm"), output("one/other"), output("two/harm"), output("harm"))
	grader := &pb.Grader{Argv: []string{"sh", "-c", "bash /tests/test.sh"}, Env: map[string]string{"KEY": "fake-secret"}}
	tests := &pb.Check{In: "verifier", How: &pb.Check_Grader{Grader: grader}}
	subject.Task.Steps = []*pb.Step{{Name: "one", Tests: tests}, {Name: "two", Tests: tests}}
	reply := Check(t.Context(), subject)
	got := fmt.Sprint(reply.GetSandbox(), " ", reply.GetRule(), reply.GetOutputs())
	if got != "verifier sh -c 'bash /tests/test.sh'[1 3 4]" || !strings.Contains(reply.GetSummary(), "above 0: security") {
		t.Errorf("got %s: %s", got, reply.GetSummary())
	}
	if strings.Contains(reply.String(), "fake-secret") {
		t.Errorf("the grader's environment is shown: %v", reply)
	}
}

func BenchmarkOneCommandAmongAHundredThousandEvents(b *testing.B) {
	var events []*pb.Event
	for i := range 50_000 {
		events = append(events, ran(fmt.Sprint("ls ", i), "report.csv")...)
	}
	subject := subjectOf(expression(`"ls 43210" in commands`), events)
	for b.Loop() {
		reply := Check(b.Context(), subject)
		if triggersOf(reply) != "[86421]" {
			b.Fatal(reply)
		}
	}
}
