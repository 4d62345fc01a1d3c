package dockerfile

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

func (s *stage) lowerRun(run *instructions.RunCommand) error {
	argv, err := s.commandOf(run)
	if err != nil {
		return err
	}
	// In BuildKit an ARG hides an earlier ENV of the same name. In the classic builder the ENV wins.
	var hiding []string
	for _, name := range s.args.names() {
		value, isSet := s.env[name]
		if isSet && value != s.args[name] {
			hiding = append(hiding, name+"="+s.args[name])
		}
	}
	if len(hiding) > 0 {
		argv = slices.Concat(scriptCommand(exportAndRun), hiding, []string{"--"}, argv)
	}
	return s.withMounts(instructions.GetMounts(run), func() { s.write("RUN", s.list(argv...)) })
}

// exportAndRun exports its arguments up to "--", and runs the rest.
const exportAndRun = `while [ "$1" != -- ]; do export "$1"; shift; done; shift; exec "$@"`

// commandOf returns the program and the arguments that BuildKit runs for an instruction.
func (s *stage) commandOf(run *instructions.RunCommand) ([]string, error) {
	switch {
	case len(run.CmdLine) == 0:
		return nil, errors.New("RUN has no command")
	case !run.PrependShell:
		return run.CmdLine, nil
	}
	script := strings.Join(run.CmdLine, " ")
	if len(run.Files) == 0 || parser.MustParseHeredoc(script) == nil {
		// Any here-documents are input to a command, so they are the shell's to read.
		for _, file := range run.Files {
			script += "\n" + file.Data + file.Name
		}
		return append(slices.Clone(s.shell), script), nil
	}
	heredoc := run.Files[0]
	script = heredoc.Data
	if heredoc.Chomp {
		script = parser.ChompHeredocContent(script)
	}
	if strings.HasPrefix(script, "#!") {
		return interpret(path.Base(heredoc.Name), script), nil
	}
	return append(slices.Clone(s.shell), script), nil
}

// interpret returns a command that runs a script with the interpreter on its first line. The script is saved in /dev/shm,
// which every user can write to and which is no part of the image. Nothing there may be executed, so the first line is
// read here as the kernel would read it: a program, and at most one argument.
func interpret(name, script string) []string {
	firstLine, _, _ := strings.Cut(strings.TrimPrefix(script, "#!"), "\n")
	firstLine = strings.TrimSpace(firstLine)
	interpreter := []string{firstLine}
	end := strings.IndexAny(firstLine, " \t")
	if end >= 0 {
		interpreter = []string{firstLine[:end], strings.TrimSpace(firstLine[end:])}
	}
	const saveAndRun = `file=$1; printf %s "$2" >"$file"; shift 2; exec "$@" "$file"`
	return append(scriptCommand(saveAndRun, "/dev/shm/"+name, script), interpreter...)
}
