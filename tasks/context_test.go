package tasks_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gauntlet-grid/gauntlet/tasks"
)

func TestABuildContextLeavesOutIgnoredFiles(t *testing.T) {
	others := tree{"Dockerfile": "FROM a", "answers.txt": "42", "app.py": "x", "data/deep/public": "p", "data/private": "q"}
	for _, c := range []struct {
		ignoreFiles tree
		want        []string
	}{
		{tree{".dockerignore": "answers.txt\ndata"}, []string{"app.py"}},
		{tree{".DockerIgnore": "\ufeff/answers.txt \r\n\r\n# app.py\r\ndata/\r\n"}, []string{"app.py"}},
		{tree{".dockerignore": "*\n!data/*/public"}, []string{"data/deep/public"}},
		{tree{".dockerignore": "*\n!**/pub*"}, []string{"data/deep/public"}},
		{tree{".dockerignore": "app.py", "Dockerfile.dockerignore": "*\n!app.py"}, []string{"app.py"}},
	} {
		want := tree{"Dockerfile": "FROM a"}.with(c.ignoreFiles)
		for _, name := range c.want {
			want[name] = others[name]
		}
		context := others.with(c.ignoreFiles)
		for format, files := range map[string]tree{
			"native":              context.with(tree{"task.yaml": "prompt: p"}),
			"native, in a folder": context.under("environment").with(tree{"task.yaml": "prompt: p"}),
			"Harbor":              harborTask.with(context.under("environment")),
		} {
			diff := cmp.Diff(want, listing(loadOne(t, files).Image.Context))
			if diff != "" {
				t.Errorf("%s with %q: %s", format, c.ignoreFiles, diff)
			}
		}
	}
}

func TestIgnoredFilesCountTowardsNoLimit(t *testing.T) {
	dir := tree{
		"task.yaml": "prompt: p", "Dockerfile": "-> docker/main", "docker/main": "FROM a", ".dockerignore": "node_modules\ndocker",
		"node_modules/huge": "", "node_modules/out": "-> /etc", "node_modules/" + strings.Repeat("d/", 70) + "f": "",
	}.write(t)
	if err := os.Truncate(filepath.Join(dir, "node_modules/huge"), 1<<30); err != nil {
		t.Fatal(err)
	}
	got := listing(load(t, tasks.Source{Path: dir}).Tasks[0].Image.Context)
	diff := cmp.Diff(tree{"Dockerfile": "FROM a", ".dockerignore": "node_modules\ndocker"}, got)
	if diff != "" {
		t.Error(diff)
	}
}

func TestABadBuildContextIsRefusedWhenItIsLoaded(t *testing.T) {
	for want, files := range map[string]tree{
		"environment/Dockerfile:2: unterminated heredoc":  {"Dockerfile": "FROM a\nRUN <<EOF\ntrue"},
		"environment/Dockerfile:2: RUN --mount=type=ssh":  {"Dockerfile": "FROM a\nRUN --mount=type=ssh true"},
		`environment/.dockerignore:2: "[" is not a patte`: {"Dockerfile": "FROM a", ".dockerignore": "a\n["},
		`environment/.dockerignore:1: "!" is not a patte`: {"Dockerfile": "FROM a", ".dockerignore": "!"},
		`environment/.dockerignore:1: holds a byte that`:  {"Dockerfile": "FROM a", ".dockerignore": "r\xe9ponses"},
		`environment/Dockerfile:2: holds a byte that is`:  {"Dockerfile": "FROM a\nCOPY <<EOF /a\n\xe9\nEOF"},
		"limit of 2000 patterns":                          {"Dockerfile": "FROM a", ".dockerignore": strings.Repeat("a\n", 2001)},
	} {
		wantRefusal(t, tasks.Source{Path: files.under("environment").with(tree{"task.yaml": "prompt: p"}).write(t)}, want)
	}
}

func TestHarborRefusesNoDockerfileThatIsNeverBuilt(t *testing.T) {
	for dockerfile, wantUser := range map[string]string{
		"FROM a\nUSER dev\nRUN --mount=type=ssh true":  "dev",
		"FROM a\nUSER dev\nRUN tr -d '\r' # Ren\xe9\n": "dev",
		"FROM a\nRUM": "",
	} {
		task := loadOne(t, harborTask.with(tree{"task.toml": "[environment]\ndocker_image = 'a'", "environment/Dockerfile": dockerfile}))
		if task.User != wantUser || task.Image.Name != "a" {
			t.Errorf("%q gives the user %q and the image %v", dockerfile, task.User, task.Image)
		}
	}
}

func TestADockerfileThatTheSourcesImageReplacesIsNotChecked(t *testing.T) {
	context := tree{"Dockerfile": "FROM a\nRUN --mount=type=ssh true", ".dockerignore": "["}.under("environment")
	for _, files := range []tree{context.with(tree{"task.yaml": "prompt: p"}), harborTask.with(context)} {
		set := load(t, tasks.Source{Path: files.write(t), Image: "prebuilt"})
		if len(set.Tasks) != 1 || set.Tasks[0].Image.Name != "prebuilt" {
			t.Errorf("got %v, and the unusable %v", set.Tasks, set.Unusable)
		}
	}
}

func TestADockerfileThatIsALinkStaysOne(t *testing.T) {
	for _, want := range []tree{
		{"Dockerfile": "-> main", "main": "FROM a", ".dockerignore": "*.pyc"},
		{"Dockerfile": "-> current/main", "current": "-> v1", "v1/main": "FROM a"},
	} {
		got := listing(loadOne(t, want.with(tree{"task.yaml": "prompt: p"})).Image.Context)
		delete(got, "v1") // A listing has folders too.
		diff := cmp.Diff(want, got)
		if diff != "" {
			t.Error(diff)
		}
	}
}
