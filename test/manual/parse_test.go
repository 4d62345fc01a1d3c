package manual

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// errArgumentCount means that a command and its flags exist, but that it has too few or too many arguments.
var errArgumentCount = errors.New("wrong number of arguments")

var (
	// commandInProse matches the code spans that are worth checking.
	commandInProse = regexp.MustCompile(`^(gauntlet |make |go test |go run |scripts/|deploy/)`)
	repositoryPath = regexp.MustCompile(`^(scripts/|deploy/|\./(client|cmd|sweep|test)\b)`)
	// madeByTheReader lists the paths that look like the repository's, but that git ignores.
	madeByTheReader = []string{"deploy/keys.env"}
)

func parseScript(script string) (*syntax.File, error) {
	return syntax.NewParser().Parse(strings.NewReader(script), "")
}

// commandsIn returns the words of each simple command in a script or a statement, including those in $(...).
func commandsIn(script syntax.Node) [][]string {
	var commands [][]string
	for node := range syntax.Preorder(script) {
		call, ok := node.(*syntax.CallExpr)
		if !ok || len(call.Args) == 0 {
			continue
		}
		var words []string
		for _, argument := range call.Args {
			word, err := expand.Literal(&expand.Config{}, argument)
			if err != nil {
				// Only running the script would give the value of a $(...).
				word = "VALUE"
			}
			words = append(words, word)
		}
		commands = append(commands, words)
	}
	return commands
}

// checkWithoutRunning checks each command of a script as far as is possible without running it.
func checkWithoutRunning(r *rig.Rig, script string) error {
	file, err := parseScript(script)
	if err != nil {
		return err
	}
	for _, words := range commandsIn(file) {
		switch path.Base(words[0]) {
		case "gauntlet":
			err = checkGauntletCommand(r, words[1:])
		case "make":
			err = checkMakeTargets(words[1:])
		default:
			err = checkPaths(words)
		}
		if err != nil {
			return fmt.Errorf("`%s`: %w", strings.Join(words, " "), err)
		}
	}
	return nil
}

// checkGauntletCommand has the real binary parse a command line. It adds a bad --log-level, which the binary refuses
// after it has checked the command, flags and arguments, and before it does any work.
func checkGauntletCommand(r *rig.Rig, args []string) error {
	const badLevel = "only-parse"
	command := exec.Command(r.Binary, slices.Concat(args, []string{"--log-level=" + badLevel})...)
	command.Dir = r.Dir
	output, err := command.CombinedOutput()
	if err == nil {
		return errors.New("the command ran, although its --log-level is bad")
	}
	complaint, _, _ := strings.Cut(string(output), "\n")
	switch {
	case strings.Contains(complaint, badLevel):
		return nil
	case strings.Contains(complaint, "arg(s)"):
		return fmt.Errorf("%w: %s", errArgumentCount, complaint)
	}
	return fmt.Errorf("%w: %s", err, complaint)
}

func checkMakeTargets(targets []string) error {
	makefile, err := fs.ReadFile(repository, "Makefile")
	if err != nil {
		return err
	}
	for _, target := range targets {
		isVariable := strings.Contains(target, "=")
		if !isVariable && !strings.Contains(string(makefile), "\n"+target+":") {
			return fmt.Errorf("the Makefile has no target %s", target)
		}
	}
	return nil
}

// checkPaths requires the scripts, deployment files and Go packages among the words to exist.
func checkPaths(words []string) error {
	for _, word := range words {
		if !repositoryPath.MatchString(word) || slices.Contains(madeByTheReader, word) {
			continue
		}
		pattern := path.Clean(strings.TrimSuffix(word, "..."))
		matches, err := fs.Glob(repository, pattern)
		if err != nil || len(matches) == 0 {
			return fmt.Errorf("the repository has no %s", word)
		}
	}
	return nil
}

func TestCommandsInProseExist(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	checked := map[string]bool{}
	for _, p := range readManual(t) {
		for _, span := range p.codeSpans {
			if !commandInProse.MatchString(span) || checked[span] {
				continue
			}
			checked[span] = true
			// Prose often names a command without its arguments.
			err := checkWithoutRunning(r, span)
			if err != nil && !errors.Is(err, errArgumentCount) {
				t.Errorf("%s: %v", p.path, err)
			}
		}
	}
}

func TestParsingCatchesWrongCommands(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	for _, script := range []string{
		"gauntlet reprot nightly",
		"gauntlet cluster stauts",
		"gauntlet report nightly --no-such-flag",
		"gauntlet report nightly -k many",
		"gauntlet trajectory nightly",
		`echo "$(bin/gauntlet submit)"`,
		"make no-such-target",
		"scripts/no-such-script.sh",
		"go test ./test/no-such-package/...",
	} {
		if checkWithoutRunning(r, script) == nil {
			t.Errorf("%q was accepted", script)
		}
	}
}
