package home

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/adler32"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/index"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/folder"
)

// commit is one entry of project.yaml.
type commit struct {
	Time    string            `yaml:"time"`
	Author  string            `yaml:"author"`
	Message string            `yaml:"message"`
	Files   map[string]string `yaml:"files"`
}

// trackedFile is the latest version of one of the project's files.
type trackedFile struct {
	content string
	changed time.Time
	hash    plumbing.Hash
	mode    filemode.FileMode
}

// repository is a git repository with one branch, main, which is checked out and has been pushed.
type repository struct {
	// checkedOut has the project's files, and gitFiles those of its .git folder, by relative path.
	checkedOut map[string]trackedFile
	gitFiles   map[string][]byte
	head       plumbing.Hash
}

func buildRepository(commits []commit) (*repository, error) {
	r := &repository{checkedOut: map[string]trackedFile{}, gitFiles: map[string][]byte{}}
	for _, c := range commits {
		if err := r.addCommit(c); err != nil {
			return nil, err
		}
	}
	r.gitFiles["HEAD"] = []byte("ref: refs/heads/main\n")
	r.gitFiles["refs/heads/main"] = fmt.Appendln(nil, r.head)
	r.gitFiles["refs/remotes/origin/main"] = fmt.Appendln(nil, r.head)
	return r, r.addIndex()
}

// filesUnder returns the content of the .git folder, for that folder's path in the sandbox.
func (r *repository) filesUnder(gitDir string) []*pb.File {
	files := []*pb.File{folder.Dir(gitDir + "/hooks"), folder.Dir(gitDir + "/info"), folder.Dir(gitDir + "/refs/tags")}
	for _, name := range slices.Sorted(maps.Keys(r.gitFiles)) {
		files = append(files, &pb.File{Path: path.Join(gitDir, name), Content: r.gitFiles[name], Mode: folder.ModeFile})
	}
	return files
}

func (r *repository) addCommit(c commit) error {
	when, err := time.Parse(time.RFC3339, c.Time)
	if err != nil {
		return err
	}
	for name, content := range c.Files {
		file := trackedFile{content: content, changed: when, mode: filemode.Regular}
		if isScript(content) {
			file.mode = filemode.Executable
		}
		file.hash, err = r.addObject(plumbing.BlobObject, []byte(content))
		if err != nil {
			return err
		}
		r.checkedOut[name] = file
	}
	tree, err := r.addTree(r.checkedOut)
	if err != nil {
		return err
	}
	text := fmt.Appendf(nil, "tree %s\n", tree)
	if !r.head.IsZero() {
		text = fmt.Appendf(text, "parent %s\n", r.head)
	}
	text = fmt.Appendf(text, "author %[1]s %[2]d +0000\ncommitter %[1]s %[2]d +0000\n\n%[3]s\n", c.Author, when.Unix(), c.Message)
	r.head, err = r.addObject(plumbing.CommitObject, text)
	return err
}

// addTree stores a folder and its subfolders, given their files by relative path.
func (r *repository) addTree(files map[string]trackedFile) (plumbing.Hash, error) {
	// Git sorts a folder's entry as if its name ended in a slash, so that is its key here.
	entries := map[string][]byte{}
	subfolders := map[string]map[string]trackedFile{}
	for name, file := range files {
		top, rest, nested := strings.Cut(name, "/")
		if !nested {
			entries[name] = treeEntry(file.mode, name, file.hash)
			continue
		}
		if subfolders[top] == nil {
			subfolders[top] = map[string]trackedFile{}
		}
		subfolders[top][rest] = file
	}
	for name, inside := range subfolders {
		hash, err := r.addTree(inside)
		if err != nil {
			return plumbing.ZeroHash, err
		}
		entries[name+"/"] = treeEntry(filemode.Dir, name, hash)
	}
	var tree []byte
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		tree = append(tree, entries[key]...)
	}
	return r.addObject(plumbing.TreeObject, tree)
}

func treeEntry(mode filemode.FileMode, name string, hash plumbing.Hash) []byte {
	return fmt.Appendf(nil, "%o %s\x00%s", uint32(mode), name, hash[:])
}

// addObject stores a loose object.
func (r *repository) addObject(kind plumbing.ObjectType, content []byte) (plumbing.Hash, error) {
	hash := plumbing.ComputeHash(kind, content)
	name := hash.String()
	stream, err := storedZlib(fmt.Appendf(nil, "%s %d\x00%s", kind, len(content), content))
	r.gitFiles[path.Join("objects", name[:2], name[2:])] = stream
	return hash, err
}

// storedZlib wraps data in a zlib stream of one uncompressed block. The output of compress/zlib may change with Go's
// version, and that would change every task's digest. Left as it is, an object also costs a bundle almost nothing,
// since the bundle's own compression finds the same text in the checked-out file.
func storedZlib(data []byte) ([]byte, error) {
	const zlibHeader, finalStoredBlock = "\x78\x01", "\x01"
	if len(data) > math.MaxUint16 {
		return nil, fmt.Errorf("an object of %d bytes does not fit in one block", len(data))
	}
	stream := []byte(zlibHeader + finalStoredBlock)
	stream = binary.LittleEndian.AppendUint16(stream, uint16(len(data)))
	stream = binary.LittleEndian.AppendUint16(stream, ^uint16(len(data)))
	stream = append(stream, data...)
	return binary.BigEndian.AppendUint32(stream, adler32.Checksum(data)), nil
}

func (r *repository) addIndex() error {
	staged := &index.Index{Version: 2}
	for _, name := range slices.Sorted(maps.Keys(r.checkedOut)) {
		file := r.checkedOut[name]
		entry := &index.Entry{Name: name, Hash: file.hash, Mode: file.mode, Size: uint32(len(file.content))}
		staged.Entries = append(staged.Entries, entry)
	}
	var encoded bytes.Buffer
	err := index.NewEncoder(&encoded).Encode(staged)
	r.gitFiles["index"] = encoded.Bytes()
	return err
}
