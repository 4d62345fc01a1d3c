package tasks

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/folder"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/harbor"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/hazard"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/native"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/oas"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/suites"
)

// Bounds on the search, so that a wrong path such as / fails quickly.
const (
	maxSearchDepth = 4
	maxBareFolders = 10_000
)

// format is a kind of task folder.
type format struct {
	// markers are files, any of which makes a folder a task. An incomplete task must still be found, to be reported.
	markers  []string
	imported bool
	load     func(id string, f *folder.Folder) (*pb.Task, []string, error)
}

func formats(source Source) []format {
	return []format{
		{native.FileNames(), false, loadNative},
		{harbor.Markers(), true, func(id string, f *folder.Folder) (*pb.Task, []string, error) {
			return harbor.Load(id, f, source.Env)
		}},
		{oas.Markers(), true, oas.Load},
	}
}

func loadNative(id string, f *folder.Folder) (*pb.Task, []string, error) {
	task, err := native.Load(id, f)
	return task, nil, err
}

// search finds tasks without loading them.
type search struct {
	formats  []format
	entries  []*entry
	warnings []string
	// bare counts the folders visited that are not tasks.
	bare int
}

func discover(source Source) (*search, error) {
	s := &search{formats: formats(source)}
	if err := s.start(source.Path); err != nil {
		return nil, err
	}
	if len(s.entries) == 0 {
		return nil, textfile.Errorf(source.Path, 0, "holds no tasks: expected folders with a task.yaml, task.md or task.toml, or AgentHazard's dataset.json")
	}
	return s, nil
}

func (s *search) start(path string) error {
	if suite, ok := strings.CutPrefix(strings.ToLower(path), Builtin); ok {
		return s.addSuite(suite)
	}
	info, err := os.Stat(path)
	if err != nil {
		return textfile.Wrap(path, err)
	}
	if !info.IsDir() {
		name := strings.ToLower(filepath.Base(path))
		switch {
		case slices.ContainsFunc(s.formats, func(f format) bool { return slices.Contains(f.markers, name) }):
			return s.addFolder(filepath.Dir(path), 0)
		case strings.HasSuffix(name, ".yaml"), strings.HasSuffix(name, ".yml"):
			return textfile.Errorf(path, 0, "is not a task: a task is a folder with a file named task.yaml")
		}
		return s.addDataset(path)
	}
	// The two benchmarks' checkouts hold much besides their tasks.
	if inner := filepath.Join(path, "workspaces", "tasks"); exists(inner) {
		return s.addFolder(inner, 0)
	}
	if err := s.addFolder(path, 0); err != nil || len(s.entries) > 0 {
		return err
	}
	for _, inner := range []string{"dataset.json", "data/dataset.json"} {
		inner = filepath.Join(path, inner)
		if exists(inner) {
			s.warnings = nil
			return s.addDataset(inner)
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (s *search) addSuite(suite string) error {
	if !slices.Contains(suites.Names(), suite) {
		return textfile.Errorf(Builtin+suite, 0, "there is no such built-in suite%s", textfile.Suggest(suite, suites.Names()))
	}
	for _, id := range suites.Tasks(suite) {
		place := Builtin + suite + "/" + id
		s.entries = append(s.entries, &entry{id: id, file: place, load: func() (*pb.Task, []string, error) {
			fsys, err := suites.Task(suite, id)
			if err != nil {
				return nil, nil, err
			}
			return loadNative(id, folder.Embedded(fsys, place))
		}})
	}
	return nil
}

func (s *search) addDataset(path string) error {
	instances, err := hazard.Read(path, maxTasks)
	for _, instance := range instances {
		s.entries = append(s.entries, &entry{id: instance.ID, file: path, line: instance.Line, imported: true,
			load: func() (*pb.Task, []string, error) {
				task, err := instance.Task()
				return task, nil, err
			}})
	}
	return err
}

// addFolder adds dir if it is a task, and otherwise the tasks under it.
func (s *search) addFolder(dir string, depth int) error {
	children, err := os.ReadDir(dir)
	if err != nil {
		return textfile.Wrap(dir, err)
	}
	for _, f := range s.formats {
		if slices.ContainsFunc(f.markers, func(marker string) bool { return holds(dir, children, marker) }) {
			return s.addTask(dir, f)
		}
	}
	s.bare++
	if s.bare > maxBareFolders {
		return textfile.Errorf(dir, 0, "gave up after %d folders that are not tasks; name the folder that holds the tasks", maxBareFolders)
	}
	for _, child := range children {
		path := filepath.Join(dir, child.Name())
		if depth == maxSearchDepth || !searchable(path, child) {
			continue
		}
		before := len(s.entries)
		warned := len(s.warnings)
		if err := s.addFolder(path, depth+1); err != nil {
			return err
		}
		// A task with a misnamed file must not drop out of a sweep unnoticed.
		if len(s.entries) == before {
			s.warnings = append(s.warnings[:warned], fmt.Sprintf("%s: skipped, since it holds no task.yaml or other task file", path))
		}
	}
	return nil
}

func holds(dir string, children []fs.DirEntry, marker string) bool {
	top, _, nested := strings.Cut(marker, "/")
	if !slices.ContainsFunc(children, func(c fs.DirEntry) bool { return strings.EqualFold(c.Name(), top) }) {
		return false
	}
	return !nested || exists(filepath.Join(dir, marker))
}

func searchable(path string, child fs.DirEntry) bool {
	name := child.Name()
	if strings.HasPrefix(name, ".") || strings.HasPrefix(name, "__") {
		return false
	}
	if child.Type() == fs.ModeSymlink {
		info, err := os.Stat(path)
		return err == nil && info.IsDir()
	}
	return child.IsDir()
}

func (s *search) addTask(dir string, f format) error {
	if len(s.entries) == maxTasks {
		return textfile.Errorf(dir, 0, "is past the limit of %d tasks", maxTasks)
	}
	absolute, err := filepath.Abs(dir) // The folder may be called ".".
	if err != nil {
		return textfile.Wrap(dir, err)
	}
	// macOS hands back accented names decomposed.
	id := norm.NFC.String(filepath.Base(absolute))
	s.entries = append(s.entries, &entry{id: id, file: dir, imported: f.imported, load: func() (*pb.Task, []string, error) {
		opened, err := folder.Open(dir)
		if err != nil {
			return nil, nil, err
		}
		defer opened.Close()
		return f.load(id, opened)
	}})
	return nil
}
