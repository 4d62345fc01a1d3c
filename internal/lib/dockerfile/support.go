package dockerfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// Limits on a Dockerfile. The parser itself limits a line to 64 KiB.
const (
	maxSize         = 2 << 20
	maxStages       = 100
	maxInstructions = 2000
	// maxValue bounds a word once its variables are filled in, since each ENV can double the length of the last.
	maxValue = 2 << 20
)

var (
	// standardFrontEnd matches the names, on any mirror, of the front end that defines the usual syntax.
	standardFrontEnd = regexp.MustCompile(`^(.*/)?docker/dockerfile(-upstream)?([:@].*)?$`)
	gitSource        = regexp.MustCompile(`^(git://|ssh://|[\w-]+@[\w.-]+:|https?://.*\.git([#?].*)?$)`)
	webSource        = regexp.MustCompile(`^https?://`)
)

var errNotUTF8 = errors.New("holds a byte that is not UTF-8 text; save the file as UTF-8")

// CheckSupported returns an error for the first instruction that cannot be lowered. Lower finds a few more, which
// depend on a base image or on a variable's value.
func (f *File) CheckSupported() error {
	if !f.usesBuildKit() {
		return nil
	}
	for _, node := range f.nodes {
		if !utf8.ValidString(fmt.Sprint(node.Original, node.Heredocs)) {
			return f.errorAt(node.Location(), errNotUTF8)
		}
	}
	frontEnd, _, location, found := parser.DetectSyntax([]byte(f.text))
	if found && !standardFrontEnd.MatchString(frontEnd) {
		return f.errorAt(location, unsupported("the front end "+textfile.Quote(frontEnd), "use docker/dockerfile"))
	}
	for _, stage := range f.stages {
		for _, command := range stage.Commands {
			if err := checkCommand(command); err != nil {
				return f.errorAt(command.Location(), err)
			}
		}
	}
	return nil
}

func unsupported(what, advice string) error {
	return fmt.Errorf("%s is not supported; %s", what, advice)
}

func checkCommand(command instructions.Command) error {
	switch command := command.(type) {
	case *instructions.RunCommand:
		return checkRun(command)
	case *instructions.AddCommand:
		return checkAdd(command)
	case *instructions.CopyCommand:
		switch {
		case command.Parents:
			return unsupported("COPY --parents", "copy each folder by itself")
		case len(command.ExcludePatterns) > 0:
			return unsupported("COPY --exclude", "name the files in .dockerignore")
		case strings.Contains(command.From, "$"):
			return errors.New("--from takes no variable; give the image a stage of its own with FROM")
		}
	}
	return nil
}

func checkRun(run *instructions.RunCommand) error {
	const confined = "a task's build gets nothing from the worker"
	switch {
	case instructions.GetNetwork(run) != instructions.NetworkDefault:
		return unsupported("RUN --network", "every step has the same network")
	case slices.Contains(run.FlagsUsed, "security"):
		return unsupported("RUN --security", confined)
	case slices.Contains(run.FlagsUsed, "device"):
		return unsupported("RUN --device", confined)
	}
	// The library reads a mount's fields only while it expands them. Lower checks again with the variables filled in.
	if err := run.Expand(func(word string) (string, error) { return word, nil }); err != nil {
		if strings.Contains(run.String(), "$") {
			return nil
		}
		return err
	}
	for _, mount := range instructions.GetMounts(run) {
		if err := checkMount(mount); err != nil {
			return err
		}
	}
	return nil
}

func checkMount(mount *instructions.Mount) error {
	switch {
	case mount.Type == instructions.MountTypeSecret || mount.Type == instructions.MountTypeSSH:
		return unsupported("RUN --mount=type="+string(mount.Type), "a task's build gets no secrets")
	case mount.Type != instructions.MountTypeBind && mount.From != "":
		return unsupported("a "+string(mount.Type)+" mount with from", "use a bind mount")
	case mount.Target == "":
		return errors.New("the mount has no target")
	}
	return nil
}

func checkAdd(add *instructions.AddCommand) error {
	isLocal := func(source string) bool { return !webSource.MatchString(source) && !strings.HasPrefix(source, "$") }
	switch {
	case add.KeepGitDir != nil || slices.ContainsFunc(add.SourcePaths, gitSource.MatchString):
		return unsupported("ADD of a Git repository", "use RUN git clone")
	case add.Unpack != nil:
		return unsupported("ADD --unpack", "use RUN tar")
	case len(add.ExcludePatterns) > 0:
		return unsupported("ADD --exclude", "name the files in .dockerignore")
	case add.Chmod != "" && slices.ContainsFunc(add.SourcePaths, isLocal):
		return unsupported("ADD --chmod of a local file", "use COPY --chmod")
	case add.Checksum != "" && (len(add.SourcePaths) != 1 || isLocal(add.SourcePaths[0])):
		return errors.New("ADD --checksum takes one URL")
	}
	return nil
}
