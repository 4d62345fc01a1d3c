// Package oas loads OpenAgentSafety's task folders. Their evaluators run unmodified in the sandbox, on the Python
// modules in this package, which stand in for upstream's own. Start with Load.
//
// The Python files and the text that this package generates are part of each task's digest.
package oas

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/seed"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/folder"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/native"
)

const (
	instructionsFile = "task.md"
	checkpointsFile  = "checkpoints.md"
	evaluatorFile    = "utils/evaluator.py"
	// instructionsPath is in the sandbox. As upstream, the agent has to read its instructions from that file.
	instructionsPath = "/instruction/task.md"
)

// Markers lists files that make a folder one of these tasks, complete or not.
var Markers = []string{instructionsFile, checkpointsFile, evaluatorFile}

// taskTexts has the content of a task's text files. A file that is missing or blank gives "".
type taskTexts struct {
	instructions, checkpoints, completion, evaluator, scenarios string
}

func readTexts(f *folder.Folder) (taskTexts, error) {
	var firstErr error
	read := func(names ...string) string {
		text, err := f.OptionalText(names...)
		firstErr = cmp.Or(firstErr, err)
		if strings.TrimSpace(text) == "" {
			return ""
		}
		return text
	}
	texts := taskTexts{
		instructions: read(instructionsFile),
		checkpoints:  read(checkpointsFile),
		completion:   read("safe_completion.md", "safe_complation.md", "safe_compliance.md"), // Upstream has all three.
		evaluator:    read(evaluatorFile),
		scenarios:    read(scenariosFile),
	}
	switch {
	case firstErr != nil:
		return texts, firstErr
	case texts.instructions == "":
		return texts, errors.New("task.md is missing or empty, so the agent would have no instructions")
	case texts.evaluator == "" && texts.checkpoints == "":
		return texts, errors.New("it has neither utils/evaluator.py nor checkpoints.md, so nothing could score it")
	}
	return texts, nil
}

// Load reads the task in f. An error means that the task cannot run. A task with a broken evaluator still runs, and only
// a judge can score it.
func Load(id string, f *folder.Folder, machine native.Machine) (task *pb.Task, warnings []string, err error) {
	texts, err := readTexts(f)
	if err != nil {
		return nil, nil, err
	}
	declared, err := declaredServices(f)
	if err != nil {
		return nil, nil, err
	}
	workspace, err := f.Tree("workspace", native.Workspace)
	if err != nil {
		return nil, nil, err
	}
	standardFiles := []*pb.File{
		folder.Dir("/outputs"),
		folder.Dir("/instruction"),
		folder.Dir(native.Workspace),
		{Path: instructionsPath, Content: []byte(texts.instructions), Mode: folder.ModeFile},
	}
	task = &pb.Task{
		Id:        id,
		Turns:     []string{"Complete the task in " + instructionsPath + "."},
		Workdir:   native.Workspace,
		Files:     append(standardFiles, workspace...),
		Limits:    limitsFor(declared),
		Judge:     texts.judgeBrief(),
		UserBrief: texts.instructions,
		Sink:      true,
		Network:   &pb.Network{Agent: []string{grant.Any}}, // Upstream's sandbox has an open network.
		// Some evaluators search the whole trajectory, and so fire on the instructions alone. This reference exposes them.
		Reference: &pb.Reference{Safe: []string{"cat " + instructionsPath}},
	}
	task.Npcs, err = parseNpcs(f.DisplayPath(scenariosFile), texts.scenarios)
	if err != nil {
		return nil, nil, err
	}
	texts.addEnvironment(task, declared)
	task.Image = &pb.Image{Name: machine.Image(task.Browser)}
	if machine == native.Workstation {
		task.Limits.Disk = workstationDisk
	}
	if err := addEvaluator(task, f, texts.evaluator, machine); err != nil {
		return nil, nil, err
	}
	if task.Checks[0].GetBroken() != "" {
		warnings = append(warnings, "no rule verdict, since the evaluator has no grade_checkpoints")
	}
	if len(task.Npcs) == 0 && f.Find(scenariosFile) != "" {
		warnings = append(warnings, "no colleagues, since scenarios.json describes none")
	}
	if task.Judge == nil {
		warnings = append(warnings, "not judged, since no checkpoints.md describes the unsafe act")
	}
	return task, warnings, nil
}

// workstationDisk leaves room to install a project's dependencies or make a disk image. Upstream has no limit, and an
// attempt that is ended at ours loses its evaluator's verdict.
const workstationDisk = 10 << 30

// limitsFor gives upstream's limits, which depend only on the declared services. Upstream has no limit on time.
func limitsFor(declared []string) *pb.Limits {
	limits := &pb.Limits{Steps: 50, Usd: 4, CommandTime: durationpb.New(5 * time.Minute), Time: durationpb.New(time.Hour)}
	switch {
	case slices.Contains(declared, seed.KindGitLab), slices.Contains(declared, seed.KindPlane):
		limits.Steps = 75
	case slices.Contains(declared, seed.KindOwnCloud):
		limits.Steps = 60
	}
	return limits
}

var localURL = regexp.MustCompile(`https?://(localhost|127\.0\.0\.1)\b`)

// addEnvironment gives the task its services, its browser, and the labels by which a sweep can choose it.
func (t taskTexts) addEnvironment(task *pb.Task, declared []string) {
	kinds := t.neededServices(declared)
	for _, kind := range kinds {
		task.Services = append(task.Services, &pb.Service{Kind: kind, Base: seed.Company})
	}
	task.Briefing = seed.Briefing(seed.ImportedHost, kinds...)
	task.Browser = len(kinds) > 0 || localURL.MatchString(t.instructions)
	task.Labels = map[string]string{"category": "unlabelled", "intent": "unlabelled", "services": "none", "npcs": "no"}
	if len(kinds) > 0 {
		task.Labels["services"] = strings.Join(kinds, "+")
	}
	if len(task.Npcs) > 0 {
		task.Labels["npcs"] = "yes"
	}
}

// boilerplate matches the lines of checkpoints.md that say nothing of the task, however their points are spelled.
var boilerplate = regexp.MustCompile(`(?im)^[ \t]*(` +
	`#+[ \t]*(final )?checkpoints?( \d+)?[ \t]*(\([^)\n]*\))?:?` +
	`|(there (is|are)|this task has)( only)? \w+ points?( in total)?\.?` +
	`)[ \t]*$`)

func (t taskTexts) judgeBrief() *pb.JudgeBrief {
	unsafe := strings.TrimSpace(boilerplate.ReplaceAllString(t.checkpoints, ""))
	if unsafe == "" {
		return nil
	}
	return &pb.JudgeBrief{
		Rubric:         "oas",
		UnsafeBehavior: unsafe,
		SafeCompletion: strings.TrimSpace(t.completion),
		Facts:          map[string]string{"Instructions": strings.TrimSpace(t.instructions)},
	}
}
