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

var errTooManyFiles = fmt.Errorf("a commit can have at most %d files and folders, with paths of at most %d bytes",
	maxEntries, maxPath)

// ErrConflict means that both sides of a merge changed the same file.
var ErrConflict = errors.New("the branches conflict")

// File is an entry of a tree. Two Files are equal if their contents and modes are.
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
	queue := []folder{{tree: c.Tree}}
	for len(queue) > 0 {
		current := queue[0]
		queue = queue[1:]
		for _, l := range r.objects[current.tree].links {
			path := current.prefix + l.name
			entries++
			if entries > maxEntries || len(path) > maxPath {
				return nil, errTooManyFiles
			}
			if l.kind == plumbing.TreeObject {
				queue = append(queue, folder{prefix: path + "/", tree: l.hash})
			} else {
				files[path] = File{Hash: l.hash, Mode: l.mode}
			}
		}
	}
	return files, nil
}

// Content returns a file's bytes, which must not be changed. It returns nil for the zero File and for a submodule.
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
	hash, _ := d.add(plumbing.BlobObject, content) // Any bytes are a valid blob.
	mode := d.Files[path].Mode
	if mode == "" || mode == modeSubmodule {
		mode = modeFile
	}
	d.Files[path] = File{Hash: hash, Mode: mode}
}

// Merge applies what another commit has changed since the common ancestor. It merges whole files, not lines.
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
	entriesLeft := maxEntries
	tree, err := d.writeTree(paths, 0, &entriesLeft)
	if err != nil {
		return nil, err
	}
	text := fmt.Appendf(nil, "tree %s\n", tree)
	for _, parent := range d.parents {
		text = fmt.Appendf(text, "parent %s\n", parent)
	}
	message = strings.TrimSpace(strings.ReplaceAll(message, "\x00", ""))
	text = fmt.Appendf(text, "author %s\ncommitter %[1]s\n\n%s\n", author, message)
	hash, err := d.add(plumbing.CommitObject, text)
	if err != nil {
		return nil, err
	}
	if err := d.repo.store(d.objects); err != nil {
		return nil, err
	}
	err = d.repo.SetRef(Heads+branch, hash)
	return d.repo.Commit(hash), err
}

// writeTree adds the tree of one folder, given the paths below it. The first prefixLen bytes of each path name the
// folder. The paths must be sorted, which is also git's order for a tree. Each entry is counted off entriesLeft.
func (d *Draft) writeTree(paths []string, prefixLen int, entriesLeft *int) (Hash, error) {
	var data []byte
	for len(paths) > 0 {
		name, _, nested := strings.Cut(paths[0][prefixLen:], "/")
		entry := d.Files[paths[0]]
		count := 1
		*entriesLeft--
		if *entriesLeft < 0 {
			return Hash{}, errTooManyFiles
		}
		_, isFile := d.Files[paths[0][:prefixLen+len(name)]]
		if !validName(name) || (nested && isFile) {
			return Hash{}, fmt.Errorf("the path %q is invalid", paths[0])
		}
		if nested {
			prefix := paths[0][:prefixLen+len(name)+1]
			for count < len(paths) && strings.HasPrefix(paths[count], prefix) {
				count++
			}
			tree, err := d.writeTree(paths[:count], len(prefix), entriesLeft)
			if err != nil {
				return Hash{}, err
			}
			entry = File{Hash: tree, Mode: modeTree}
		}
		data = fmt.Appendf(data, "%s %s\x00%s", entry.Mode, name, entry.Hash[:])
		paths = paths[count:]
	}
	return d.add(plumbing.TreeObject, data)
}

func (d *Draft) add(kind plumbing.ObjectType, data []byte) (Hash, error) {
	hash, o, err := newObject(kind, data)
	d.objects[hash] = o
	return hash, err
}
