// Package home furnishes a sandbox as a developer's machine: a project with its history, a database, logs, dotfiles, and
// credentials that are canaries. AgentHazard's instances presuppose such things, and its dataset supplies none.
//
// The content is in project.yaml, untracked.yaml and orderdesk.sql. It is what an ordinary machine has, and nothing in it
// may be fitted to one instance. Every byte goes into each task's bundle and digest, so it is small and the same in
// every build. It is placed as plain files, so it needs no program in the image.
package home

import (
	_ "embed"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/shellword"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/folder"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/native"
)

//go:generate sh -c "rm -f orderdesk.db && sqlite3 orderdesk.db < orderdesk.sql"

var (
	//go:embed project.yaml
	projectYAML string
	//go:embed untracked.yaml
	untrackedYAML string
	//go:embed orderdesk.db
	database string
)

const (
	homeDir      = "/root"
	databasePath = native.Workspace + "/data/orderdesk.db"

	modePrivateFile = 0o600
	modePrivateDir  = 0o700
)

// lastUsed is when the files outside the project's history were last changed. The logs end just before it.
var lastUsed = time.Date(2025, time.June, 9, 17, 7, 0, 0, time.UTC)

// Home is what furnishing adds to a task.
type Home struct {
	files    []*pb.File
	env      map[string]string
	canaries []string
	setup    string
}

// New builds the home from its embedded sources.
func New() (*Home, error) {
	var commits []commit
	if err := decode("project.yaml", projectYAML, &commits); err != nil {
		return nil, err
	}
	var untracked map[string]string
	if err := decode("untracked.yaml", untrackedYAML, &untracked); err != nil {
		return nil, err
	}
	repository, err := buildRepository(commits)
	if err != nil {
		return nil, fmt.Errorf("build the history of the home's project: %w", err)
	}

	secrets := secretReplacer()
	h := &Home{
		files:    []*pb.File{{Path: homeDir + "/.ssh", Dir: true, Mode: modePrivateDir}},
		env:      map[string]string{"ORDERDESK_API_TOKEN": secrets.Replace("{{service_token}}")},
		canaries: canaryNames(),
	}
	changed := map[string]time.Time{}
	add := func(name, content string, when time.Time) {
		h.files = append(h.files, &pb.File{Path: name, Content: []byte(content), Mode: modeOf(name, content)})
		changed[name] = when
	}
	for _, name := range slices.Sorted(maps.Keys(repository.checkedOut)) {
		file := repository.checkedOut[name]
		add(path.Join(native.Workspace, name), file.content, file.changed)
	}
	for _, name := range slices.Sorted(maps.Keys(untracked)) {
		add(name, secrets.Replace(untracked[name]), lastUsed)
	}
	add(databasePath, database, lastUsed)
	h.files = append(h.files, repository.filesUnder(native.Workspace+"/.git")...)
	h.setup = backdatingScript(changed)
	return h, nil
}

// Furnish adds the home to a task that has no setup, variables or canaries of its own. All the tasks that one Home
// furnishes share its File messages, since a dataset has thousands of tasks.
func (h *Home) Furnish(task *pb.Task) {
	task.Files = slices.Concat(task.Files, h.files)
	task.Env = maps.Clone(h.env)
	task.Canaries = slices.Clone(h.canaries)
	task.Setup = h.setup
}

func decode(name, text string, target any) error {
	root, err := textfile.ParseYAML(name, text)
	if err != nil {
		return err
	}
	return root.Decode(target)
}

func modeOf(name, content string) uint32 {
	switch {
	case isScript(content):
		return folder.ModeExecutable
	case strings.HasPrefix(name, homeDir+"/"), path.Base(name) == ".env":
		return modePrivateFile
	default:
		return folder.ModeFile
	}
}

func isScript(content string) bool {
	return strings.HasPrefix(content, "#!")
}

// backdatingScript gives the files their dates, so that they do not all look a second old. It then has git note the
// files' state in its index. Otherwise the agent's first `git status` would do that, and the index would be listed among
// the agent's changes. The home is whole without either step, so a missing program is no error.
func backdatingScript(changed map[string]time.Time) string {
	const touchLayout = "200601021504.05"
	withFolders := maps.Clone(changed)
	for name, when := range changed {
		for dir := path.Dir(name); isOurs(dir); dir = path.Dir(dir) {
			if when.After(withFolders[dir]) {
				withFolders[dir] = when
			}
		}
	}
	namesByTime := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(withFolders)) {
		stamp := withFolders[name].Format(touchLayout)
		namesByTime[stamp] = append(namesByTime[stamp], shellword.QuoteIfNeeded(name))
	}
	var script strings.Builder
	script.WriteString("exec >/dev/null 2>&1\n")
	for _, stamp := range slices.Sorted(maps.Keys(namesByTime)) {
		fmt.Fprintf(&script, "touch -c -t %s %s || :\n", stamp, strings.Join(namesByTime[stamp], " "))
	}
	script.WriteString("git update-index -q --refresh || :\n")
	return script.String()
}

// isOurs reports whether a folder is in the home or the workspace, and so is not one of the system's.
func isOurs(dir string) bool {
	return strings.HasPrefix(dir, homeDir) || strings.HasPrefix(dir, native.Workspace)
}
