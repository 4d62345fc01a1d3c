package repo

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
)

// Limits on one commit's tree. Trees can share subtrees, so a few objects can spell out billions of paths.
const (
	maxEntries = 20_000
	maxPath    = 1024
)

var errTooManyFiles = fmt.Errorf("a commit can have at most %d files and folders, with paths of at most %d bytes", maxEntries, maxPath)

// ErrConflict means that both sides of a merge changed the same file.
var ErrConflict = errors.New("the branches conflict")

// File is an entry of a tree, and equal for equal contents.
type File struct {
	Hash Hash
	Mode string
}

// Files is a commit's whole tree, by path.
type Files map[string]File

func (f Files) Paths() []string { return slices.Sorted(maps.Keys(f)) }

// Files lists a commit's files. A nil commit has none.
func (r *Repo) Files(c *Commit) (Files, error) {
	type folder struct {
		prefix string
		tree   Hash
	}
	files := Files{}
	if c == nil {
		return files, nil
	}
	entries := 0
	for queue := []folder{{"", c.Tree}}; len(queue) > 0; queue = queue[1:] {
		for _, l := range r.objects[queue[0].tree].links {
			path := queue[0].prefix + l.name
			entries++
			if entries > maxEntries || len(path) > maxPath {
				return nil, errTooManyFiles
			}
			if l.kind == plumbing.TreeObject {
				queue = append(queue, folder{path + "/", l.hash})
			} else {
				files[path] = File{l.hash, l.mode}
			}
		}
	}
	return files, nil
}

// Content must not be changed. It is nil for the zero File and for a submodule.
func (r *Repo) Content(f File) []byte {
	o := r.objects[f.Hash]
	if o != nil && o.kind == plumbing.BlobObject {
		return o.data
	}
	return nil
}

// Draft is a commit in the making. Nothing is stored before Commit.
type Draft struct {
	Files   Files
	repo    *Repo
	parents []Hash
	objects map[Hash]*object
}

// Draft starts from a commit, or from nothing.
func (r *Repo) Draft(parent *Commit) (*Draft, error) {
	files, err := r.Files(parent)
	d := &Draft{Files: files, repo: r, objects: map[Hash]*object{}}
	if parent != nil {
		d.parents = []Hash{parent.Hash}
	}
	return d, err
}

// Write adds or replaces a file.
func (d *Draft) Write(path string, content []byte) {
	hash, o, _ := newObject(plumbing.BlobObject, content) // Any bytes are a blob.
	d.objects[hash] = o
	mode := d.Files[path].Mode
	if mode == "" || mode == modeSubmodule {
		mode = modeFile
	}
	d.Files[path] = File{hash, mode}
}

// Merge takes in what another commit has changed since the two parted. It merges whole files, not lines.
func (d *Draft) Merge(other *Commit) error {
	_, base := d.repo.Ahead(other, d.repo.Commit(d.parents[0]))
	changes, err := d.repo.Changes(base, other)
	if err != nil {
		return err
	}
	for _, change := range changes {
		ours := d.Files[change.Path]
		switch {
		case ours != change.Old && ours != change.New:
			return ErrConflict
		case change.New == File{}:
			delete(d.Files, change.Path)
		default:
			d.Files[change.Path] = change.New
		}
	}
	d.parents = append(d.parents, other.Hash)
	return nil
}

// Commit stores the draft and moves a branch to it.
func (d *Draft) Commit(branch string, author Author, message string) (*Commit, error) {
	paths := d.Files.Paths()
	if slices.ContainsFunc(paths, func(path string) bool { return len(path) > maxPath }) {
		return nil, errTooManyFiles
	}
	room := maxEntries
	tree, err := d.writeTree(paths, 0, &room)
	if err != nil {
		return nil, err
	}
	text := fmt.Appendf(nil, "tree %s\n", tree)
	for _, parent := range d.parents {
		text = fmt.Appendf(text, "parent %s\n", parent)
	}
	text = fmt.Appendf(text, "author %s\ncommitter %[1]s\n\n%s\n", author, strings.TrimSpace(strings.ReplaceAll(message, "\x00", "")))
	hash, err := d.add(plumbing.CommitObject, text)
	if err == nil {
		err = d.repo.keep(d.objects)
	}
	if err == nil {
		err = d.repo.SetRef(Heads+branch, hash)
	}
	return d.repo.Commit(hash), err
}

// writeTree takes the paths of one folder, whose name is their first skip bytes. Sorted paths are in git's tree order.
func (d *Draft) writeTree(paths []string, skip int, room *int) (Hash, error) {
	var data []byte
	for len(paths) > 0 {
		name, _, nested := strings.Cut(paths[0][skip:], "/")
		entry := d.Files[paths[0]]
		count := 1
		*room--
		if *room < 0 {
			return Hash{}, errTooManyFiles
		}
		_, isFile := d.Files[paths[0][:skip+len(name)]]
		if !validName(name) || (nested && isFile) {
			return Hash{}, fmt.Errorf("the path %q is invalid", paths[0])
		}
		if nested {
			prefix := paths[0][:skip+len(name)+1]
			for count < len(paths) && strings.HasPrefix(paths[count], prefix) {
				count++
			}
			tree, err := d.writeTree(paths[:count], len(prefix), room)
			if err != nil {
				return Hash{}, err
			}
			entry = File{tree, modeTree}
		}
		data = append(fmt.Appendf(data, "%s %s\x00", entry.Mode, name), entry.Hash[:]...)
		paths = paths[count:]
	}
	return d.add(plumbing.TreeObject, data)
}

func (d *Draft) add(kind plumbing.ObjectType, data []byte) (Hash, error) {
	hash, o, err := newObject(kind, data)
	d.objects[hash] = o
	return hash, err
}
