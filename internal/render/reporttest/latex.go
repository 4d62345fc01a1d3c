package reporttest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// misfit matches what LaTeX logs, without failing, about text that is lost or runs off the page.
var misfit = regexp.MustCompile(`(?m)^.*(Overfull|Float too large|Missing character|multiply defined).*$`)

// CompileLaTeX runs the real pdflatex on main.tex among the files, and returns the text of the PDF with its spacing made
// single. It fails the test if anything does not fit.
func CompileLaTeX(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	run := func(program string, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "TEXMFVAR="+dir)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s, which `scripts/setup.sh test` installs: %v\n%s", program, err, out[max(0, len(out)-2000):])
		}
		return string(out)
	}
	run("pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "main.tex")
	log, err := os.ReadFile(filepath.Join(dir, "main.log"))
	if err != nil {
		t.Fatal(err)
	}
	faults := misfit.FindAll(log, 5)
	if faults != nil {
		t.Errorf("pdflatex logged %q", faults)
	}
	return strings.Join(strings.Fields(run("pdftotext", "-raw", "main.pdf", "-")), " ")
}
