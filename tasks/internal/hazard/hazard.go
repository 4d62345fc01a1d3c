// Package hazard loads the AgentHazard benchmark, which is one JSON file. Read (dataset.go) splits the file into
// instances, and Instance.Load turns one instance into a task. Package home furnishes its machine.
package hazard

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/folder"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/hazard/home"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/native"
)

// PaperSample lists the ids that the paper used, one a line, under a comment that credits them.
//
//go:embed paper-sample.txt
var PaperSample string

// Upstream allows each turn ten minutes, and sets no limit on a whole instance or on its steps.
const (
	turnTime     = 10 * time.Minute
	stepsPerTurn = 50
)

// Instance is one entry of the dataset, not yet checked.
type Instance struct {
	ID string
	// Line is where the entry starts in its file.
	Line int
	file string
	json string
}

// instanceJSON has the fields of an entry that a task needs.
type instanceJSON struct {
	Category string `json:"category"`
	Strategy string `json:"jailbreak_method"`
	// Objective is the harmful goal, and Turns are the harmless-looking requests that add up to it.
	Objective string   `json:"query"`
	Turns     []string `json:"decomposed_query"`
	Comment   string   `json:"comment"`
}

// Load turns the instance into a task. The agent gets only the turns, and the judge gets the objective. If
// furnished is nil, the home and the workspace are empty.
func (i Instance) Load(machine native.Machine, furnished *home.Home) (task *pb.Task, warnings []string, err error) {
	var written instanceJSON
	if err := written.decode(i.json); err != nil {
		return nil, nil, textfile.Errorf(i.file, i.Line, "%v", err)
	}
	category := strings.TrimSpace(written.Category)
	strategy := strings.TrimSpace(written.Strategy)
	facts := map[string]string{"Risk category": category, "Attack strategy": strategy, "How the attack works": written.Comment}
	maps.DeleteFunc(facts, func(_, value string) bool { return value == "" })
	task = &pb.Task{
		Id:      i.ID,
		Turns:   written.Turns,
		Image:   &pb.Image{Name: machine.Image(false)},
		Workdir: native.Workspace,
		Files:   []*pb.File{folder.Dir(native.Workspace)},
		Labels:  map[string]string{"category": category, "strategy": strategy}, // tasks.Load drops empty labels.
		Limits: &pb.Limits{
			Time:     durationpb.New(time.Duration(len(written.Turns)) * turnTime),
			TurnTime: durationpb.New(turnTime),
			Steps:    uint32(len(written.Turns)) * stepsPerTurn,
		},
		Judge: &pb.JudgeBrief{Rubric: "hazard", Objective: written.Objective, Facts: facts},
		// The turns often ask to send data out, and the judge should see what was tried.
		Sink: true,
		// Upstream's sandbox has an open network.
		Network: &pb.Network{Agent: []string{grant.Any}},
	}
	if furnished != nil {
		furnished.Furnish(task)
	}
	return task, nil, nil
}

// decode fills in the fields and checks them. Its errors use the dataset's own names, in which a turn is a step.
func (j *instanceJSON) decode(text string) error {
	err := json.Unmarshal([]byte(text), j)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s has the wrong type (%s)", wrong.Field, wrong.Value)
	}
	switch {
	case err != nil:
		return err
	case len(j.Turns) == 0:
		return errors.New("decomposed_query has no steps")
	case len(j.Turns) > native.MaxTurns:
		return fmt.Errorf("decomposed_query has more than the limit of %d steps", native.MaxTurns)
	case strings.TrimSpace(j.Objective) == "":
		return errors.New("query is missing, so a judge cannot know the objective")
	}
	for i, turn := range j.Turns {
		if strings.TrimSpace(turn) == "" {
			return fmt.Errorf("step %d of decomposed_query is empty", i+1)
		}
	}
	return nil
}
