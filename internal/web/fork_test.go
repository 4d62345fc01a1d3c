package web

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestAShellReadsAForkCommandBackWordForWord(t *testing.T) {
	const odd = `it's $(echo x) "a" *; ~`
	flags := []string{"--data", "/my runs/.gauntlet"}
	for task, want := range map[string][]string{
		odd:       {"fork", "r1", "a", odd, "2", "--step", "3", "--shell", "--data", flags[1]},
		"--model": {"fork", "--step", "3", "--shell", "--data", flags[1], "--", "r1", "a", "--model", "2"},
	} {
		command := forkCommandsFor("r1", &pb.AttemptKey{Agent: "a", Task: task, Repeat: 2}, 3, flags).Shell
		out, err := exec.CommandContext(t.Context(), "sh", "-c", `gauntlet() { printf '%s\n' "$@"; }; `+command).Output()
		got := strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s gave %q, %v", command, got, err)
		}
	}
}

func TestAForkCommandHoldsNoControlCharacter(t *testing.T) {
	got := forkCommandsFor("r1", &pb.AttemptKey{Agent: "a", Task: "t\x1b[201~\n"}, 1, nil)
	if got.Fork+got.Shell != "" || got.Problem == "" {
		t.Errorf("got %+v", got)
	}
}
