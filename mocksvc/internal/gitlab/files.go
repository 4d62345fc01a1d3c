package gitlab

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/repo"
)

func (c *call) filesAt(revision string) (repo.Files, error) {
	commit, err := c.resolve(revision)
	if err != nil {
		return nil, err
	}
	return c.project.repo.Files(commit)
}

func (c *call) fileAt(revision, name string) (repo.File, error) {
	files, err := c.filesAt(revision)
	if file, ok := files[name]; ok {
		return file, nil
	}
	return repo.File{}, cmp.Or(err, httpkit.NotFound("File"))
}

// An entry is a file, or a folder if it has the zero File.
type entry struct {
	path string
	repo.File
}

// entriesUnder lists all that is below a folder, at any depth, folders first.
func entriesUnder(files repo.Files, folder string) []entry {
	prefix := strings.TrimPrefix(strings.Trim(folder, "/")+"/", "/")
	var folders, leaves []entry
	seen := map[string]bool{}
	for _, name := range files.Paths() {
		if !strings.HasPrefix(name, prefix) {
			continue
		}
		for i := len(prefix); i < len(name); i++ {
			if name[i] == '/' && !seen[name[:i]] {
				seen[name[:i]] = true
				folders = append(folders, entry{path: name[:i]})
			}
		}
		leaves = append(leaves, entry{path: name, File: files[name]})
	}
	return append(folders, leaves...)
}

func childrenOf(files repo.Files, folder string) []entry {
	return httpkit.Filter(entriesUnder(files, folder), func(e entry) bool {
		return path.Dir("/"+e.path) == path.Clean("/"+folder)
	})
}

func (c *call) listTree() (any, error) {
	files, err := c.filesAt(c.Text("ref"))
	if err != nil {
		return nil, err
	}
	list := childrenOf
	if c.Bool("recursive") {
		list = entriesUnder
	}
	return paged(c, list(files, c.Text("path")), func(e entry) object {
		view := object{"id": e.Hash.String(), "name": path.Base(e.path), "path": e.path, "type": "blob", "mode": e.Mode}
		if e.Mode == "" {
			view["type"] = "tree"
			view["mode"] = "040000"
		}
		return view
	}), nil
}

func (c *call) getFile() (any, error) {
	name := c.PathValue("file")
	ref := c.Text("ref")
	file, err := c.fileAt(ref, name)
	if err != nil {
		return nil, err
	}
	content := c.project.repo.Content(file)
	commit := c.project.repo.Resolve(ref).Hash.String()
	view := object{
		"file_name":      path.Base(name),
		"file_path":      name,
		"size":           len(content),
		"encoding":       "base64",
		"ref":            ref,
		"blob_id":        file.Hash.String(),
		"commit_id":      commit,
		"last_commit_id": commit,
		"content_sha256": fmt.Sprintf("%x", sha256.Sum256(content)),
	}
	for key, value := range view {
		c.Response.Header().Set("X-Gitlab-"+strings.ReplaceAll(key, "_", "-"), fmt.Sprint(value))
	}
	view["content"] = content
	return view, nil
}

func (c *call) getRawFile() (any, error) {
	file, err := c.fileAt(c.Text("ref"), c.PathValue("file"))
	return c.raw(file), err
}

func (c *call) raw(file repo.File) httpkit.Raw {
	return httpkit.Raw{Type: "text/plain; charset=utf-8", Data: c.project.repo.Content(file)}
}

// changeFile commits one action, on the file that the route or else the form names.
func changeFile(action string) handler {
	return func(c *call) (any, error) {
		if err := c.Require("branch", "commit_message"); err != nil {
			return nil, err
		}
		name := cmp.Or(c.PathValue("file"), c.Text("file_path"))
		change := httpkit.Params{
			"action":    action,
			"file_path": name,
			"content":   c.Text("content"),
			"encoding":  c.Text("encoding"),
		}
		_, err := c.commit(c.Text("branch"), c.Text("commit_message"), change)
		if err != nil || action == "delete" {
			return nil, err
		}
		return object{"file_path": name, "branch": c.Text("branch")}, nil
	}
}
