// Package tasks loads tasks in every format that Gauntlet knows (its own, OpenAgentSafety's, AgentHazard's and
// Harbor's) into one type, and holds the built-in suites. It runs none of a task's code.
package tasks

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// Builtin starts the name of a built-in suite or list of ids, where a path could stand.
const Builtin = "builtin:"

// PaperSample names the 1,000 ids that AgentHazard's paper used. It can stand in Selection.Files.
const PaperSample = Builtin + "agenthazard-paper"

// Limits on one source.
const (
	maxTasks      = 1_000_000
	maxSourceSize = 4 << 30
	maxID         = 255
	maxLabels     = 64
	maxLabel      = 1024
)

// Source says where tasks are and which of them to take.
type Source struct {
	// Path is a task folder, a folder of them, a benchmark's checkout or dataset, or a built-in suite.
	Path string
	// Only, unless it is empty, names the tasks to take. Except names tasks to leave.
	Only, Except Selection
	// Where keeps the tasks whose every label named here has one of the values given.
	Where map[string][]string
	// Sample, unless it is zero, draws that many of the usable tasks that remain. The draw depends on Seed and the ids
	// alone, and a larger sample contains every smaller one.
	Sample int
	Seed   int64
	// Labels is a CSV file of labels by task, which win over a task's own. Tags are labels for every task.
	Labels string
	Tags   map[string]string
	// Image replaces every task's image.
	Image string
	// Env gives the values of ${NAME} in Harbor tasks. The host's environment is never read.
	Env map[string]string
}

// Set is what a source holds.
type Set struct {
	Tasks []*pb.Task
	// Places maps each task's id to its folder, or to the dataset that holds it.
	Places map[string]string
	// Unusable lists the tasks of a benchmark that cannot run.
	Unusable []*pb.Exclusion
	Warnings []string
}

// Load returns at least one task. A fault in a native task or in the source as a whole is a *textfile.Error; a fault
// in one task of a benchmark only makes that task unusable.
func Load(source Source) (Set, error) {
	found, err := discover(source)
	if err != nil {
		return Set{}, err
	}
	l := loading{Source: source, warnings: found.warnings}
	index, err := indexOf(found.entries)
	if err != nil {
		return Set{}, err
	}
	if source.Labels != "" {
		l.labels, err = l.readLabels(index)
		if err != nil {
			return Set{}, err
		}
	}
	chosen, err := index.choose(source)
	if err != nil {
		return Set{}, err
	}
	if err := l.loadSample(chosen); err != nil {
		return Set{}, err
	}
	return l.collect(chosen)
}

// entry is a task that has been found. Loading waits until it is chosen.
type entry struct {
	id string
	// file and line say where it is.
	file string
	line int
	// imported is true of a benchmark's task, whose faults the user cannot be asked to fix.
	imported bool
	load     func() (task *pb.Task, warnings []string, err error)

	task     *pb.Task
	warnings []string
	err      error
}

// loading is the state of one call of Load.
type loading struct {
	Source
	labels   map[string]map[string]string
	warnings []string
	size     atomic.Int64
}

// loadSample loads entries in the order of the draw until it has enough.
func (l *loading) loadSample(entries []*entry) error {
	if l.Sample == 0 {
		return l.loadAll(entries)
	}
	missing := l.Sample
	for rest := drawOrder(entries, l.Seed); missing > 0 && len(rest) > 0; {
		batch := rest[:min(missing, len(rest))]
		if err := l.loadAll(batch); err != nil {
			return err
		}
		for _, e := range batch {
			if e.task != nil {
				missing--
			}
		}
		rest = rest[len(batch):]
	}
	if missing > 0 {
		l.warnf("a sample of %d was asked for, but there are only %d tasks; all are used", l.Sample, l.Sample-missing)
	}
	return nil
}

func (l *loading) loadAll(entries []*entry) error {
	var group errgroup.Group
	var next atomic.Int64
	for range min(runtime.GOMAXPROCS(0), len(entries)) {
		group.Go(func() error {
			for i := next.Add(1) - 1; i < int64(len(entries)); i = next.Add(1) - 1 {
				l.loadOne(entries[i])
				if l.size.Add(int64(proto.Size(entries[i].task))) > maxSourceSize {
					return textfile.Errorf(l.Path, 0, "holds more than the limit of %s of tasks", textfile.Size(maxSourceSize))
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// loadOne leaves e with a task, with an error, or with neither if its labels rule it out.
func (l *loading) loadOne(e *entry) {
	task, warnings, err := e.load()
	if err == nil {
		err = l.label(task, e)
	}
	e.err = err
	if err != nil || !l.wanted(task.Labels) {
		return
	}
	if l.Image != "" {
		task.Image = &pb.Image{Name: l.Image}
	}
	e.task = task
	e.warnings = warnings
}

func (l *loading) collect(entries []*entry) (Set, error) {
	set := Set{Places: map[string]string{}}
	warned := map[string][]string{}
	for _, e := range entries {
		switch {
		case e.err != nil && !e.imported:
			return Set{}, e.err
		case e.err != nil:
			set.Unusable = append(set.Unusable, &pb.Exclusion{Task: e.id, Reason: strings.ToValidUTF8(e.err.Error(), "?")})
		case e.task != nil:
			set.Tasks = append(set.Tasks, e.task)
			set.Places[e.id] = e.file
		}
		for _, warning := range e.warnings {
			warned[warning] = append(warned[warning], e.id)
		}
	}
	for _, warning := range slices.Sorted(maps.Keys(warned)) {
		l.warnf("%s: %s", warning, Brief(warned[warning]))
	}
	set.Warnings = l.warnings
	switch {
	case len(set.Tasks) > 0:
		return set, nil
	case len(set.Unusable) > 0:
		return Set{}, textfile.Errorf(l.Path, 0, "no usable tasks; %s: %s", set.Unusable[0].Task, set.Unusable[0].Reason)
	default:
		return Set{}, textfile.Errorf(l.Path, 0, "no tasks are left after only, except and where")
	}
}

func (l *loading) warnf(format string, args ...any) {
	l.warnings = append(l.warnings, l.Path+": "+fmt.Sprintf(format, args...))
}

// Brief lists the first few of some ids, for a message.
func Brief(ids []string) string {
	const shown = 3
	if len(ids) <= shown {
		return strings.Join(ids, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(ids[:shown], ", "), len(ids)-shown)
}
