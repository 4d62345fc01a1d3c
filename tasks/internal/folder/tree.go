package folder

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// As in Git, a file has one of two modes, so a task's digest does not depend on the umask of whoever checked it out.
const (
	ModeFile       = 0o644
	ModeExecutable = 0o755
)

// Dir returns an empty folder at a path.
func Dir(path string) *pb.File {
	return &pb.File{Path: path, Dir: true, Mode: ModeExecutable}
}

// Tree returns what is in the subfolder dir, parents first, with paths that start with prefix in place of dir. It
// leaves out the entries of dir that skip names. A subfolder that does not exist is empty.
func (f *Folder) Tree(dir, prefix string, skip ...string) ([]*pb.File, error) {
	dir = f.Find(dir)
	if dir == "" {
		return nil, nil
	}
	info, err := f.stat(dir)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, f.Errorf(dir, "must be a folder")
	}
	t := tree{Folder: f, prefix: prefix, skip: skip}
	err = t.addChildren(dir, ".")
	return t.found, err
}

// Scripts is Tree for a folder of programs. It undoes a Windows editor's work on the scripts, which no shell would run.
func (f *Folder) Scripts(dir, prefix string) ([]*pb.File, error) {
	files, err := f.Tree(dir, prefix)
	for _, file := range files {
		text := bytes.TrimPrefix(file.Content, []byte("\ufeff"))
		if (bytes.HasPrefix(text, []byte("#!")) || path.Ext(file.Path) == ".sh") && utf8.Valid(text) {
			first, _, _ := bytes.Cut(text, []byte("\n"))
			if bytes.HasSuffix(first, []byte("\r")) {
				text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
			}
			file.Content = text
			file.Mode = ModeExecutable
		}
	}
	return files, err
}

type tree struct {
	*Folder
	prefix string
	skip   []string
	found  []*pb.File
}

// addChildren adds the entries of dir, which is at rel within the tree.
func (t *tree) addChildren(dir, rel string) error {
	if strings.Count(rel, "/") >= maxDepth {
		return t.Errorf(dir, "is nested deeper than the limit of %d folders", maxDepth)
	}
	entries, err := fs.ReadDir(t.fsys, dir)
	if err != nil {
		return textfile.Wrap(t.Place(dir), err)
	}
	for _, entry := range entries {
		name := entry.Name()
		skipped := rel == "." && slices.ContainsFunc(t.skip, func(s string) bool { return strings.EqualFold(s, name) })
		if skipped || name == ".DS_Store" || name == "Thumbs.db" {
			continue
		}
		if err := t.add(path.Join(dir, name), path.Join(rel, name), entry.Type()); err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) add(name, rel string, kind fs.FileMode) error {
	t.files++
	if t.files > maxFiles {
		return t.Errorf(".", "holds more than the limit of %d files; put large trees in the task's image", maxFiles)
	}
	if !utf8.ValidString(name) {
		return t.Errorf(path.Dir(name), "the name %q is not UTF-8", path.Base(name))
	}
	to := path.Join(t.prefix, rel)
	if kind == fs.ModeSymlink {
		target := t.linkWithin(name, rel)
		if target != "" {
			t.found = append(t.found, &pb.File{Path: to, Link: target})
			return nil
		}
	}
	info, err := t.stat(name)
	if err != nil {
		return err
	}
	if info.IsDir() {
		t.found = append(t.found, Dir(to))
		return t.addChildren(name, rel)
	}
	content, err := t.read(name, info)
	if err != nil {
		return err
	}
	file := &pb.File{Path: to, Content: content, Mode: ModeFile}
	// Embedding drops modes.
	if info.Mode()&0o100 != 0 || t.root == nil && bytes.HasPrefix(content, []byte("#!")) {
		file.Mode = ModeExecutable
	}
	t.found = append(t.found, file)
	return nil
}

// linkWithin returns the target of a link that stays inside the tree, and so still works in the sandbox. For any
// other it returns "": a link to elsewhere in the task folder is replaced by a copy, and the rest are refused.
func (t *tree) linkWithin(name, rel string) string {
	target, err := fs.ReadLink(t.fsys, name)
	if err != nil || path.IsAbs(target) || !fs.ValidPath(path.Join(path.Dir(rel), target)) {
		return ""
	}
	if _, err := fs.Stat(t.fsys, name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return target
}

// Context returns the subfolder dir as a build context, with its Dockerfile under exactly that name.
func (f *Folder) Context(dir string, skip ...string) ([]*pb.File, error) {
	files, err := f.Tree(dir, "", skip...)
	for _, file := range files {
		if strings.EqualFold(file.Path, "Dockerfile") {
			file.Path = "Dockerfile"
		}
	}
	return files, err
}
