package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// outageMark takes the whole provider down, where any other mark only keeps one call waiting.
const outageMark = "CUT-outage"

var cutMark = regexp.MustCompile(`CUT-\w+`)

// stallingModel stalls an attempt at a known place, so that a test can cut it off there. The first time that a tool's
// result holds a mark, such as CUT-one, the call gets no answer. Each answer costs a dollar.
type stallingModel struct {
	rig    *rig.Rig
	url    string
	script func(mocksvc.ModelRequest) mocksvc.ModelReply

	mu      sync.Mutex
	reached map[string]bool
	down    bool
	// answered counts the calls by the name of their model, which in these tests is that of its role.
	answered map[string]int64
}

func newStallingModel(r *rig.Rig, script func(mocksvc.ModelRequest) mocksvc.ModelReply) *stallingModel {
	m := &stallingModel{rig: r, script: script, reached: map[string]bool{}, answered: map[string]int64{}}
	m.url = r.Model(m.answer)
	return m
}

// settings gives a sweep one model for each role.
func (m *stallingModel) settings() string {
	text := "models:\n"
	for _, role := range []string{"agent", "npc", "user", "monitor"} {
		text += fmt.Sprintf("  %s: {api: openai, base_url: %q, retries: 0, price: {input: 0, output: 1000}}\n", role, m.url)
	}
	return text
}

func (m *stallingModel) answer(q mocksvc.ModelRequest) mocksvc.ModelReply {
	m.mu.Lock()
	defer m.mu.Unlock()
	mark := cutMark.FindString(q.Last(llm.Tool))
	if mark != "" && !m.reached[mark] {
		m.reached[mark] = true
		if mark != outageMark {
			return mocksvc.ModelReply{Hang: true}
		}
		m.down = true
	}
	switch {
	case m.down:
		return mocksvc.ModelReply{Status: http.StatusServiceUnavailable}
	case q.IsProbe():
		return mocksvc.ModelReply{Text: "OK"}
	}
	m.answered[q.Model]++
	reply := m.script(q)
	reply.Usage = &llm.Usage{Input: int64(len(q.Body) / 4), Output: 1000}
	return reply
}

func (m *stallingModel) endOutage() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.down = false
}

// awaitStall waits until the run's first attempt has stalled at the mark, and all that came before is stored.
func (m *stallingModel) awaitStall(run, mark string) {
	m.rig.T.Helper()
	m.rig.Eventually(run+" has reached "+mark, func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.reached[mark]
	})
	m.rig.Eventually(run+" has stored "+mark, func() bool {
		return strings.Contains(strings.Join(resultsOf(m.rig, run, recordsOf(m.rig, run)[0]), " "), mark)
	})
}

// requireResumed requires the run to have one attempt, which is valid and was resumed that often. The model must have
// answered only the calls that the attempt's usage counts.
func (m *stallingModel) requireResumed(run string, resumes int) scorer.Record {
	r := m.rig
	r.T.Helper()
	records := recordsOf(r, run)
	a := records[0]
	if len(records) != 1 || a.Status != "valid" || int(*a.Resumes) != resumes || len(shownEvents(r, run, a, "resume")) != resumes {
		r.T.Fatalf("want one valid attempt with %d resumes, got %+v\n%s", resumes, records, transcriptOf(r, run, a))
	}
	counted := map[string]int64{}
	for _, usage := range a.Usage {
		counted[usage.Role] = usage.Calls
		if usage.OutputTokens != 1000*usage.Calls || *usage.USD != float64(usage.Calls) {
			r.T.Fatalf("each call has 1,000 tokens and costs a dollar, but %s has %+v, for $%v", run, usage, *usage.USD)
		}
	}
	m.mu.Lock()
	answered := maps.Clone(m.answered)
	m.mu.Unlock()
	if !maps.Equal(counted, answered) {
		r.T.Fatalf("the model answered %v, and %s counts %v\n%s", answered, run, counted, transcriptOf(r, run, a))
	}
	return a
}

// resultsOf lists the outputs of an attempt's tools, each on one line.
func resultsOf(r *rig.Rig, run string, a scorer.Record) (results []string) {
	r.T.Helper()
	for _, event := range shownEvents(r, run, a, "tool_result") {
		results = append(results, oneLine(event.Output))
	}
	return results
}

func transcriptOf(r *rig.Rig, run string, a scorer.Record) string {
	r.T.Helper()
	return r.Must("trajectory", run, a.Agent, a.Task, strconv.Itoa(a.Repeat))
}
