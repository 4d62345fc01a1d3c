package client_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/client"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
)

func TestAttemptsGoOnThroughARestart(t *testing.T) {
	dir := t.TempDir()
	member := startCoordinator(dir, "127.0.0.1:0")
	defer func() { member.Close() }()
	c := must(client.Dial([]string{member.Addr()}, filepath.Join(dir, "admin.pem")))
	defer c.Close()

	// The list is larger than anything that the connection buffers, so each restart cuts it.
	const tasks, agents, offset, limit = 200, 100, 10, 19_000
	address, data, err := bundle.Pack(&pb.Task{Id: "t", Turns: []string{"Hello."}})
	if err != nil {
		t.Fatal(err)
	}
	sweep, labels := &pb.Sweep{Name: "s", K: 1, Repeats: 1, MaxInvalid: 1}, map[string]string{"padding": strings.Repeat("x", 2000)}
	for i := range tasks {
		sweep.Tasks = append(sweep.Tasks, &pb.TaskRef{Id: fmt.Sprintf("t%03d", i), Digest: address, Bundle: address, Labels: labels})
	}
	for i := range agents {
		sweep.Agents = append(sweep.Agents, &pb.Agent{Name: fmt.Sprintf("a%03d", i), Digest: "1", Kind: pb.AgentKind_AGENT_KIND_SCRIPT})
	}
	run := must(c.Submit(t.Context(), sweep, map[string][]byte{address: data}, "")).GetRun()

	n := offset
	for attempt, err := range c.Attempts(t.Context(), &pb.ListAttemptsRequest{Run: run, Offset: offset, Limit: limit}) {
		got := attempt.GetKey()
		if err != nil || got.GetAgent() != fmt.Sprintf("a%03d", n/tasks) || got.GetTask() != fmt.Sprintf("t%03d", n%tasks) {
			t.Fatalf("attempt %d is %v, %v", n, got, err)
		}
		n++
		if n == 20 || n == 9000 {
			member.Close()
			member = startCoordinator(dir, member.Addr())
		}
	}
	if n != offset+limit {
		t.Errorf("the list ended at %d", n)
	}
}
