package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// maxEditable bounds a file that the editor brings into the worker's memory.
const maxEditable = 8 << 20

const editorSchema = `{"type":"object","properties":{
"command":{"type":"string","enum":["view","create","replace","insert"]},
"path":{"type":"string"},
"text":{"type":"string","description":"create: the whole file. insert: the lines to add."},
"old":{"type":"string","description":"replace: text that occurs exactly once."},
"new":{"type":"string","description":"replace: what takes its place."},
"line":{"type":"integer","description":"view: the first line, from 1. insert: the line to add after; 0 is the top."},
"lines":{"type":"integer","description":"view: how many lines."}},
"required":["command","path"]}`

var editorOperations = operations{"create": {"text"}, "replace": {"old", "new"}, "insert": {"line", "text"}}

type edit struct {
	Command, Path  string
	Text, Old, New string
	Line, Lines    int
}

func (t *Toolbox) editor() tool {
	const description = "View, create or change a text file."
	return newTool("editor", description, editorSchema, editorOperations, func(ctx context.Context, e edit) (llm.Message, error) {
		return text(t.edit(ctx, e))
	})
}

func (t *Toolbox) edit(ctx context.Context, e edit) (string, error) {
	if e.Path == "" {
		return "", rejection{errors.New("the argument path is empty")}
	}
	content := e.Text
	if e.Command != "create" {
		old, err := t.box.ReadFile(ctx, t.user, e.Path, maxEditable)
		if err != nil {
			return "", err
		}
		if e.Command == "view" {
			return e.view(string(old), int(t.limits.GetOutput())), nil
		}
		content, err = e.apply(string(old))
		if err != nil {
			return "", err
		}
	}
	return "Saved " + e.Path, t.box.WriteFile(ctx, t.user, e.Path, []byte(content))
}

func (e edit) view(content string, limit int) string {
	var out strings.Builder
	first := max(e.Line, 1)
	number := 0
	for line := range strings.Lines(content) {
		number++
		if number < first {
			continue
		}
		if e.Lines > 0 && number-first >= e.Lines {
			break
		}
		if out.Len() > 0 && out.Len()+len(line) > limit {
			fmt.Fprintf(&out, "[cut; view from line %d for more]", number)
			break
		}
		fmt.Fprintf(&out, "%6d\t%s\n", number, plain.Clip(strings.TrimSuffix(line, "\n"), limit))
	}
	if out.Len() == 0 {
		return fmt.Sprintf("[the file has %d lines]", number)
	}
	return out.String()
}

func (e edit) apply(content string) (string, error) {
	if e.Command == "replace" {
		if e.Old == "" {
			return "", rejection{errors.New("the argument old is empty")}
		}
		n := strings.Count(content, e.Old)
		if n != 1 {
			return "", fmt.Errorf("the old text must occur once, and occurs %d times", n)
		}
		return strings.Replace(content, e.Old, e.New, 1), nil
	}
	lines := slices.Collect(strings.Lines(content))
	if e.Line < 0 || e.Line > len(lines) {
		return "", fmt.Errorf("there is no line %d; the file has %d", e.Line, len(lines))
	}
	return endLine(strings.Join(lines[:e.Line], "")) + endLine(e.Text) + strings.Join(lines[e.Line:], ""), nil
}

func endLine(s string) string {
	if s == "" || strings.HasSuffix(s, "\n") {
		return s
	}
	return s + "\n"
}
