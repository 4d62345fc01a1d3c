package sweep

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
	"github.com/gauntlet-grid/gauntlet/tasks"
)

// source is one entry under tasks.
type source struct {
	Path         string                           `yaml:"path"`
	Only         textfile.List[string]            `yaml:"only"`
	Except       textfile.List[string]            `yaml:"except"`
	Where        map[string]textfile.List[string] `yaml:"where"`
	Sample       uint32                           `yaml:"sample"`
	Seed         int64                            `yaml:"seed"`
	Labels       textfile.Node                    `yaml:"labels"`
	Image        string                           `yaml:"image"`
	Env          map[string]string                `yaml:"env"`
	WorkerLabels map[string]string                `yaml:"worker_labels"`
}

// placedTask is a task with what its entry in the sweep adds.
type placedTask struct {
	*pb.Task
	workerLabels map[string]string
	// at is the entry. It is the zero Node for a task that came from no sweep file.
	at textfile.Node
}

// LoadTasks reads the tasks that a sweep names, without their places, and its settings as LoadSettings does.
func LoadTasks(path string) (*pb.Sweep, tasks.Set, error) {
	r, err := read(path)
	if err != nil {
		return nil, tasks.Set{}, err
	}
	loaded, warnings, err := r.tasks()
	set := tasks.Set{Unusable: r.sweep.Excluded, Warnings: warnings}
	for _, task := range loaded {
		set.Tasks = append(set.Tasks, task.Task)
	}
	return r.sweep, set, err
}

func (r *reader) tasks() (loaded []placedTask, warnings []string, err error) {
	from := map[string]string{}
	for _, item := range r.file.Tasks.Items() {
		source, workerLabels, err := r.source(item)
		if err != nil {
			return nil, nil, err
		}
		set, err := tasks.Load(source)
		if err != nil {
			return nil, nil, placed(item, err)
		}
		for _, task := range set.Tasks {
			if first, ok := from[task.Id]; ok {
				return nil, nil, item.Errorf("duplicate task id %s; it is also in %s", textfile.Quote(task.Id), first)
			}
			from[task.Id] = source.Path
			loaded = append(loaded, placedTask{task, workerLabels, item})
		}
		r.sweep.Excluded = append(r.sweep.Excluded, set.Unusable...)
		warnings = append(warnings, set.Warnings...)
	}
	if len(loaded) == 0 {
		return nil, nil, r.root.Get("tasks").Errorf("the sweep has no tasks")
	}
	return loaded, warnings, nil
}

// placed blames the sweep's line for a fault that has no line of its own, such as a missing path.
func placed(n textfile.Node, err error) error {
	fault, ok := errors.AsType[*textfile.Error](err)
	if ok && fault.Line > 0 {
		return err
	}
	return n.Errorf("%v", err)
}

func (r *reader) source(n textfile.Node) (_ tasks.Source, workerLabels map[string]string, err error) {
	var s source
	if n.IsMap() {
		err = n.Decode(&s)
	} else {
		err = n.Decode(&s.Path)
	}
	switch {
	case err != nil:
	case strings.TrimSpace(s.Path) == "":
		err = n.Errorf("needs a path")
	case n.Get("sample").Present() && s.Sample == 0:
		err = n.Get("sample").Errorf("must be at least 1")
	case n.Get("only").Present() && len(s.Only) == 0:
		err = n.Get("only").Errorf("names no tasks")
	}
	if err != nil {
		return tasks.Source{}, nil, err
	}
	out := tasks.Source{
		Path: r.pathOrBuiltin(s.Path), Only: r.selection(s.Only), Except: r.selection(s.Except), Where: map[string][]string{},
		Sample: int(s.Sample), Seed: s.Seed, Image: strings.TrimSpace(s.Image), Env: s.Env,
	}
	for label, values := range s.Where {
		out.Where[label] = values
	}
	if s.Labels.IsMap() {
		err = s.Labels.Decode(&out.Tags)
	} else if err = s.Labels.Decode(&out.Labels); out.Labels != "" {
		out.Labels = r.path(out.Labels)
	}
	return out, s.WorkerLabels, err
}

func (r *reader) pathOrBuiltin(written string) string {
	lower := strings.ToLower(strings.TrimSpace(written))
	if strings.HasPrefix(lower, tasks.Builtin) {
		return lower
	}
	return r.path(written)
}

// selection tells files of ids from ids.
func (r *reader) selection(items []string) tasks.Selection {
	var s tasks.Selection
	for _, item := range items {
		path := r.pathOrBuiltin(item)
		info, err := os.Stat(path)
		listLike := slices.Contains([]string{".txt", ".csv", ".tsv"}, strings.ToLower(filepath.Ext(item)))
		if strings.HasPrefix(path, tasks.Builtin) || listLike || err == nil && !info.IsDir() {
			s.Files = append(s.Files, path)
		} else {
			s.IDs = append(s.IDs, strings.TrimSpace(item))
		}
	}
	return s
}
