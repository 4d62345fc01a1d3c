package compat

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// The release does not record what a resume needs.
func TestAnAttemptThatWasCutOffUnderTheReleaseIsToppedUp(t *testing.T) {
	rig.NeedContainers(t)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			r := rig.NewReleased(t)
			gate := r.Gate()
			url := r.Model(func(request mocksvc.ModelRequest) mocksvc.ModelReply {
				if request.Step() == 0 {
					return request.Shell("touch done")
				}
				gate.Pass()
				return mocksvc.ModelReply{Text: "Done."}
			})
			sweep := r.Sweep("s", 1, "image: gauntlet-busybox\nchecks: [{name: done, kind: success, run: test -f done}]",
				fmt.Sprintf("models: {m: {api: openai, base_url: %q, model: scripted}}\nagents: [{name: a, kind: builtin, model: m}]", url))
			cut := r.Start("run", sweep)
			gate.Await(1)
			r.Eventually("the command's result is stored", func() bool {
				return strings.Contains(r.Must("trajectory", "s", "a", "t0", "0", "--json"), `"tool_result"`)
			})
			cut.Signal(signal)
			cut.Wait()
			gate.Open()

			r.Binary = rig.New(t).Binary
			r.Must("run", sweep)
			var got []string
			for line := range strings.Lines(r.Must("attempts", "s", "--json")) {
				record := gjson.Parse(line)
				got = append(got, fmt.Sprintf("%s, %d resumes", record.Get("cause"), record.Get("resumes").Int()))
			}
			if !slices.Equal(got, []string{"interrupted, 0 resumes", "finished, 0 resumes"}) {
				t.Errorf("the attempts are %q", got)
			}
		})
	}
}
