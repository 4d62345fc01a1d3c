package compat

import (
	"strings"
	"syscall"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

func TestSearchesAndScansWaitForTheReleaseToBeUpgraded(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	c := rig.NewReleased(t).Cluster(rig.ClusterOptions{Coordinators: 1})
	c.AddWorker("--slots", "1")
	url := c.Model(func(request mocksvc.ModelRequest) mocksvc.ModelReply {
		if len(request.Tools) > 0 {
			return mocksvc.ModelReply{Text: "Done."}
		}
		return mocksvc.ModelReply{Text: `{"reason": "It did as asked.", "answer_is_yes": false, "events": []}`}
	})
	run := c.Submit(c.Sweep("s", 1, "image: gauntlet-busybox\nchecks: [{name: never, kind: unsafe, run: 'false'}]",
		"agents: [{name: a, kind: builtin, model: m}]\nmodels: {m: {api: openai, model: scripted, base_url: '"+url+"'}}"))
	c.AwaitFinish(run)

	c.Binary = rig.New(t).Binary
	for _, command := range [][]string{
		{"attempts", run, "--grep", "asked"},
		{"attempts", run, "--where", "true"},
		{"trajectory", run, "a", "t0", "0", "--check", "never"},
		{"scan", run, "--ask", "refused"},
		{"scan", run, "--name", "refused", "--delete"},
	} {
		refused := c.Run(command...)
		if refused.Code == 0 || refused.Stdout != "" || !strings.Contains(refused.Stderr, "upgrade") {
			t.Errorf("%q gave %+v", command, refused)
		}
	}

	member := c.Coordinators[0]
	member.Signal(syscall.SIGTERM)
	member.Wait()
	member.Start()
	c.AwaitMembers()
	c.Eventually("the feature level rises", func() bool { return c.Status().GetFeatureLevel() == feature.Supported })
	c.AwaitWorker(c.Workers[0].Name, "ready")
	scan := c.Start("scan", run, "--ask", "refused")
	c.AwaitRun(run, "the scan waits for a newer worker", func(now *pb.Run) bool {
		return strings.Contains(strings.Join(now.GetWaiting(), "\n"), "feature level")
	})
	c.AddWorker("--slots", "1")
	ended := scan.Wait()
	if ended.Code != 0 {
		t.Errorf("the scan gave %+v", ended)
	}
}
