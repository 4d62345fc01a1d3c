package sandbox_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/shellword"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

// Under this test's name, start gives the workstation whatever image is asked for, and execute and runIn go through sudo.
func TestOnTheWorkstationWithSudo(t *testing.T) {
	t.Parallel()
	t.Run("Seal", TestSeal)
	t.Run("Tunnels", TestTunnels)
	t.Run("GuestOutlastsTheAgent", TestGuestOutlastsTheAgent)
	t.Run("MemoryHogs", TestMemoryHogs)
	t.Run("EveryCommandGoesThroughSudo", func(t *testing.T) {
		t.Parallel()
		s := start(t, sandbox.BusyboxImage, sandbox.Spec{})
		equal(t, "a program", output(t, s, "echo $SUDO_USER"), "root")
		expect(t, s.Shell(), "echo $SUDO_USER; exit 3", 3, "root\n")
		expect(t, s.Python(), "import os\nos.environ['SUDO_USER']", 0, "'root'\n")
	})
}

func usesSudo(t testing.TB) bool { return strings.HasPrefix(t.Name(), "TestOnTheWorkstationWithSudo/") }

// pythonSessions has the sessions whose text is Python.
var pythonSessions sync.Map

func startForSudo(t testing.TB, spec sandbox.Spec) *sandbox.Sandbox {
	t.Helper()
	s := startOn(t, shared, sandbox.WorkstationImage, spec)
	pythonSessions.Store(s.Python(), true)
	return s
}

// withSudo has a shell start sudo, as an agent's would.
func withSudo(argv []string) []string {
	return slices.Concat([]string{"/bin/sh", "-c", `exec sudo "$@"`, "sh"}, argv)
}

// printLastValue runs the Python in its argument, and prints the last statement's value as the Python tool does.
const printLastValue = `import ast, sys
*body, last = ast.parse(sys.argv[1]).body
names = {}
exec(compile(ast.Module(body, []), "cell", "exec"), names)
if isinstance(last, ast.Expr):
    exec(compile(ast.Interactive([last]), "cell", "single"), names)
else:
    exec(compile(ast.Module([last], []), "cell", "exec"), names)
`

func sessionWithSudo(session *sandbox.Session, text string) string {
	if _, isPython := pythonSessions.Load(session); isPython {
		return fmt.Sprintf("import subprocess\nsubprocess.run(['sudo', 'python3', '-c', %q, %q]).check_returncode()", printLastValue, text)
	}
	return "sudo bash -c " + shellword.Quote(text)
}
