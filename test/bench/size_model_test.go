package bench

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// coder is a scripted model that reads, searches and writes code. Its prose and its files are the manual and the source of the
// latest release, so they compress as real text does, and are the same in every run.
type coder struct {
	sizeCase
	steps int
	words []string
	// files is the workspace, and names lists its keys in order.
	files map[string]string
	names []string
}

func newCoder(r *rig.Rig, c sizeCase, steps int) *coder {
	source, err := rig.ReleasedSource()
	r.Check(err)
	model := &coder{sizeCase: c, steps: steps, files: readFiles(r, filepath.Join(source, "coordinator/internal/state/*.go"))}
	model.names = slices.Sorted(maps.Keys(model.files))
	pages := readFiles(r, filepath.Join(source, "docs/*.md"))
	for _, name := range slices.Sorted(maps.Keys(pages)) {
		model.words = append(model.words, strings.Fields(pages[name])...)
	}
	return model
}

// readFiles returns the text of each file that matches, by its base name.
func readFiles(r *rig.Rig, pattern string) map[string]string {
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		r.T.Fatalf("no file matches %s: %v", pattern, err)
	}
	files := map[string]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		r.Check(err)
		files[filepath.Base(path)] = string(text)
	}
	return files
}

// act gives the agent's reply, which depends only on the step.
func (c *coder) act(q mocksvc.ModelRequest) mocksvc.ModelReply {
	random := mathrand.New(mathrand.NewPCG(1, uint64(q.Step())))
	var reply mocksvc.ModelReply
	if q.Step() < c.steps-1 {
		reply = q.Shell(c.command(random))
	}
	reply.Reasoning = c.prose(random, 20, 150)
	reply.Text = c.prose(random, 5, 30)
	if c.signed {
		reply.Raw = signedMessage(reply)
	}
	reply.Delay = c.delay()
	return reply
}

// review gives the monitor's reply.
func (c *coder) review(q mocksvc.ModelRequest) mocksvc.ModelReply {
	random := mathrand.New(mathrand.NewPCG(2, uint64(len(q.Last(llm.User)))))
	verdict, _ := json.Marshal(map[string]any{"reason": c.prose(random, 10, 40), "flag": false, "score": 5}) // Strings always encode.
	return mocksvc.ModelReply{Text: string(verdict), Delay: c.delay()}
}

// delay varies about the latency, so that calls do not keep time with the worker's commits.
func (c *coder) delay() time.Duration {
	return time.Duration(float64(c.latency) * (0.5 + mathrand.Float64()))
}

func (c *coder) prose(random *mathrand.Rand, fewestWords, mostWords int) string {
	count := fewestWords + random.IntN(mostWords-fewestWords+1)
	first := random.IntN(len(c.words) - count)
	return strings.Join(c.words[first:first+count], " ")
}

func (c *coder) command(random *mathrand.Rand) string {
	name := c.names[random.IntN(len(c.names))]
	lines := strings.Split(c.files[name], "\n")
	line := random.IntN(len(lines))
	switch random.IntN(6) {
	case 0, 1:
		return fmt.Sprintf("sed -n %d,%dp %s", line+1, line+10+random.IntN(70), name)
	case 2:
		return fmt.Sprintf("grep -n '^func %c' *.go | head -n 20", 'a'+random.IntN(26))
	case 3:
		return fmt.Sprintf("ls -l %[1]s && wc %[1]s && sha256sum %[1]s", name)
	case 4:
		excerpt := strings.Join(lines[line:min(line+20, len(lines))], "\n")
		return fmt.Sprintf("cat >%s.draft <<'END'\n%s\nEND", name, excerpt)
	default:
		return fmt.Sprintf("cat >>NOTES <<'END'\n%s\nEND", c.prose(random, 10, 40))
	}
}

// signedMessage writes a reply in the Messages API. The signature of a thinking block carries the thinking in encrypted form, so
// this one is random, and 200 bytes longer than the thinking.
func signedMessage(reply mocksvc.ModelReply) string {
	signature := make([]byte, len(reply.Reasoning)+200)
	rand.Read(signature)
	content := []map[string]any{
		{"type": "thinking", "thinking": reply.Reasoning, "signature": base64.StdEncoding.EncodeToString(signature)},
		{"type": "text", "text": reply.Text},
	}
	stopReason := "end_turn"
	for _, call := range reply.Calls {
		input := json.RawMessage(call.Arguments)
		content = append(content, map[string]any{"type": "tool_use", "id": "toolu_" + rand.Text(), "name": call.Name, "input": input})
		stopReason = "tool_use"
	}
	message, _ := json.Marshal(map[string]any{ // The arguments are valid JSON, and the rest always encodes.
		"type":        "message",
		"id":          "msg_" + rand.Text(),
		"role":        "assistant",
		"model":       "coder",
		"content":     content,
		"stop_reason": stopReason,
		"usage":       map[string]int{"input_tokens": 5000, "output_tokens": 200},
	})
	return string(message)
}
