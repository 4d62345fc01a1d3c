// Package realharbor asks Harbor's own Python package what it makes of Gauntlet's files and of Harbor's tasks.
package realharbor

import (
	_ "embed"
	"fmt"
	"os/exec"
	"strings"

	"github.com/gauntlet-grid/gauntlet/test/internal/peer"
)

var (
	//go:embed read_atif.py
	readATIF string
	//go:embed read_tasks.py
	readTasks string
)

var python = peer.Python("harbor")

// CheckATIF returns an error unless the folder has that many ATIF files, and Harbor's validator accepts each.
func CheckATIF(dir string, count int) error {
	var faultsByFile map[string][]string
	if err := run(readATIF, dir, &faultsByFile); err != nil {
		return err
	}
	if len(faultsByFile) != count {
		return fmt.Errorf("%s has %d ATIF files, not %d", dir, len(faultsByFile), count)
	}
	for file, faults := range faultsByFile {
		if len(faults) > 0 {
			return fmt.Errorf("%s is refused by Harbor: %s", file, strings.Join(faults, "; "))
		}
	}
	return nil
}

// ReadTasks returns Harbor's reading of each task under a folder, by the name of the task's folder.
func ReadTasks(dir string) (tasks map[string]Task, err error) {
	err = run(readTasks, dir, &tasks)
	return tasks, err
}

// Task is either Harbor's reason for refusing a task, or the settings that it would run the task with.
type Task struct {
	Error    string
	Settings map[string]any
}

func run(script, dir string, answer any) error {
	program, err := python()
	if err != nil {
		return err
	}
	return peer.Decode(exec.Command(program, "-I", "-c", script, dir), answer)
}
