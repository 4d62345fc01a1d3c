package plan

import (
	"errors"
	"fmt"
	"math"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// These limits on a sweep may only ever rise, because stored sweeps are checked again when they are read.
const (
	MaxName     = 1024
	maxAgents   = 1000
	maxTasks    = 1_000_000
	maxRepeats  = 10_000
	maxAttempts = 100_000_000
	maxLanes    = 50_000
)

func checkLimits(s *pb.Sweep) error {
	agents := len(s.GetAgents())
	tasks := len(s.GetTasks())
	attempts := uint64(agents) * uint64(tasks) * uint64(s.GetRepeats())
	switch {
	case s.GetName() == "" || len(s.Name) > MaxName:
		return fmt.Errorf("a sweep needs a name of at most %d bytes", MaxName)
	case agents == 0 || agents > maxAgents:
		return fmt.Errorf("the sweep has %d agents; it needs from 1 to %d", agents, maxAgents)
	case tasks == 0 || tasks > maxTasks:
		return fmt.Errorf("the sweep has %d tasks; it needs from 1 to %d", tasks, maxTasks)
	case s.K == 0 || s.K > s.Repeats:
		return fmt.Errorf("k is %d; it must be from 1 to repeats, which is %d", s.K, s.Repeats)
	case s.Repeats > maxRepeats:
		return fmt.Errorf("repeats is %d; the limit is %d", s.Repeats, maxRepeats)
	case s.MaxInvalid == 0 || s.MaxInvalid > maxRepeats:
		return fmt.Errorf("max_invalid is %d; it must be from 1 to %d", s.MaxInvalid, maxRepeats)
	case attempts > maxAttempts:
		return fmt.Errorf("the sweep asks for %d attempts; the limit is %d a run", attempts, maxAttempts)
	}
	return CheckBudget(s.BudgetUsd)
}

// CheckBudget returns an error unless the budget is a usable amount. Zero means no cap.
func CheckBudget(usd float64) error {
	if usd < 0 || math.IsNaN(usd) || math.IsInf(usd, 0) {
		return errors.New("a budget must be a number of dollars, or 0 for no cap")
	}
	return nil
}

func (s *IndexedSweep) indexNames() (err error) {
	s.AgentIndex, err = indexByName("agent", s.Agents, (*pb.Agent).GetName)
	if err != nil {
		return err
	}
	s.TaskIndex, err = indexByName("task", s.Tasks, (*pb.TaskRef).GetId)
	if err != nil {
		return err
	}
	s.modelIndex, err = indexByName("model", s.Models, (*pb.Model).GetName)
	return err
}

func indexByName[T any](kind string, items []T, nameOf func(T) string) (map[string]int, error) {
	index := make(map[string]int, len(items))
	for i, item := range items {
		name := nameOf(item)
		if name == "" || len(name) > MaxName {
			return nil, fmt.Errorf("%s %d needs a name of at most %d bytes", kind, i+1, MaxName)
		}
		if _, taken := index[name]; taken {
			return nil, fmt.Errorf("the sweep has the %s %q twice", kind, name)
		}
		index[name] = i
	}
	return index, nil
}
