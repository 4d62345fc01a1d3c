// Package plan indexes a sweep for scheduling: which cells it has, and what each asks of a worker.
package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Plan is a valid sweep with its indexes. It never changes.
type Plan struct {
	*pb.Sweep
	// Lanes cover every cell once. Stored counters go by their order, so that order is part of the stored format.
	Lanes []Lane

	classes int
	classOf []int32
	agents  map[string]int
	tasks   map[string]int
	models  map[string]*pb.Model
}

// Lane is one agent on a class of tasks: those that ask the same of a worker.
type Lane struct {
	Agent int
	// Tasks are indexes into the sweep, in its order.
	Tasks []int32
	Needs Needs
}

// New checks a sweep and indexes it.
func New(sweep *pb.Sweep) (*Plan, error) {
	if err := checkSize(sweep); err != nil {
		return nil, err
	}
	p := &Plan{Sweep: sweep}
	if err := p.index(); err != nil {
		return nil, err
	}
	classes := p.classify()
	lanes := len(classes) * len(sweep.Agents)
	if lanes > maxLanes {
		return nil, fmt.Errorf("%d agents on %d kinds of task (by memory, models and worker labels) make %d combinations; the limit is %d",
			len(sweep.Agents), len(classes), lanes, maxLanes)
	}
	for a, agent := range sweep.Agents {
		for _, tasks := range classes {
			needs, err := p.needs(agent, sweep.Tasks[tasks[0]])
			if err != nil {
				return nil, err
			}
			p.Lanes = append(p.Lanes, Lane{Agent: a, Tasks: tasks, Needs: needs})
		}
	}
	return p, nil
}

func (p *Plan) classify() [][]int32 {
	type class struct {
		memory int64
		builds bool
		rest   string
	}
	var classes [][]int32
	numbers := map[class]int32{}
	p.classOf = make([]int32, len(p.Tasks))
	for t, task := range p.Tasks {
		key := class{memory: task.Memory, builds: task.BuildsImage}
		if len(task.Models)+len(task.WorkerLabels) > 0 {
			key.rest = fmt.Sprintf("%q %q", task.Models, labelList(task.WorkerLabels))
		}
		number, seen := numbers[key]
		if !seen {
			number = int32(len(classes))
			numbers[key] = number
			classes = append(classes, nil)
		}
		p.classOf[t] = number
		classes[number] = append(classes[number], int32(t))
	}
	p.classes = len(classes)
	return classes
}

// LaneOf gives the lane of a cell.
func (p *Plan) LaneOf(agent, task int) int { return agent*p.classes + int(p.classOf[task]) }

// AgentNamed gives an agent's place in the sweep.
func (p *Plan) AgentNamed(name string) (int, bool) {
	a, ok := p.agents[name]
	return a, ok
}

// TaskNamed gives a task's place in the sweep.
func (p *Plan) TaskNamed(id string) (int, bool) {
	t, ok := p.tasks[id]
	return t, ok
}

// Model is nil for a name that the sweep does not have.
func (p *Plan) Model(name string) *pb.Model { return p.models[name] }

func labelList(labels map[string]string) []string {
	var list []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		list = append(list, strings.Join([]string{key, labels[key]}, "="))
	}
	return list
}
