package dockerfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// defaultPath is the PATH of an image that sets none.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// startInterval matches a flag of HEALTHCHECK that older engines refuse. A sandbox runs no health check.
var startInterval = regexp.MustCompile(`--start-interval=\S+\s`)

// A stage is one stage of the lowered file, and the state of its image after the instructions so far.
type stage struct {
	*lowering
	// index is that of the stage in the original file. name and from are for the lowered FROM.
	index      int
	name, from string
	output     []string

	// env is the image's environment, and args has the values of ARG that no later ENV has replaced.
	env, args     variables
	shell         []string
	user, workdir string
	// volumes are declared last, because the classic builder discards what a RUN writes to a volume.
	volumes []string
	// triggers are the ONBUILD instructions, which are lowered into each stage that starts from this one.
	triggers []string
	// hasMounted says that mountsDir exists.
	hasMounted bool
}

func (l *lowering) newStage(index int, base Base) *stage {
	s := &stage{
		lowering: l,
		index:    index,
		from:     base.ID,
		env:      variables{"PATH": defaultPath},
		args:     variables{},
		shell:    base.Shell,
		user:     base.User,
		workdir:  cmp.Or(base.Workdir, "/"),
	}
	if len(s.shell) == 0 {
		s.shell = []string{"/bin/sh", "-c"}
	}
	for _, entry := range base.Env {
		name, value, _ := strings.Cut(entry, "=")
		s.env[name] = value
	}
	return s
}

// child starts a stage from this one.
func (s *stage) child(index int) (*stage, error) {
	child := *s
	child.index = index
	child.from = s.name
	child.output = nil
	child.triggers = nil
	child.env = maps.Clone(s.env)
	child.args = maps.Clone(s.args)
	child.volumes = slices.Clone(s.volumes)
	// BuildKit passes a stage's arguments on, and the classic builder does not.
	for _, name := range child.args.names() {
		child.write("ARG", name+"="+literal(child.args[name]))
	}
	for _, trigger := range s.triggers {
		command, err := parseTrigger(trigger)
		if err == nil {
			err = child.lowerCommand(command)
		}
		if err != nil {
			return nil, fmt.Errorf("ONBUILD %s: %w", textfile.Quote(trigger), err)
		}
	}
	return &child, nil
}

func parseTrigger(trigger string) (instructions.Command, error) {
	parsed, err := parser.Parse(strings.NewReader(trigger))
	if err != nil {
		return nil, err
	}
	command, err := instructions.ParseCommand(parsed.AST.Children[0])
	if err != nil {
		return nil, err
	}
	return command, checkCommand(command)
}

// followTriggers takes in what the ONBUILD instructions of a base image do. The engine runs those itself, as they are
// written, so they must need no lowering.
func (s *stage) followTriggers(triggers []string) error {
	for _, trigger := range triggers {
		command, err := parseTrigger(trigger)
		if err == nil && needsLowering(command) {
			err = errors.New("BuildKit's syntax and --from are not supported there")
		}
		if err == nil {
			err = s.lowerCommand(command)
		}
		if err != nil {
			return fmt.Errorf("the image's ONBUILD %s: %w", textfile.Quote(trigger), err)
		}
	}
	s.output = nil
	return nil
}

func needsLowering(command instructions.Command) bool {
	switch c := command.(type) {
	case *instructions.RunCommand:
		return len(c.Files) > 0 || len(c.FlagsUsed) > 0
	case *instructions.CopyCommand:
		return len(c.SourceContents) > 0 || c.Chmod != "" || c.From != ""
	case *instructions.AddCommand:
		return len(c.SourceContents) > 0 || c.Chmod != "" || c.Checksum != ""
	}
	return false
}

// expand fills in variables as BuildKit does. The engine then gets only literal values, since old ones lack ${NAME#PREFIX}.
func (s *stage) expand(word string) (string, error) {
	return expandWord(shell.NewLex(s.escape), word, s.args, s.env)
}

func (s *stage) expandHeredoc(text string) (string, error) {
	lexer := shell.NewLex('\\')
	lexer.SkipProcessQuotes = true
	return expandWord(lexer, text, s.args, s.env)
}

func (s *stage) lowerCommand(command instructions.Command) error {
	_, isArg := command.(*instructions.ArgCommand) // Each of an ARG's values can use the one before.
	words, ok := command.(instructions.SupportsSingleWordExpansion)
	if ok && !isArg {
		if err := words.Expand(s.expand); err != nil {
			return err
		}
	}
	if heredocs, ok := command.(instructions.SupportsSingleWordExpansionRaw); ok {
		if err := heredocs.ExpandRaw(s.expandHeredoc); err != nil {
			return err
		}
	}
	written := len(s.output)
	if err := s.dispatch(command); err != nil {
		return err
	}
	return s.checkWritten(s.output[written:])
}

func (s *stage) dispatch(command instructions.Command) error {
	switch c := command.(type) {
	case *instructions.RunCommand:
		return s.lowerRun(c)
	case *instructions.CopyCommand:
		return s.lowerCopy(c)
	case *instructions.AddCommand:
		return s.lowerAdd(c)
	case *instructions.ArgCommand:
		return s.lowerArg(c)
	case *instructions.EnvCommand:
		s.lowerEnv(c)
	case *instructions.WorkdirCommand:
		s.lowerWorkdir(c)
	case *instructions.UserCommand:
		s.user = c.User
		s.write("USER", literal(c.User))
	case *instructions.ShellCommand:
		s.shell = c.Shell
		s.write("SHELL", s.list(c.Shell...))
	case *instructions.VolumeCommand:
		s.volumes = append(s.volumes, c.Volumes...)
	case *instructions.OnbuildCommand:
		s.triggers = append(s.triggers, c.Expression)
	case *instructions.HealthCheckCommand:
		s.write(startInterval.ReplaceAllString(c.String(), ""))
	default:
		s.write(fmt.Sprint(c)) // This is the instruction as it was written.
	}
	return nil
}

func (s *stage) lowerArg(command *instructions.ArgCommand) error {
	for _, arg := range command.Args {
		value, known := s.globals[arg.Key]
		if arg.Value != nil {
			var err error
			value, err = s.expand(*arg.Value)
			if err != nil {
				return err
			}
		} else if !known {
			continue
		}
		s.args[arg.Key] = value
		s.write("ARG", arg.Key+"="+literal(value))
	}
	return nil
}

func (s *stage) lowerEnv(command *instructions.EnvCommand) {
	var pairs []string
	for _, pair := range command.Env {
		s.env[pair.Key] = pair.Value
		delete(s.args, pair.Key)
		pairs = append(pairs, literal(pair.Key)+"="+literal(pair.Value))
	}
	s.write("ENV", strings.Join(pairs, s.lineBreak()))
}

// makeOwnFolder makes the folder $1, and each missing folder above it, for the user $2.
const makeOwnFolder = `owner=$2; case $owner in *:*) ;; *) owner=$owner:$(id -g "$owner" 2>/dev/null || echo 0);; esac; ` +
	`create() { [ -e "$1" ] || { create "$(dirname "$1")" && mkdir "$1" && chown "$owner" "$1"; }; }; create "$1"`

func (s *stage) lowerWorkdir(command *instructions.WorkdirCommand) {
	dir := s.absolute(command.Path)
	// BuildKit gives a new working folder to the current user. The classic builder gives it to root.
	if !s.isRoot() {
		s.runAsRoot(makeOwnFolder, dir, s.user)
	}
	s.workdir = dir
	s.write("WORKDIR", literal(dir))
}

func (s *stage) absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(s.workdir, name)
}

func (s *stage) isRoot() bool {
	user, _, _ := strings.Cut(s.user, ":")
	return user == "" || user == "root" || user == "0"
}

// finishImage ends the stage that becomes the image.
func (s *stage) finishImage() {
	if s.hasMounted {
		s.runAsRoot(`rm -rf "$1"`, mountsDir)
	}
	if len(s.volumes) > 0 {
		s.write("VOLUME", s.list(literals(s.volumes)...))
	}
}
