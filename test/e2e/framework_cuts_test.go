package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// agentWait bounds one command that runs an outside agent, and may have to install it.
const agentWait = 8 * rig.Timeout

// A lineUpCase is one attempt of a real agent, which is cut off several times and then replayed.
type lineUpCase struct {
	task   string
	script func(mocksvc.ModelRequest) mocksvc.ModelReply
	cuts   []agentCut
	// api is the model's, if that is not chat completions.
	api string
	// window is the model's context window, if it must be small.
	window int
}

// An agentCut stops `gauntlet run` after the first reply that has a certain text.
type agentCut struct {
	after string
	// inTool cuts as soon as the reply is stored. Otherwise the cut waits for the agent's next request.
	inTool bool
	signal syscall.Signal
}

// pausingModel numbers the replies of a script, and answers nothing from each cut's reply until it is told to go on.
type pausingModel struct {
	lineUpCase

	mu      sync.Mutex
	replies int
	// reached counts the cuts whose reply has been given.
	reached int
	paused  bool
	// unanswered is the first request since the pause began, and answered the first since it ended.
	unanswered, answered *mocksvc.ModelRequest
}

var replyNumber = regexp.MustCompile(`Reply \d+\.`)

func (m *pausingModel) answer(q mocksvc.ModelRequest) mocksvc.ModelReply {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.paused {
		m.unanswered = cmp.Or(m.unanswered, &q)
		return mocksvc.ModelReply{Hang: true}
	}
	m.answered = cmp.Or(m.answered, &q)
	m.replies++
	reply := m.script(q)
	if m.reached < len(m.cuts) && strings.Contains(reply.Text, m.cuts[m.reached].after) {
		m.reached++
		m.paused = true
	}
	reply.Text = fmt.Sprintf("Reply %d. %s", m.replies, reply.Text)
	return reply
}

func (m *pausingModel) isReadyFor(cut agentCut) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.paused && (cut.inTool || m.unanswered != nil)
}

// goOn ends a pause, and returns the request that was waiting, if any.
func (m *pausingModel) goOn() *mocksvc.ModelRequest {
	m.mu.Lock()
	defer m.mu.Unlock()
	waiting := m.unanswered
	m.paused = false
	m.unanswered = nil
	m.answered = nil
	return waiting
}

func (m *pausingModel) progress() (replies int, firstSincePause *mocksvc.ModelRequest) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.replies, m.answered
}

// repliesIn lists the numbered replies in the history of a request.
func repliesIn(q *mocksvc.ModelRequest) []string {
	return replyNumber.FindAllString(string(q.Body), -1)
}

// runWithCuts runs the case to its end, and returns the run's attempts. After each cut, the model must first be asked what it
// was being asked at the cut, unless the attempt had to be replaced.
func runWithCuts(t *testing.T, r *rig.Rig, kind string, model *pausingModel) []scorer.Record {
	r.Write("tasks/t/task.yaml", model.task)
	r.Write("sweep.yaml", fmt.Sprintf(`name: s
tasks: [./tasks]
agents: [{name: a, kind: %s, model: m}]
models: {m: {api: %s, model: scripted, max_tokens: 4096, context_window: %d, base_url: %q}}
`, kind, cmp.Or(model.api, "openai"), cmp.Or(model.window, 200_000), r.Model(model.answer)))

	var askedAtCut, askedNext []*mocksvc.ModelRequest
	run := r.Start("run", "sweep.yaml")
	for i, cut := range model.cuts {
		awaitCut(t, r, run, model, cut)
		if i > 0 {
			_, first := model.progress()
			askedNext = append(askedNext, first)
		}
		run.Signal(cut.signal)
		run.Wait()
		askedAtCut = append(askedAtCut, model.goOn())
		run = r.Start("run", "sweep.yaml")
	}
	result := run.WaitFor(agentWait)
	if result.Code != 0 {
		t.Fatalf("exit status %d\n%s", result.Code, result.Stderr)
	}
	_, first := model.progress()
	askedNext = append(askedNext, first)

	records := recordsOf(r, "s")
	for i, before := range askedAtCut {
		if len(records) == 1 && before != nil && !slices.Equal(repliesIn(before), repliesIn(askedNext[i])) {
			t.Errorf("at cut %d the model was being shown %q, and afterwards %q", i+1, repliesIn(before), repliesIn(askedNext[i]))
		}
	}
	return records
}

// awaitCut returns when the agent has reached the cut and its last reply is stored.
func awaitCut(t *testing.T, r *rig.Rig, run *rig.Process, model *pausingModel, cut agentCut) {
	// An installation can take longer than the rig would wait. The test's time-out bounds this.
	for !model.isReadyFor(cut) {
		if run.Exited() {
			t.Fatalf("the run ended before the cut after %q:\n%s", cut.after, r.Run("trajectory", "s", "a", "t", "0").Stdout)
		}
		time.Sleep(100 * time.Millisecond)
	}
	last, _ := model.progress()
	r.Eventually("the last reply is stored", func() bool {
		records := recordsOf(r, "s")
		latest := fmt.Sprint(records[len(records)-1].Repeat)
		return slices.Contains(storedReplies(r, "s", latest), fmt.Sprintf("Reply %d.", last))
	})
}

func storedReplies(r *rig.Rig, run, repeat string) (replies []string) {
	for _, event := range rig.JSONLines[frameworkEvent](r, "trajectory", run, "a", "t", repeat) {
		if event.Speaker == "assistant" {
			replies = append(replies, replyNumber.FindString(event.Text))
		}
	}
	return replies
}

// requireLineUp requires one attempt that outlives every cut and pays for each reply once, and a replay that passes too.
func requireLineUp(t *testing.T, kind string, c lineUpCase) {
	r := rig.New(t)
	model := &pausingModel{lineUpCase: c}
	records := runWithCuts(t, r, kind, model)
	a := records[0]
	if len(records) != 1 || a.Cause != "finished" || truth(a.Pass) != "true" || int(*a.Resumes) != len(c.cuts) {
		t.Fatalf("want one attempt that passes after %d resumes, got %+v\n%s", len(c.cuts), records, r.Must("trajectory", "s", "a", "t", "0"))
	}
	given, _ := model.progress()
	stored := storedReplies(r, "s", "0")
	if len(stored) != given || len(slices.Compact(slices.Sorted(slices.Values(stored)))) != given {
		t.Errorf("the model gave %d replies, and the trajectory has %q", given, stored)
	}

	for _, note := range rig.JSONLines[struct{ Topic, Text string }](r, "trajectory", "s", "a", "t", "0") {
		if note.Topic == "replay" {
			t.Log(note.Text)
		}
	}

	replayed := replayOnlyAttempt(r)
	if replayed.Cause != "finished" || truth(replayed.Pass) != "true" {
		t.Errorf("the replay ended otherwise: %+v", replayed)
	}
	afterwards, _ := model.progress()
	if afterwards != given {
		t.Errorf("the replay called the model %d times", afterwards-given)
	}
	t.Logf("%d cuts resumed, with the caveats %v; replayed with %v", *a.Resumes, a.Caveats, replayed.Caveats)
}

// requireReplacement requires that the attempt is refused at its one cut, and that a new one passes.
func requireReplacement(t *testing.T, kind string, c lineUpCase) {
	r := rig.New(t)
	records := runWithCuts(t, r, kind, &pausingModel{lineUpCase: c})
	if len(records) != 2 || !strings.HasPrefix(records[0].Detail, "it could not be resumed: ") || truth(records[1].Pass) != "true" {
		t.Fatalf("want an attempt that is not resumed and one that passes, got %+v\n%s", records, r.Must("trajectory", "s", "a", "t", "0"))
	}
	t.Log(records[0].Detail)
}

func replayOnlyAttempt(r *rig.Rig) scorer.Record {
	result := r.Start("replay", "s", "--json").WaitFor(agentWait)
	if result.Code != 0 {
		r.T.Fatalf("replay: exit status %d\n%s%s", result.Code, result.Stdout, result.Stderr)
	}
	r.T.Logf("the replay: %s", result.Stdout)
	var replay struct{ Run string }
	r.Check(json.Unmarshal([]byte(result.Stdout), &replay))
	return onlyRecord(r, recordsOf(r, replay.Run), "t")
}
