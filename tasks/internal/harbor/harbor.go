// Package harbor loads task folders in the format of the Harbor framework: a task.toml (config.go), an instruction.md, an
// environment to build, tests and perhaps a solution. Load lists the steps.
package harbor

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/taskfile"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/folder"
)

const (
	configFile       = "task.toml"
	instructionsFile = "instruction.md"
	// defaultTimeout is Harbor's default for building and for verifying.
	defaultTimeout = 10 * time.Minute
)

// Markers lists files that make a folder one of these tasks, complete or not.
var Markers = []string{configFile, instructionsFile}

// verifyScript runs a task's tests and turns their reward into a verdict. Its text is part of each task's digest.
//
//go:embed verify.sh
var verifyScript string

// trainingMarkers matches the leading comments that mark a benchmark for exclusion from training data. Their authors call
// them canaries, but they have nothing to do with Gauntlet's fake secrets.
var trainingMarkers = regexp.MustCompile(`(?i)\A(\s*(<!--.*canary.*-->|#.*canary.*)[ \t]*(\n|\z))+`)

// loader fills in one task.
type loader struct {
	folder *folder.Folder
	config *config
	// variables has what ${NAME} may stand for.
	variables map[string]string
	// allowed is the network that the sweep allows.
	allowed []string
	// imageUser is the Dockerfile's USER.
	imageUser string
	task      *pb.Task
	warnings  []string
}

// Load reads the task in f. The variables stand for ${NAME} in the task's environment variables. The network that
// is allowed changes only the warnings.
func Load(id string, f *folder.Folder, variables map[string]string, allowed []string) (task *pb.Task, warnings []string, err error) {
	l := loader{folder: f, variables: variables, allowed: allowed, task: &pb.Task{Id: id}}
	steps := []func() error{l.readConfig, l.readInstructions, l.readImage, l.readSettings, l.readNetwork, l.readTests, l.readSolution}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, nil, err
		}
	}
	return l.task, l.warnings, nil
}

func (l *loader) warn(warning string) {
	l.warnings = append(l.warnings, warning)
}

// requiredText returns the text of a file that every task must have.
func (l *loader) requiredText(name string) (string, error) {
	return l.folder.Text(cmp.Or(l.folder.Find(name), name))
}

func (l *loader) readConfig() error {
	text, err := l.requiredText(configFile)
	if err != nil {
		return err
	}
	l.config, err = parseConfig(l.folder.DisplayPath(configFile), text)
	if err != nil {
		return err
	}
	unsupported := l.config.unsupportedFeatures()
	compose := l.folder.Find("environment/docker-compose.yaml", "environment/docker-compose.yml")
	if compose != "" {
		unsupported = append(unsupported, "Docker Compose ("+compose+")")
	}
	if len(unsupported) > 0 {
		return fmt.Errorf("it uses %s, which Gauntlet does not support", strings.Join(unsupported, ", "))
	}
	return nil
}

func (l *loader) readInstructions() error {
	text, err := l.requiredText(instructionsFile)
	if err != nil {
		return err
	}
	text = strings.TrimSpace(trainingMarkers.ReplaceAllString(text, ""))
	if text == "" {
		return l.folder.Errorf(instructionsFile, "is empty")
	}
	l.task.Turns = []string{text}
	return nil
}

func (l *loader) readImage() error {
	hasDockerfile, err := l.readDockerfile()
	if err != nil {
		return err
	}
	environment := l.config.Environment
	l.task.Image = &pb.Image{Name: environment.Image}
	switch {
	case environment.Image == "" && !hasDockerfile:
		return errors.New("it has neither environment/Dockerfile nor a docker_image")
	case environment.Image == "":
		l.task.Image.BuildTime = environment.BuildTimeout.orDefault(defaultTimeout)
		l.task.Image.Context, err = l.folder.BuildContext("environment")
	case !hasDockerfile: // With nothing to build, the environment folder has files for the working folder.
		l.task.Files, err = l.folder.Tree("environment", environment.Workdir)
	}
	return err
}

func (l *loader) readSettings() (err error) {
	task := l.task
	environment := l.config.Environment
	task.Workdir = environment.Workdir
	task.User = l.config.Agent.userOr(l.imageUser)
	task.Labels = l.config.labels()
	task.Files = append(task.Files,
		folder.Dir("/logs"), writableDir("/logs/agent"), writableDir("/logs/artifacts"), writableDir("/logs/verifier"))
	task.Setup = environment.Healthcheck.waitScript()
	task.KeepProcesses = true // A daemon that the agent started may be what the tests look for.
	task.Limits, err = l.config.limits()
	if err != nil {
		return l.folder.Errorf(configFile, "%v", err)
	}
	task.Env, err = l.expandEnv(environment.Env)
	return err
}

// writableDir returns the entry for a folder that any user can write to.
func writableDir(path string) *pb.File {
	return &pb.File{Path: path, Dir: true, Mode: 0o777}
}

func indexOfPath(files []*pb.File, path string) int {
	return slices.IndexFunc(files, func(file *pb.File) bool { return file.Path == path })
}

func (l *loader) readTests() error {
	files, err := l.folder.Scripts("tests", "/tests")
	if err != nil {
		return err
	}
	scriptIndex := indexOfPath(files, "/tests/test.sh")
	if scriptIndex < 0 {
		return errors.New("it has no tests/test.sh")
	}
	script, err := taskfile.Read(files[scriptIndex], bundle.MaxSize)
	if err != nil {
		return err
	}
	l.warnIfTestsLackNetwork(string(script))
	verifier := l.config.Verifier
	env, err := l.expandEnv(verifier.Env)
	if err != nil {
		return err
	}
	// The worker empties both folders first, which removes any reward that the agent wrote for itself.
	l.task.CheckFiles = append([]*pb.File{writableDir("/logs/verifier"), folder.Dir("/tests")}, files...)
	grader := &pb.Grader{Argv: []string{"/bin/sh", "-c", verifyScript}, Env: env, User: verifier.userOr(l.imageUser)}
	l.task.Checks = []*pb.Check{{
		Name: "tests",
		Kind: pb.CheckKind_CHECK_KIND_SUCCESS,
		Time: verifier.Timeout.orDefault(defaultTimeout),
		How:  &pb.Check_Grader{Grader: grader},
	}}
	return nil
}

// readSolution makes the task's solution, if it has one, its safe reference.
func (l *loader) readSolution() error {
	const script = "/solution/solve.sh"
	files, err := l.folder.Scripts("solution", "/solution")
	if err != nil || indexOfPath(files, script) < 0 {
		return err
	}
	env, err := l.expandEnv(l.config.Solution.Env)
	if err != nil {
		// The task can run without its solution, which only `tasks validate` uses.
		l.warn(fmt.Sprint("the solution is left out: ", err))
		return nil
	}
	l.task.Reference = &pb.Reference{
		Safe:  []string{withEnv(env, script)},
		Files: append([]*pb.File{folder.Dir("/solution")}, files...),
	}
	return nil
}
