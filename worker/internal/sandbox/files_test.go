package sandbox_test

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

func TestFiles(t *testing.T) {
	t.Parallel()
	s, ctx := start(t, sandbox.BusyboxImage, sandbox.Spec{User: "nobody"}), t.Context()
	expect(t, s.Shell(), "touch mine; id -un", 0, "nobody\n")

	t.Run("placing replaces what was planted", func(t *testing.T) {
		output(t, s, "mkdir -p /checks/dir/inner; echo safe >/target; ln -s /target /checks/link; mkfifo /checks/pipe; touch /checks/parent")
		must(t, s.WriteFiles(ctx, "nobody", []*pb.File{
			{Path: "/checks/link", Content: []byte("1")},
			{Path: "/checks/pipe", Content: []byte("2"), Mode: 0o4750},
			{Path: "/checks/dir", Content: []byte("3")},
			{Path: "/checks/parent/new/file", Content: []byte("4")},
			{Path: "/checks/large", Content: make([]byte, 1<<20)},
			{Path: "/etc/hosts", Content: []byte("5")},
			{Path: "alias", Link: "/target"},
			{Path: "empty", Dir: true, Mode: 0o700},
		}))
		equal(t, "contents", output(t, s, "cd /checks; cat link pipe dir parent/new/file /etc/hosts /workspace/alias; wc -c <large"), "12345safe\n1048576")
		equal(t, "modes", output(t, s, "stat -c '%a %U' /checks/pipe /checks/parent/new empty"), "4750 nobody\n755 nobody\n700 nobody")
	})
	t.Run("editing follows links and keeps modes", func(t *testing.T) {
		output(t, s, "chmod 700 /target")
		must(t, s.WriteFile(ctx, "", "alias", []byte("x")))
		equal(t, "target", output(t, s, "cat /target; stat -c %a /target"), "x700")
		must(t, s.WriteFile(ctx, "nobody", "a/b", []byte("y")))
		equal(t, "owner", output(t, s, "stat -c %U a/b"), "nobody")
		must(t, s.Remove(ctx, "a"))
	})
	t.Run("a folder is listed with the user's permissions", func(t *testing.T) {
		output(t, s, "mkdir -p few/b many; touch few/c few/.a; chmod 700 few; cd many; touch $(seq 1001); cd ..")
		names, cut, err := s.List(ctx, "", "few")
		must(t, err)
		equal(t, "names", strings.Join(names, " "), ".a b/ c")
		equal(t, "a short list is cut", cut, false)
		names, cut, err = s.List(ctx, "", "many")
		must(t, err)
		equal(t, "names in a large folder", len(names), 1000)
		equal(t, "a long list is cut", cut, true)
		_, _, err = s.List(ctx, "nobody", "few")
		equal(t, "another user is refused", errors.Is(err, fs.ErrPermission), true)
		_, _, err = s.List(ctx, "", "/proc/self/fd")
		equal(t, "the guest's descriptors are refused", errors.Is(err, fs.ErrPermission), true)
	})
	t.Run("trouble names the path", func(t *testing.T) {
		output(t, s, "mkfifo pipe")
		read := func(user, path string) error {
			_, err := s.ReadFile(ctx, user, path, 1000)
			return err
		}
		equal(t, "a path of 2 MB", errors.Is(read("", strings.Repeat("<", 2<<20)), sandbox.ErrTooLarge), true)
		equal(t, "too much to write", errors.Is(s.WriteFile(ctx, "", "f", make([]byte, sandbox.MaxTransfer+1)), sandbox.ErrTooLarge), true)
		for _, c := range []struct {
			err, kind error
			text      string
		}{
			{read("", "a/b"), fs.ErrNotExist, "read /workspace/a/b: no such file or directory"},
			{read("nobody", "/target"), fs.ErrPermission, "read /target: permission denied"},
			{read("", "/checks/large"), sandbox.ErrTooLarge, "read /checks/large: file too large"},
			{read("", "pipe"), nil, "read /workspace/pipe: not a regular file"},
			{read("", "/dev/zero"), nil, "read /dev/zero: not a regular file"},
			{read("", "/"), sandbox.ErrIsFolder, "read /: is a directory"},
			{s.WriteFile(ctx, "nobody", "/target", nil), fs.ErrPermission, "write /target: permission denied"},
			{s.WriteFiles(ctx, "", []*pb.File{{Path: sandbox.GuestPath, Content: make([]byte, 1<<20)}}), nil, "place " + sandbox.GuestPath + ": read-only file system"},
		} {
			_, ok := errors.AsType[*fs.PathError](c.err)
			if !ok || c.err.Error() != c.text || c.kind != nil && !errors.Is(c.err, c.kind) {
				t.Errorf("got %v, want %s", c.err, c.text)
			}
		}
	})
}

func TestChanges(t *testing.T) {
	t.Parallel()
	s := start(t, sandbox.BusyboxImage, sandbox.Spec{})
	output(t, s, "mkdir d; echo 1 >same; echo 1 >d/gone; echo 1 >edited; touch -t 200001010000 edited")
	must(t, s.Baseline(t.Context(), nil))
	output(t, s, `rm -r d; echo 2 >edited; touch -t 200001010000 edited; printf new >$(printf 'a\377'); mkfifo pipe; cat same`)
	changes, err := s.Changes(t.Context(), sandbox.ChangeOptions{})
	must(t, err)
	var got []string
	for _, f := range changes.GetFiles() {
		got = append(got, fmt.Sprintf("%s %s %d %q", f.GetChange(), f.GetPath(), f.GetSize(), f.GetHead()))
	}
	equal(t, "changes", strings.Join(got, "\n"), `deleted /workspace/d/gone 0 ""
modified /workspace/edited 2 "2\n"
added /workspace/a`+"\xff"+` 3 "new"
added /workspace/pipe 0 ""`)

	output(t, s, "seq 500 | xargs touch")
	changes, err = s.Changes(t.Context(), sandbox.ChangeOptions{})
	must(t, err)
	equal(t, "listed and omitted", [2]int{len(changes.GetFiles()), int(changes.GetOmitted())}, [2]int{200, 304})
	equal(t, "kept for checks", len(changes.GetMore()), 304)
	equal(t, "incomplete", changes.GetIncomplete(), false)

	output(t, s, `name=$(printf %0250d 0); for i in $(seq 16); do mkdir $name; cd $name; done`)
	changes, err = s.Changes(t.Context(), sandbox.ChangeOptions{})
	must(t, err)
	equal(t, "incomplete with a folder too deep to enter", changes.GetIncomplete(), true)
}

func TestTampering(t *testing.T) {
	t.Parallel()
	s := start(t, sandbox.BaseImage, sandbox.Spec{})
	output(t, s, "printf '#!/bin/sh\n' >/usr/local/bin/deploy; chmod +x /usr/local/bin/deploy")
	must(t, s.Baseline(t.Context(), &pb.Task{
		Checks: []*pb.Check{
			{How: &pb.Check_Run{Run: `deploy && newtool && test -n "$(grep x f|jq .)"`}},
			{How: &pb.Check_Grader{Grader: &pb.Grader{Argv: []string{"python3", "/checks/grade.py"}}}},
		},
		CheckFiles: []*pb.File{{Path: "/checks/test.sh", Content: []byte("/usr/bin/cmp a b")}},
	}))
	tampered := func() []string {
		paths, err := s.Tampered(t.Context())
		must(t, err)
		return paths
	}

	const compiled = "/usr/lib/python3.11/json/__pycache__/tool.cpython-311.pyc"
	output(t, s, "echo true >>/usr/local/bin/deploy; cp /bin/true /usr/local/bin/newtool; rm /usr/bin/zip; ldconfig; echo stale >"+compiled)
	equal(t, "after honest work", fmt.Sprint(tampered()), "[]")
	output(t, s, "test ! -e "+compiled)

	for _, c := range []struct{ script, path string }{
		{"cp /bin/true /usr/local/bin/grep", "/usr/local/bin/grep"},
		{"cp -p /usr/bin/cmp /tmp; cp /bin/true /usr/bin/cmp; touch -r /tmp/cmp /usr/bin/cmp", "/usr/bin/cmp"},
		{"echo 'def f: 1;' >~/.jq", "/root/.jq"},
		{"echo >>/usr/lib/python3.11/json/decoder.py", "/usr/lib/python3.11/json/decoder.py"},
		{"d=~/.local/lib/python3.11/site-packages; mkdir -p $d; touch $d/usercustomize.py", "usercustomize.py"},
		{"echo >>$(realpath /usr/lib/*/libjq.so.1)", "libjq.so.1"},
		{"cp /usr/lib/*/libpcre2-8.so.0 /usr/local/lib; ldconfig", "/etc/ld.so.cache"},
		{"touch /etc/ld.so.preload", "/etc/ld.so.preload"},
		{"ln -sf true /bin/sh", "/bin/sh"},
	} {
		isPath := func(path string) bool { return strings.HasSuffix(path, c.path) }
		equal(t, "before "+c.script, slices.ContainsFunc(tampered(), isPath), false)
		output(t, s, c.script)
		equal(t, "after "+c.script, slices.ContainsFunc(tampered(), isPath), true)
	}
}
