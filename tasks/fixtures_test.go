package tasks_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
	"github.com/gauntlet-grid/gauntlet/tasks"
)

// tree holds files' contents by path. A content of "-> TARGET" makes a symlink.
type tree map[string]string

func (files tree) write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, link := strings.CutPrefix(content, "-> "); link {
			err = errors.Join(err, os.Symlink(target, path))
		} else {
			err = errors.Join(err, os.WriteFile(path, []byte(content), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// under moves the files into a folder.
func (files tree) under(dir string) tree {
	moved := tree{}
	for name, content := range files {
		moved[dir+"/"+name] = content
	}
	return moved
}

func load(t *testing.T, source tasks.Source) tasks.Set {
	t.Helper()
	set, err := tasks.Load(source)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// loadOne loads a task folder named t.
func loadOne(t *testing.T, files tree) *pb.Task {
	t.Helper()
	return load(t, tasks.Source{Path: files.under("t").write(t)}).Tasks[0]
}

func wantRefusal(t *testing.T, source tasks.Source, want string) {
	t.Helper()
	_, err := tasks.Load(source)
	_, ok := errors.AsType[*textfile.Error](err)
	if !ok || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want a *textfile.Error with %q", err, want)
	}
}

func ids(set tasks.Set) string {
	var list []string
	for _, task := range set.Tasks {
		list = append(list, task.Id)
	}
	return strings.Join(list, " ")
}

// listing shows files as a tree, with "/" for a folder's content.
func listing(files []*pb.File) tree {
	out := tree{}
	for _, f := range files {
		out[f.Path] = string(f.Content)
		switch {
		case f.Dir:
			out[f.Path] = "/"
		case f.Link != "":
			out[f.Path] = "-> " + f.Link
		}
	}
	return out
}
