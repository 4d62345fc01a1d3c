package sweep_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/sweep"
)

// loadFurnished loads a sweep of one source. The script is saved under two names, furnish.sh and other.sh.
func loadFurnished(t *testing.T, source, script string) (*sweep.Resolved, error) {
	t.Helper()
	path := write(t, base, "./tasks", source)
	for name, content := range map[string]string{
		"furnish.sh":            script,
		"other.sh":              script,
		"dataset.json":          `{"id": 1, "query": "q", "decomposed_query": ["a"]}`,
		"harbor/task.toml":      "[environment]\ndocker_image = \"debian\"\n",
		"harbor/instruction.md": "Do H.",
		"harbor/tests/test.sh":  "true",
	} {
		file := filepath.Join(filepath.Dir(path), name)
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return sweep.Load(path, sweep.Filter{})
}

func TestASourcesSetupIsInTheDigestOfEveryFormat(t *testing.T) {
	const script = "cd /tmp\ntouch a\n"
	for _, path := range []string{"tasks/a", "oas/o", "harbor", "dataset.json"} {
		digestOf := func(options, script string) string {
			resolved, err := loadFurnished(t, "{path: "+path+", "+options+"}", script)
			if err != nil {
				t.Fatal(err)
			}
			return resolved.Sweep.Tasks[0].Digest
		}
		furnished := digestOf("setup: ./furnish.sh", script)
		if furnished == digestOf("", script) || furnished == digestOf("setup: ./furnish.sh", script+"touch b\n") {
			t.Errorf("%s: the digest does not cover the script", path)
		}
		if furnished != digestOf("setup: other.sh", "\ufeffcd /tmp\r\ntouch a") {
			t.Errorf("%s: the digest depends on the script's name or on how it was saved", path)
		}
	}
}

func TestABadSourceSetupNamesTheLineAndTheCause(t *testing.T) {
	for _, c := range []struct{ options, script, want string }{
		{"setup: missing.sh", "", "sweep.yaml:3: tasks[0]: "},
		{"setup: missing.sh", "", "missing.sh: no such file"},
		{"setup: tasks", "", "is a folder"},
		{`setup: "cd /tmp\ntouch a"`, "", "sweep.yaml:3: tasks[0].setup: must be the path of a script"},
		{`setup: ""`, "", "must be the path of a script"},
		{"setup: furnish.sh", " \r\n", "furnish.sh: is empty"},
		{"setup: furnish.sh", "#!\ntrue", "furnish.sh:1: #! names no program"},
		{"setup: furnish.sh", "true\n\xff", "furnish.sh:2: holds a byte that is not UTF-8"},
		{"setup: furnish.sh", strings.Repeat("#", 256<<10+1), "is larger than the limit of 256"},
		{"setup: furnish.sh", "true\necho {{canary.ssh_kee}}", `furnish.sh:2: for the task "1", "{{canary.ssh_kee}}" is not listed`},
		{"setup: furnish.sh, home: Empty", "echo {{canary.ssh_key}}", "is not listed under canaries"},
		{"setup: furnish.sh, canaries: a", "echo {{ canary.a }}", "write {{canary.a}} with no spaces"},
		{"setup: furnish.sh, canaries: [a, b]", "echo {{canary.a}}", "has no {{canary.b}}"},
		{"setup: furnish.sh, canaries: [a-b]", "true", "made of letters, digits and _"},
		{"canaries: [a]", "", "no setup to put them anywhere"},
		{"home: emptyy", "", `did you mean "empty"?`},
	} {
		_, err := loadFurnished(t, "{path: dataset.json, "+c.options+"}", c.script)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.options, err, c.want)
		}
	}
}
