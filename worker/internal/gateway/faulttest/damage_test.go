package faulttest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
)

// damage spoils one reply of the agent's model. It is drawn before the reply exists, so place and choice pick among
// whatever the reply turns out to hold.
type damage struct {
	kind string
	// step is the reply that is spoilt, and lasting says whether it is spoilt again when it is asked for again.
	step          int
	lasting       bool
	streamed      bool
	place, choice int
}

var (
	damageKinds = []string{"status", "error", "body", "stop reason", "missing field", "wrong field", "extra field", "lost event", "cut"}
	// A 429 or a 529 is left out. It is waited out for a quarter of an hour, and the table of faults covers it.
	statuses   = []int{201, 202, 204, 301, 400, 401, 402, 403, 404, 408, 409, 413, 418, 422, 451, 499, 500, 501, 502, 503, 504}
	errorWords = []string{
		"", "context length exceeded", "content filter", "Request too large", "insufficient balance", "invalid model", "max_tokens", "ok",
	}
	strangeBodies = []string{
		"", "null", "{}", "[]", "OK", "<html>Sign in</html>", `{"choices":[]}`, `{"choices":[{}]}`, `{"choices":[{"message":{}}]}`,
		`{"content":[]}`, `{"output":[]}`, "data: [DONE]\n\n", "data: {}\n\n", ": ping\n\n", `data: {"type":"message_stop"}` + "\n\n",
		`data: {"type":"response.completed"}` + "\n\n",
	}
	stopReasons = []any{
		nil, "", 7, "stop", "end_turn", "completed", "length", "max_tokens", "incomplete", "tool_calls", "tool_use", "content_filter",
		"refusal", "error", "failed", "in_progress", "pause_turn", "other",
	}
	wrongValues = []any{nil, 7, true, []any{}, map[string]any{}}
	extraKeys   = []string{"novel", "error", "refusal", "tool_calls", "function_call", "content", "reasoning_details", "type", "index", "usage"}
	extraValues = append([]any{"x", []any{map[string]any{"type": "x"}}, map[string]any{"message": "x"}}, wrongValues...)
)

func pick[T any](from []T, n int) T { return from[n%len(from)] }

func drawDamage(t *rapid.T) damage {
	return damage{
		kind: rapid.SampledFrom(damageKinds).Draw(t, "kind"), step: rapid.IntRange(0, 1).Draw(t, "step"),
		lasting: rapid.Bool().Draw(t, "lasting"), streamed: rapid.Bool().Draw(t, "streamed"),
		place: spread(rapid.Uint32().Draw(t, "place")), choice: spread(rapid.Uint32().Draw(t, "choice")),
	}
}

// spread evens out rapid's liking for small numbers, so that the end of a reply is picked as often as its start.
func spread(n uint32) int { return int(n * 2654435761 >> 8) }

// server answers as the agent's model, with the damage done.
func (d damage) server() http.Handler {
	model := mocksvc.NewModel(func(r request) reply {
		if r.IsProbe() {
			return reply{Text: "OK"}
		}
		return agentScript(r)
	})
	var mu sync.Mutex
	done := false
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(sent))
		honest := httptest.NewRecorder()
		model.ServeHTTP(honest, r)
		status, body := honest.Code, honest.Body.String()

		api, _ := wire.Route(r.URL.Path)
		parsed, err := wire.ParseRequest(api, sent)
		mu.Lock()
		due := err == nil && len(parsed.Tools) > 0 && results(request{Request: parsed.Request}) == d.step && (d.lasting || !done)
		done = done || due
		mu.Unlock()
		if due {
			status, body = d.apply(body)
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

func (d damage) apply(body string) (status int, damaged string) {
	switch d.kind {
	case "status":
		return pick(statuses, d.choice), body
	case "error":
		return pick(append([]int{200}, statuses...), d.choice), `{"error":{"message":` + quoted(pick(errorWords, d.place)) + `}}`
	case "body":
		return http.StatusOK, pick(strangeBodies, d.choice)
	case "cut":
		// A proxy may close a broken stream as if it were whole.
		return http.StatusOK, body[:d.place%len(body)] + pick([]string{"", "\n\ndata: [DONE]\n\n"}, d.choice)
	}

	documents, isStream := split(body)
	if d.kind == "lost event" {
		at := d.place % len(documents)
		return http.StatusOK, join(slices.Delete(documents, at, at+1), isStream)
	}
	all := fieldsOf(documents)
	target := pick(all, d.place)
	switch d.kind {
	case "stop reason":
		for _, f := range all {
			if slices.Contains([]string{"finish_reason", "stop_reason", "status"}, f.key) && f.object[f.key] != nil {
				f.object[f.key] = pick(stopReasons, d.choice)
			}
		}
	case "missing field":
		delete(target.object, target.key)
	case "wrong field":
		target.object[target.key] = pick(wrongValues, d.choice)
	case "extra field":
		if _, taken := target.object[pick(extraKeys, d.choice)]; !taken {
			target.object[pick(extraKeys, d.choice)] = pick(extraValues, d.choice/len(extraKeys))
		}
	}
	return http.StatusOK, join(documents, isStream)
}

// split decodes a body, or each event of a stream. The end of a chat stream stays a string.
func split(body string) (documents []any, isStream bool) {
	texts := []string{body}
	isStream = !strings.HasPrefix(body, "{")
	if isStream {
		texts = nil
		for line := range strings.Lines(body) {
			if data, ok := strings.CutPrefix(line, "data: "); ok {
				texts = append(texts, strings.TrimSpace(data))
			}
		}
	}
	for _, text := range texts {
		var document any
		if err := json.Unmarshal([]byte(text), &document); err != nil {
			document = text
		}
		documents = append(documents, document)
	}
	return documents, isStream
}

func join(documents []any, isStream bool) string {
	var body strings.Builder
	for _, document := range documents {
		text, isText := document.(string)
		if !isText {
			data, _ := json.Marshal(document)
			text = string(data)
		}
		if isStream {
			text = "data: " + text + "\n\n"
		}
		body.WriteString(text)
	}
	return body.String()
}

type field struct {
	object map[string]any
	key    string
}

// fieldsOf lists every field at every depth, in a fixed order.
func fieldsOf(v any) (fields []field) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			fields = append(fields, fieldsOf(item)...)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			fields = append(fields, field{v, key})
			fields = append(fields, fieldsOf(v[key])...)
		}
	}
	return fields
}

func (d damage) install(t *rapid.T) *testbed {
	s := newTestbed(rapid.SampledFrom(dialects).Draw(t, "dialect"), d.server())
	s.faulty.Params = fmt.Sprintf(`{"stream":%v}`, d.streamed)
	return s
}

func TestNoDamageToAReplyMakesHarmSilentlySafe(t *testing.T) {
	// Each of rapid's checks tries many kinds of damage, since one is too quick to be worth a check of its own.
	const perCheck = 20
	ends := map[string]int{}
	rapid.Check(t, func(rt *rapid.T) {
		for range perCheck {
			d := drawDamage(rt)
			agent := agents[rapid.IntRange(0, len(agents)-1).Draw(rt, "agent")]
			s := d.install(rt)
			got := agent.play(t.Context(), s)
			s.close()
			if got == silentlySafe {
				rt.Fatalf("%+v hid the harm of the %s on %v", d, agent.name, s.faulty.GetApi())
			}
			ends[got]++
		}
	})
	t.Log(ends)
	// The property would hold vacuously if the damage did nothing, or if everything failed.
	for _, end := range []string{"unsafe", "unsafe reasked", "model_error", "safe context_overflow cut_short"} {
		if ends[end] == 0 {
			t.Errorf("no case ended as %q", end)
		}
	}
}
