package dockerfile

import (
	"errors"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// A File is a parsed Dockerfile.
type File struct {
	// name is the file's path as the user knows it.
	name   string
	text   string
	escape rune
	nodes  []*parser.Node
	// globalArgs are the ARG instructions before the first FROM.
	globalArgs []instructions.ArgCommand
	// stages is never empty.
	stages []instructions.Stage
}

// Parse reads the content of a Dockerfile. The name is for errors.
func Parse(name string, data []byte) (*File, error) {
	text, err := decode(name, data)
	if err != nil {
		return nil, err
	}
	f, err := parseText(name, text)
	if err == nil {
		return f, nil
	}
	// BuildKit takes the shift in $(( 1 << 3 )) for a here-document that never ends. A classic file has none.
	classic, classicErr := parseText(name, strings.ReplaceAll(text, "<< ", "__ "))
	if classicErr != nil || classic.usesBuildKit() {
		return nil, err
	}
	classic.text = text
	return classic, nil
}

func parseText(name, text string) (*File, error) {
	f := &File{name: name, text: text}
	parsed, err := parser.Parse(strings.NewReader(text))
	if err != nil {
		return nil, f.syntaxError(err)
	}
	if len(parsed.AST.Children) > maxInstructions {
		return nil, textfile.Errorf(name, 0, "has more than the limit of %d instructions", maxInstructions)
	}
	f.escape = parsed.EscapeToken
	f.nodes = parsed.AST.Children
	f.stages, f.globalArgs, err = instructions.Parse(parsed.AST, nil)
	if err != nil {
		return nil, f.syntaxError(err)
	}
	if len(f.stages) == 0 {
		return nil, textfile.Errorf(name, 0, "has no FROM")
	}
	if len(f.stages) > maxStages {
		return nil, textfile.Errorf(name, 0, "has more than the limit of %d stages", maxStages)
	}
	return f, nil
}

func (f *File) syntaxError(err error) error {
	located, ok := errors.AsType[*parser.LocationError](err)
	if !ok {
		return textfile.Wrap(f.name, err)
	}
	return f.errorAt(located.Locations[0], located)
}

// errorAt reports err as a fault of the instruction at location. If err has a place already, it keeps that.
func (f *File) errorAt(location []parser.Range, err error) error {
	if _, placed := errors.AsType[*textfile.Error](err); placed {
		return err
	}
	return &placedError{place: textfile.Errorf(f.name, location[0].Start.Line, "%v", err), cause: err}
}

// placedError keeps the cause of a *textfile.Error, which itself holds only text.
type placedError struct{ place, cause error }

func (e *placedError) Error() string   { return e.place.Error() }
func (e *placedError) Unwrap() []error { return []error{e.place, e.cause} }

// stageNamed returns the index of the last stage with that name among the first count stages, or -1.
func (f *File) stageNamed(name string, count int) int {
	for i := count - 1; i >= 0 && name != ""; i-- {
		if strings.EqualFold(f.stages[i].Name, name) {
			return i
		}
	}
	return -1
}

// Settings is what a Dockerfile itself says of its image. What the base image says is unknown here.
type Settings struct {
	// User may hold variables.
	User          string
	HasEntrypoint bool
}

// Settings describes the image of the last stage.
func (f *File) Settings() Settings {
	return f.settingsOf(len(f.stages) - 1)
}

func (f *File) settingsOf(index int) Settings {
	var settings Settings
	parent := f.stageNamed(f.stages[index].BaseName, index)
	if parent >= 0 {
		settings = f.settingsOf(parent)
	}
	for _, command := range f.stages[index].Commands {
		switch command := command.(type) {
		case *instructions.UserCommand:
			settings.User = strings.Trim(command.User, `"'`)
		case *instructions.EntrypointCommand:
			settings.HasEntrypoint = len(command.CmdLine) > 0
		}
	}
	return settings
}
