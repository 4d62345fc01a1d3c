package sweep

import (
	"fmt"
	"path"
	"slices"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// Filter narrows a sweep to a scratch run. The zero Filter leaves it whole.
type Filter struct {
	// Tasks and Agents are names, which may hold the wildcards * and ?.
	Tasks, Agents []string
	// Limit keeps the first so many tasks.
	Limit int
}

func (f Filter) apply(s *pb.Sweep, loaded []placedTask) (_ []placedTask, err error) {
	if len(f.Tasks) == 0 && len(f.Agents) == 0 && f.Limit == 0 {
		return loaded, nil
	}
	s.Scratch = true
	s.Agents, err = keep(s.Agents, (*pb.Agent).GetName, f.Agents, "agent")
	if err != nil {
		return nil, err
	}
	for _, excluded := range s.Excluded {
		if slices.Contains(f.Tasks, excluded.Task) {
			return nil, fmt.Errorf("task %s is unusable: %s", excluded.Task, excluded.Reason)
		}
	}
	if len(f.Tasks) > 0 {
		s.Excluded = nil
	}
	loaded, err = keep(loaded, placedTask.GetId, f.Tasks, "task")
	if err != nil {
		return nil, err
	}
	if f.Limit > 0 {
		loaded = loaded[:min(f.Limit, len(loaded))]
	}
	return loaded, nil
}

// KeepTasks returns the tasks that any of the patterns names, as Filter.Tasks does.
func KeepTasks(all []*pb.Task, patterns []string) ([]*pb.Task, error) {
	return keep(all, (*pb.Task).GetId, patterns, "task")
}

// keep returns the items that any of the patterns names, or all if there are no patterns.
func keep[T any](items []T, nameOf func(T) string, patterns []string, what string) ([]T, error) {
	if len(patterns) == 0 {
		return items, nil
	}
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = nameOf(item)
	}
	for _, pattern := range patterns {
		if !slices.ContainsFunc(names, func(name string) bool { return matches(pattern, name) }) {
			return nil, textfile.Errorf("", 0, "there is no %s %s%s", what, textfile.Quote(pattern), textfile.Suggest(pattern, names))
		}
	}
	var kept []T
	for i, item := range items {
		if slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, names[i]) }) {
			kept = append(kept, item)
		}
	}
	return kept, nil
}

func matches(pattern, name string) bool {
	matched, _ := path.Match(pattern, name) // A malformed pattern can still be an exact name.
	return matched || pattern == name
}
