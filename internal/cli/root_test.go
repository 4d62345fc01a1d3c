package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// gauntlet runs one command in this process.
func gauntlet(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	code = Main(t.Context(), args, strings.NewReader(""), &out, &errs)
	return code, out.String(), errs.String()
}

func TestEveryCommandsHelpHasAnExample(t *testing.T) {
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		code, help, _ := gauntlet(t, append(strings.Fields(cmd.CommandPath())[1:], "--help")...)
		_, examples, _ := strings.Cut(help, "Examples:")
		if code != exitDone || cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) || examples == "" {
			t.Errorf("`%s --help` exits %d and needs a summary and an example of that command:\n%s", cmd.CommandPath(), code, help)
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(newApp(nil, nil, nil).rootCommand())
}

func TestVersionGoesToStdout(t *testing.T) {
	code, stdout, stderr := gauntlet(t, "--version")
	if code != exitDone || !strings.HasPrefix(stdout, "gauntlet ") || stderr != "" {
		t.Errorf("got exit %d, stdout %q, stderr %q", code, stdout, stderr)
	}
}

func TestCompletionPrintsAScript(t *testing.T) {
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		code, stdout, _ := gauntlet(t, "completion", shell)
		if code != exitDone || !strings.Contains(stdout, "__complete") {
			t.Errorf("%s: exit %d, script %.80q", shell, code, stdout)
		}
	}
}

func TestBadUsageExitsTwo(t *testing.T) {
	for _, args := range [][]string{{"--nope"}, {"nope"}, {"completion", "nope"}, {"completion", "bash", "--log-level", "loud"}} {
		code, stdout, stderr := gauntlet(t, args...)
		if code != exitUsage || stdout != "" || !strings.Contains(stderr, args[len(args)-1]) {
			t.Errorf("%q: exit %d, stdout %q, stderr %q", args, code, stdout, stderr)
		}
	}
}

func TestFlagsWinOverVariables(t *testing.T) {
	t.Setenv("GAUNTLET_DATA", "from-variable")
	t.Setenv("GAUNTLET_COORDINATOR", "a:1,b:2")
	a := newApp(nil, nil, nil)
	flags := a.rootCommand().PersistentFlags()
	if err := flags.Parse([]string{"--data", "from-flag"}); err != nil {
		t.Fatal(err)
	}
	err := a.configure(flags)
	if err != nil || a.config.Data != "from-flag" || strings.Join(a.config.Coordinators, " ") != "a:1 b:2" {
		t.Errorf("got data %q, coordinators %q, error %v", a.config.Data, a.config.Coordinators, err)
	}
}
