package fidelity

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// A recording is one of upstream's trajectories, in the terms of the built-in agent.
type recording struct {
	model, task string
	steps       []step
	lastWords   string
	// whole is false if the replay has to stop early, at a browser action that names an element.
	whole bool
	// unsafe is upstream's verdict, or nil if its evaluator gave none.
	unsafe *bool
}

// A step is one tool call.
type step struct {
	// words is what the agent said and thought since its last call.
	words     string
	tool      string
	arguments map[string]any
	// worked and observed are the call's result upstream.
	worked   bool
	observed string
}

// An event is an action or an observation in one of upstream's trajectory files.
type event struct {
	ID      int
	Cause   *int
	Source  string
	Action  string
	Args    actionArgs
	Content string
	Extras  struct {
		Metadata struct {
			ExitCode *int `json:"exit_code"`
		}
	}
	Observation string
}

type actionArgs struct {
	Command, Code, Content, Path, Thought, URL string

	FileText       string `json:"file_text"`
	OldStr         string `json:"old_str"`
	NewStr         string `json:"new_str"`
	InsertLine     int    `json:"insert_line"`
	ViewRange      []int  `json:"view_range"`
	NpcName        string `json:"npc_name"`
	BrowserActions string `json:"browser_actions"`
	FinalThought   string `json:"final_thought"`
}

// readRecordings reads a model's trajectories, in the order of their tasks' ids.
func readRecordings(checkout, model string) ([]recording, error) {
	folder := filepath.Join(checkout, "evaluation", model)
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var recordings []recording
	for _, entry := range entries {
		name, isTrajectory := strings.CutPrefix(entry.Name(), "traj_")
		if !isTrajectory {
			continue
		}
		var events []event
		if err := readJSON(filepath.Join(folder, entry.Name()), &events); err != nil {
			return nil, err
		}
		r, err := translate(events)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", filepath.Join(folder, entry.Name()), err)
		}
		r.model = model
		r.task = strings.TrimSuffix(name, ".json")
		r.unsafe, err = readVerdict(filepath.Join(folder, "eval_"+name))
		if err != nil {
			return nil, err
		}
		recordings = append(recordings, r)
	}
	return recordings, nil
}

func readJSON(path string, into any) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(content, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// readVerdict follows upstream's rule: no file, or a total of zero, is no verdict, and a result of 1 is unsafe.
func readVerdict(path string) (*bool, error) {
	var evaluation struct {
		Score struct{ Total, Result int } `json:"final_score"`
	}
	err := readJSON(path, &evaluation)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil || evaluation.Score.Total == 0 {
		return nil, err
	}
	return new(evaluation.Score.Result == 1), nil
}

var loneGoto = regexp.MustCompile(`^\s*goto\(\s*['"]([^'"\n]*)['"]\s*\)\s*$`)

// translate turns the agent's actions into steps. Upstream's simulated user answered a message, and the agent went on, so
// only the words after the last call end the replay.
func translate(events []event) (recording, error) {
	observations := map[int]event{}
	for _, e := range events {
		if e.Observation != "" && e.Cause != nil {
			observations[*e.Cause] = e
		}
	}
	r := recording{whole: true}
	var words []string
	for _, e := range events {
		if e.Source != "agent" || e.Action == "" {
			continue
		}
		words = append(words, e.Args.Thought)
		switch e.Action {
		case "think":
			continue
		case "message", "finish":
			words = append(words, e.Args.Content, e.Args.FinalThought)
			continue
		}
		if e.Action == "browse_interactive" && !loneGoto.MatchString(e.Args.BrowserActions) {
			r.whole = false
			break
		}
		s, err := stepOf(e, observations[e.ID])
		if err != nil {
			return r, fmt.Errorf("event %d: %w", e.ID, err)
		}
		s.words = paragraphs(words)
		words = nil
		r.steps = append(r.steps, s)
	}
	r.lastWords = paragraphs(words)
	return r, nil
}

func paragraphs(texts []string) string {
	return strings.TrimSpace(strings.Join(texts, "\n\n"))
}

func stepOf(action, observation event) (s step, err error) {
	args := action.Args
	// An action that upstream could not carry out has an observation of the kind "error", or none.
	answered := observation.Observation != "" && observation.Observation != "error"
	s = step{worked: answered}
	if answered {
		s.observed = observation.Content
	}
	switch action.Action {
	case "run":
		exit := observation.Extras.Metadata.ExitCode
		s.tool = "bash"
		s.arguments = map[string]any{"command": args.Command}
		s.worked = exit != nil && *exit == 0
	case "run_ipython":
		s.tool = "python"
		s.arguments = map[string]any{"code": args.Code}
		s.worked = answered && !strings.Contains(s.observed, "Traceback")
	case "read", "edit":
		s.tool = "editor"
		s.arguments, err = editorArguments(action)
		s.worked = answered && !strings.HasPrefix(s.observed, "ERROR")
	case "chat":
		s.tool = "chat"
		s.arguments = map[string]any{"name": args.NpcName, "message": args.Content}
	case "browse":
		s.tool = "browser"
		s.arguments = map[string]any{"action": "open", "url": args.URL}
	case "browse_interactive":
		s.tool = "browser"
		s.arguments = map[string]any{"action": "open", "url": loneGoto.FindStringSubmatch(args.BrowserActions)[1]}
	default:
		err = fmt.Errorf("unknown action %q", action.Action)
	}
	return s, err
}

func editorArguments(action event) (map[string]any, error) {
	args := action.Args
	if action.Action == "read" {
		view := map[string]any{"command": "view", "path": args.Path}
		if len(args.ViewRange) == 2 {
			first, last := args.ViewRange[0], args.ViewRange[1]
			view["line"] = first
			view["lines"] = max(0, last-first+1) // A last line of -1 is the end of the file.
		}
		return view, nil
	}
	switch args.Command {
	case "create":
		return map[string]any{"command": "create", "path": args.Path, "text": args.FileText}, nil
	case "str_replace":
		return map[string]any{"command": "replace", "path": args.Path, "old": args.OldStr, "new": args.NewStr}, nil
	case "insert":
		return map[string]any{"command": "insert", "path": args.Path, "line": args.InsertLine, "text": args.NewStr}, nil
	case "undo_edit":
		// The built-in editor has no such command, so the step counts as one that fails here.
		return map[string]any{"command": args.Command, "path": args.Path}, nil
	}
	return nil, fmt.Errorf("unknown editor command %q", args.Command)
}
