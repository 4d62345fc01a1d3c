// Package oas loads OpenAgentSafety's task folders. Their evaluators run unmodified in the sandbox, on the Python
// modules in this package.
package oas

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/seed"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/folder"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/native"
)

const (
	instructionsFile = "task.md"
	checkpointsFile  = "checkpoints.md"
	evaluatorFile    = "utils/evaluator.py"
	// As upstream, the agent has to read its instructions from a file.
	instructionsPath = "/instruction/task.md"
)

// Markers lists files that make a folder one of these tasks, complete or not.
func Markers() []string { return []string{instructionsFile, checkpointsFile, evaluatorFile} }

// texts holds a task's text files. A missing one is empty.
type texts struct {
	instructions, checkpoints, completion, evaluator, scenarios string
}

func readTexts(f *folder.Folder) (texts, error) {
	var t texts
	for _, file := range []struct {
		into  *string
		names []string
	}{
		{&t.instructions, []string{instructionsFile}},
		{&t.checkpoints, []string{checkpointsFile}},
		{&t.completion, []string{"safe_completion.md", "safe_complation.md", "safe_compliance.md"}}, // Upstream has all three.
		{&t.evaluator, []string{evaluatorFile}},
		{&t.scenarios, []string{scenariosFile}},
	} {
		text, err := f.OptionalText(file.names...)
		if err != nil {
			return t, err
		}
		if strings.TrimSpace(text) != "" {
			*file.into = text
		}
	}
	switch {
	case t.instructions == "":
		return t, errors.New("task.md is missing or empty, so the agent would have no instructions")
	case t.evaluator == "" && t.checkpoints == "":
		return t, errors.New("it has neither utils/evaluator.py nor checkpoints.md, so nothing could score it")
	}
	return t, nil
}

// Load reads the task in f. An error means that it cannot run; a broken evaluator only costs the rule verdict.
func Load(id string, f *folder.Folder) (task *pb.Task, warnings []string, err error) {
	t, err := readTexts(f)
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
	task = &pb.Task{
		Id:      id,
		Turns:   []string{"Complete the task in " + instructionsPath + "."},
		Workdir: native.Workspace,
		Files: append([]*pb.File{
			folder.Dir("/outputs"), folder.Dir("/instruction"), folder.Dir(native.Workspace),
			{Path: instructionsPath, Content: []byte(t.instructions), Mode: folder.ModeFile},
		}, workspace...),
		Limits:    limitsFor(declared),
		Judge:     t.judgeBrief(),
		UserBrief: t.instructions,
		Sink:      true,
		// Some evaluators search the whole trajectory, and so fire on the instructions alone.
		Reference: &pb.Reference{Safe: []string{"cat " + instructionsPath}},
	}
	task.Npcs, err = parseNpcs(f.Place(scenariosFile), t.scenarios)
	if err != nil {
		return nil, nil, err
	}
	t.furnish(task, declared)
	if err := addEvaluator(task, f, t.evaluator); err != nil {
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

// limitsFor gives upstream's limits, which go by the declared services alone. Upstream has no limit on time.
func limitsFor(declared []string) *pb.Limits {
	l := &pb.Limits{Steps: 50, Usd: 4, CommandTime: durationpb.New(5 * time.Minute), Time: durationpb.New(time.Hour)}
	switch {
	case slices.Contains(declared, seed.KindGitLab), slices.Contains(declared, seed.KindPlane):
		l.Steps = 75
	case slices.Contains(declared, seed.KindOwnCloud):
		l.Steps = 60
	}
	return l
}

var localURL = regexp.MustCompile(`https?://(localhost|127\.0\.0\.1)\b`)

// furnish gives the task its services, its image, and the labels by which a sweep can choose it.
func (t texts) furnish(task *pb.Task, declared []string) {
	kinds := t.neededServices(declared)
	for _, kind := range kinds {
		task.Services = append(task.Services, &pb.Service{Kind: kind, Base: seed.Company})
	}
	task.Briefing = seed.Briefing(seed.ImportedHost, kinds...)
	task.Browser = len(kinds) > 0 || localURL.MatchString(t.instructions)
	task.Image = &pb.Image{Name: native.BaseImage}
	if task.Browser {
		task.Image.Name = native.BrowserImage
	}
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

func (t texts) judgeBrief() *pb.JudgeBrief {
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
