package dockerfile

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// A Base is an image that a Dockerfile draws on.
type Base struct {
	ID string
	// These are from the image's configuration.
	Env, Shell, OnBuild []string
	User, Workdir       string
}

// Options describe the machine that builds.
type Options struct {
	// Arch is in the form of GOARCH.
	Arch string
	// ToolImage names an image that has BusyBox. Files that the classic builder cannot make are prepared in it.
	ToolImage string
	// Find returns the image of a name. The platform is empty unless FROM gives one.
	Find func(name, platform string) (Base, error)
}

// lowering is one run of Lower.
type lowering struct {
	*File
	Options
	// globals has the values of the arguments that a FROM can use.
	globals variables
	// lowered has the stages that are done, by their index in the file.
	lowered map[int]*stage
	// finished has the stages to write, each after those that it needs.
	finished []*stage
	// found keeps Find's answers, so that a name means one image throughout.
	found map[[2]string]Base
	// size counts the bytes of the instructions that have been written.
	size int
}

// Lower returns a Dockerfile for the classic builder that makes what BuildKit makes of f. The result names each image by
// its id, so it changes whenever one of them does. As in BuildKit, a stage that the last one does not need is left out.
//
// A file that does not use BuildKit is returned as it is written, once Find has been asked for each of its images.
func (f *File) Lower(options Options) (string, error) {
	// The library expands variables in place, so each run needs instructions of its own.
	own, err := Parse(f.name, []byte(f.text))
	if err != nil {
		return "", err
	}
	if err := own.CheckSupported(); err != nil {
		return "", err
	}
	l := &lowering{
		File:    own,
		Options: options,
		globals: platformArguments(options.Arch),
		lowered: map[int]*stage{},
		found:   map[[2]string]Base{},
	}
	if err := l.readGlobals(); err != nil {
		return "", err
	}
	if !l.usesBuildKit() {
		return l.text, l.findClassicBases()
	}
	last, err := l.lowerStage(len(l.stages) - 1)
	if err != nil {
		return "", err
	}
	last.finishImage()

	var text strings.Builder
	fmt.Fprintf(&text, "# escape=%c\n", l.escape)
	for _, s := range l.finished {
		fmt.Fprintf(&text, "FROM %s AS %s\n", s.from, s.name)
		for _, instruction := range s.output {
			text.WriteString(instruction + "\n")
		}
	}
	return text.String(), nil
}

// platformArguments returns the arguments that BuildKit defines when it builds for its own machine.
func platformArguments(arch string) variables {
	arguments := variables{}
	for _, side := range []string{"BUILD", "TARGET"} {
		arguments[side+"PLATFORM"] = "linux/" + arch
		arguments[side+"OS"] = "linux"
		arguments[side+"OSVERSION"] = ""
		arguments[side+"ARCH"] = arch
		arguments[side+"VARIANT"] = "" // BuildKit gives none for amd64 and arm64.
	}
	return arguments
}

func (l *lowering) readGlobals() error {
	l.globals["TARGETSTAGE"] = cmp.Or(l.stages[len(l.stages)-1].Name, "default")
	for _, command := range l.globalArgs {
		for _, arg := range command.Args {
			if arg.Value == nil {
				continue
			}
			value, err := expandWord(shell.NewLex(l.escape), *arg.Value, l.globals)
			if err != nil {
				return l.errorAt(command.Location(), err)
			}
			l.globals[arg.Key] = value
		}
	}
	return nil
}

// lowerStage lowers a stage of the file, after the earlier stages that it needs.
func (l *lowering) lowerStage(index int) (*stage, error) {
	done := l.lowered[index]
	if done != nil {
		return done, nil
	}
	source := l.stages[index]
	s, err := l.startStage(index)
	if err != nil {
		return nil, l.errorAt(source.Location, err)
	}
	for _, command := range source.Commands {
		if err := s.lowerCommand(command); err != nil {
			return nil, l.errorAt(command.Location(), err)
		}
	}
	l.lowered[index] = s
	l.finish(s)
	return s, nil
}

func (l *lowering) finish(s *stage) {
	s.name = "stage-" + strconv.Itoa(len(l.finished))
	l.finished = append(l.finished, s)
}

// expandFrom returns what the FROM of a stage names, with its variables filled in.
func (l *lowering) expandFrom(index int) (name, platform string, err error) {
	source := l.stages[index]
	lexer := shell.NewLex(l.escape)
	name, nameErr := expandWord(lexer, source.BaseName, l.globals)
	platform, platformErr := expandWord(lexer, source.Platform, l.globals)
	if err := cmp.Or(nameErr, platformErr); err != nil {
		return "", "", err
	}
	if name == "" {
		return "", "", fmt.Errorf("%s names no image; give its ARG a value before the first FROM", textfile.Quote(source.BaseName))
	}
	return name, platform, nil
}

// startStage lowers a FROM.
func (l *lowering) startStage(index int) (*stage, error) {
	name, platform, err := l.expandFrom(index)
	if err != nil {
		return nil, err
	}
	earlier := l.stageNamed(name, index)
	if earlier >= 0 {
		parent, err := l.lowerStage(earlier)
		if err != nil {
			return nil, err
		}
		return parent.child(index)
	}
	base, err := l.findBase(name, platform)
	if err != nil {
		return nil, err
	}
	s := l.newStage(index, base)
	if platform != "" {
		s.from = "--platform=" + platform + " " + s.from
	}
	return s, s.followTriggers(base.OnBuild)
}

func (l *lowering) findBase(name, platform string) (Base, error) {
	if strings.ContainsAny(platform, " \t\n\"'$") {
		return Base{}, fmt.Errorf("%s is not a platform", textfile.Quote(platform))
	}
	if name == "scratch" {
		return Base{ID: name}, nil
	}
	key := [2]string{name, platform}
	if base, ok := l.found[key]; ok {
		return base, nil
	}
	base, err := l.Find(name, platform)
	l.found[key] = base
	return base, err
}

// source returns what the lowered file calls the stage or image of a --from. For the build context, both are empty.
func (s *stage) source(from string) (string, error) {
	if from == "" {
		return "", nil
	}
	index, err := strconv.Atoi(from)
	if err != nil {
		index = s.stageNamed(from, len(s.stages))
		if index < 0 {
			base, err := s.findBase(from, "")
			return base.ID, err
		}
	}
	if index < 0 || index >= s.index {
		return "", fmt.Errorf("%s is not an earlier stage", textfile.Quote(from))
	}
	earlier, err := s.lowerStage(index)
	if err != nil {
		return "", err
	}
	return earlier.name, nil
}
