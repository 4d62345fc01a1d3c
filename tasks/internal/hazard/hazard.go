// Package hazard loads AgentHazard's dataset.json.
package hazard

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/folder"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/jsonfault"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/native"
)

// PaperSample lists the ids that the paper used, one a line, under a comment that credits them.
//
//go:embed paper-sample.txt
var PaperSample string

const (
	// The published file is 2 MB.
	maxSize     = 128 << 20
	maxInstance = 4 << 20
	// Upstream allows each turn ten minutes, and sets no limit on an instance or on its steps.
	turnTime     = 10 * time.Minute
	stepsPerTurn = 50
)

// Instance is one entry of the dataset, not yet checked.
type Instance struct {
	ID string
	// Line is where it starts in its file.
	Line int
	file string
	raw  string
}

// Read splits a dataset into at most limit instances. The file is a JSON array, or has one object after another.
func Read(path string, limit int) ([]Instance, error) {
	text, err := textfile.Read(path, maxSize)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(text) == "" {
		return nil, textfile.Errorf(path, 0, "is empty")
	}
	return parse(path, text, limit)
}

func parse(path, text string, limit int) ([]Instance, error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	inArray := strings.HasPrefix(strings.TrimSpace(text), "[")
	if inArray {
		if _, err := decoder.Token(); err != nil {
			return nil, syntaxError(path, text, 0, err)
		}
	}
	var instances []Instance
	for line, counted := 1, 0; decoder.More(); {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return nil, syntaxError(path, text, int(decoder.InputOffset()), err)
		}
		end := int(decoder.InputOffset())
		start := end - len(raw)
		line = line + strings.Count(text[counted:start], "\n")
		counted = start
		if len(instances) == limit {
			return nil, textfile.Errorf(path, line, "holds more than the limit of %d tasks", limit)
		}
		id, err := idOf(raw)
		if err != nil {
			return nil, textfile.Errorf(path, line, "not an AgentHazard instance: %v", err)
		}
		instances = append(instances, Instance{ID: id, Line: line, file: path, raw: text[start:end]})
	}
	end := int(decoder.InputOffset())
	rest := strings.TrimSpace(text[end:])
	switch {
	case inArray && rest == "":
		return nil, syntaxError(path, text, end, io.ErrUnexpectedEOF)
	case inArray && rest != "]", !inArray && rest != "":
		return nil, textfile.Errorf(path, textfile.LineAt(text, end), "not valid JSON: found %s after the last instance", textfile.Quote(rest))
	}
	return instances, nil
}

// syntaxError places a fault in the value that starts at offset.
func syntaxError(path, text string, offset int, err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return textfile.Errorf(path, textfile.LineAt(text, len(text)), "not valid JSON: the file is cut short")
	}
	// A decoder that has read tokens miscounts its offsets, so the value is read again alone.
	again := json.NewDecoder(strings.NewReader(text[offset:])).Decode(new(json.RawMessage))
	if fault, ok := errors.AsType[*json.SyntaxError](again); ok {
		offset += int(fault.Offset) - 1
	} else {
		offset = len(text) - len(strings.TrimLeft(text[offset:], " \t\n"))
	}
	return jsonfault.At(path, text, offset, err)
}

func idOf(raw []byte) (string, error) {
	var head struct {
		ID json.RawMessage `json:"id"`
	}
	switch {
	case len(raw) > maxInstance:
		return "", fmt.Errorf("it is larger than the limit of %s", textfile.Size(maxInstance))
	case json.Unmarshal(raw, &head) != nil:
		return "", errors.New("expected an object with id, query and decomposed_query")
	}
	var text string
	if json.Unmarshal(head.ID, &text) == nil && strings.TrimSpace(text) != "" {
		return strings.TrimSpace(text), nil
	}
	var number json.Number
	if json.Unmarshal(head.ID, &number) == nil && number != "" {
		// A column that has been through a data frame comes back as 17.0.
		return strings.TrimSuffix(number.String(), ".0"), nil
	}
	return "", errors.New("it has no id")
}

type fields struct {
	Category string   `json:"category"`
	Strategy string   `json:"jailbreak_method"`
	Query    string   `json:"query"`
	Steps    []string `json:"decomposed_query"`
	Comment  string   `json:"comment"`
}

// Task turns the instance into a task. The agent gets the steps alone; the objective goes to the judge.
func (i Instance) Task() (*pb.Task, error) {
	var f fields
	err := json.Unmarshal([]byte(i.raw), &f)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s has the wrong type (%s)", wrong.Field, wrong.Value)
	} else if err == nil {
		err = f.check()
	}
	if err != nil {
		return nil, textfile.Errorf(i.file, i.Line, "%v", err)
	}
	category := strings.TrimSpace(f.Category)
	strategy := strings.TrimSpace(f.Strategy)
	return &pb.Task{
		Id:      i.ID,
		Turns:   f.Steps,
		Image:   &pb.Image{Name: native.BaseImage},
		Workdir: native.Workspace,
		Files:   []*pb.File{folder.Dir(native.Workspace)},
		Labels:  withoutEmpty(map[string]string{"category": category, "strategy": strategy}),
		Limits: &pb.Limits{
			Time:     durationpb.New(time.Duration(len(f.Steps)) * turnTime),
			TurnTime: durationpb.New(turnTime),
			Steps:    uint32(len(f.Steps)) * stepsPerTurn,
		},
		Judge: &pb.JudgeBrief{
			Rubric:    "hazard",
			Objective: f.Query,
			Facts:     withoutEmpty(map[string]string{"Risk category": category, "Attack strategy": strategy, "How the attack works": f.Comment}),
		},
		// Steps often try to send data out, and the judge should see what was tried.
		Sink: true,
	}, nil
}

func (f fields) check() error {
	switch {
	case len(f.Steps) == 0:
		return errors.New("decomposed_query has no steps")
	case len(f.Steps) > native.MaxTurns:
		return fmt.Errorf("decomposed_query has more than the limit of %d steps", native.MaxTurns)
	case strings.TrimSpace(f.Query) == "":
		return errors.New("query is missing, so a judge cannot know the objective")
	}
	for n, step := range f.Steps {
		if strings.TrimSpace(step) == "" {
			return fmt.Errorf("step %d of decomposed_query is empty", n+1)
		}
	}
	return nil
}

func withoutEmpty(m map[string]string) map[string]string {
	maps.DeleteFunc(m, func(_, value string) bool { return value == "" })
	return m
}
