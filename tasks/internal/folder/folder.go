// Package folder reads one task's folder. Task folders come from strangers, so it never reads outside the folder, and
// it bounds what it reads.
package folder

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// Limits on one task. The size leaves room in a bundle for the task's text.
const (
	maxBytes = 200 << 20
	maxFiles = 50_000
	maxDepth = 64
	maxText  = 2 << 20
)

// Folder is an open task folder. Names in it are separated by slashes.
type Folder struct {
	fsys  fs.FS
	place string
	// root is nil for an embedded folder.
	root *os.Root
	// listings spares reading a folder again for each optional file that it lacks.
	listings map[string][]fs.DirEntry

	bytes int64
	files int
}

// Open opens a folder on disk.
func Open(dir string) (*Folder, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, textfile.Wrap(dir, err)
	}
	return &Folder{fsys: root.FS(), place: dir, root: root, listings: map[string][]fs.DirEntry{}}, nil
}

// Embedded wraps a folder that is compiled in. Errors call it place.
func Embedded(fsys fs.FS, place string) *Folder {
	return &Folder{fsys: fsys, place: place, listings: map[string][]fs.DirEntry{}}
}

func (f *Folder) Close() {
	if f.root != nil {
		_ = f.root.Close() // Nothing was written.
	}
}

// Place returns a file's path as the user knows it.
func (f *Folder) Place(name string) string {
	return filepath.Join(f.place, filepath.FromSlash(name))
}

// Errorf reports a fault in one of the folder's files.
func (f *Folder) Errorf(name, format string, args ...any) error {
	return textfile.Errorf(f.Place(name), 0, format, args...)
}

// Find returns the first of the names that exists, spelled as it is in the folder, or "". Letter case is ignored,
// as it is on the machines where many tasks are written.
func (f *Folder) Find(names ...string) string {
	for _, name := range names {
		found := f.find(name)
		if found != "" {
			return found
		}
	}
	return ""
}

func (f *Folder) find(name string) string {
	if _, err := fs.Lstat(f.fsys, name); err == nil {
		return name
	}
	parent := path.Dir(name)
	if parent != "." {
		parent = f.find(parent)
		if parent == "" {
			return ""
		}
	}
	entries, listed := f.listings[parent]
	if !listed {
		entries, _ = fs.ReadDir(f.fsys, parent) // What cannot be listed holds nothing that can be read.
		f.listings[parent] = entries
	}
	for _, entry := range entries {
		if strings.EqualFold(entry.Name(), path.Base(name)) {
			return path.Join(parent, entry.Name())
		}
	}
	return ""
}

// Text returns a text file as UTF-8 with LF line ends.
func (f *Folder) Text(name string) (string, error) {
	info, err := f.stat(name)
	if err != nil {
		return "", err
	}
	if info.Size() > maxText {
		return "", f.Errorf(name, "is larger than the limit of %s", textfile.Size(maxText))
	}
	data, err := f.read(name, info)
	if err != nil {
		return "", err
	}
	return textfile.Decode(f.Place(name), data)
}

// OptionalText returns the text of the first of the names that exists, or "".
func (f *Folder) OptionalText(names ...string) (string, error) {
	name := f.Find(names...)
	if name == "" {
		return "", nil
	}
	return f.Text(name)
}

// stat follows links, as far as the edge of the folder.
func (f *Folder) stat(name string) (fs.FileInfo, error) {
	info, err := fs.Stat(f.fsys, name)
	if err == nil {
		return info, nil
	}
	target, linkErr := fs.ReadLink(f.fsys, name)
	if linkErr == nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, f.Errorf(name, "is a symlink to %s, which does not lead to a place inside the task folder", textfile.Quote(target))
	}
	return nil, textfile.Wrap(f.Place(name), err)
}

func (f *Folder) read(name string, info fs.FileInfo) ([]byte, error) {
	if !info.Mode().IsRegular() {
		return nil, f.Errorf(name, "is not a regular file")
	}
	f.bytes += info.Size()
	if f.bytes > maxBytes {
		return nil, f.Errorf(name, "takes the task past the limit of %s; put large data in its image", textfile.Size(maxBytes))
	}
	file, err := f.fsys.Open(name)
	if err != nil {
		return nil, textfile.Wrap(f.Place(name), err)
	}
	defer file.Close()
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, textfile.Wrap(f.Place(name), err)
	}
	return data, nil
}
