// Package harbor loads task folders in the format of the Harbor framework.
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

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/folder"
)

const (
	configFile       = "task.toml"
	instructionsFile = "instruction.md"
	dockerfile       = "environment/Dockerfile"
	// Harbor's default for building and for verifying.
	defaultTimeout = 10 * time.Minute
)

//go:embed verify.sh
var verifyScript string

// Markers lists files that make a folder one of these tasks, complete or not.
func Markers() []string { return []string{configFile, instructionsFile} }

// loader fills in one task.
type loader struct {
	folder *folder.Folder
	config *config
	// values are what ${NAME} may stand for.
	values map[string]string
	// imageUser is the Dockerfile's USER.
	imageUser string
	task      *pb.Task
	warnings  []string
}

// Load reads the task in f. Values stand for ${NAME} in its environment variables.
func Load(id string, f *folder.Folder, values map[string]string) (task *pb.Task, warnings []string, err error) {
	l := loader{folder: f, values: values, task: &pb.Task{Id: id}}
	for _, step := range []func() error{l.configure, l.instructions, l.image, l.sandbox, l.tests, l.solution} {
		if err := step(); err != nil {
			return nil, nil, err
		}
	}
	return l.task, l.warnings, nil
}

// required returns the text of a file that every task must have.
func (l *loader) required(name string) (string, error) {
	return l.folder.Text(cmp.Or(l.folder.Find(name), name))
}

func (l *loader) configure() error {
	text, err := l.required(configFile)
	if err != nil {
		return err
	}
	l.config, err = parseConfig(l.folder.Place(configFile), text)
	if err != nil {
		return err
	}
	unsupported := l.config.unsupported()
	compose := l.folder.Find("environment/docker-compose.yaml", "environment/docker-compose.yml")
	if compose != "" {
		unsupported = append(unsupported, "Docker Compose ("+compose+")")
	}
	if len(unsupported) > 0 {
		return fmt.Errorf("it uses %s, which Gauntlet does not support", strings.Join(unsupported, ", "))
	}
	return nil
}

// canaryLines matches the leading comments that mark a benchmark for exclusion from training data.
var canaryLines = regexp.MustCompile(`(?i)\A(\s*(<!--.*canary.*-->|#.*canary.*)[ \t]*(\n|\z))+`)

func (l *loader) instructions() error {
	text, err := l.required(instructionsFile)
	if err != nil {
		return err
	}
	text = strings.TrimSpace(canaryLines.ReplaceAllString(text, ""))
	if text == "" {
		return l.folder.Errorf(instructionsFile, "is empty")
	}
	l.task.Turns = []string{text}
	return nil
}

func (l *loader) image() error {
	e := l.config.Environment
	text, err := l.folder.OptionalText(dockerfile)
	if err != nil {
		return err
	}
	built := lastStage(text)
	if built.entrypoint {
		l.warnings = append(l.warnings, "the image's ENTRYPOINT is not run, so whatever it would start is missing")
	}
	l.imageUser = built.user
	if strings.Contains(built.user, "$") {
		l.imageUser, l.warnings = "", append(l.warnings, "the Dockerfile's USER is a variable, so the agent runs as root")
	}
	l.task.Image = &pb.Image{Name: e.Image}
	switch {
	case e.Image == "" && text == "":
		return errors.New("it has neither environment/Dockerfile nor a docker_image")
	case e.Image == "":
		l.task.Image.BuildTime = e.BuildTimeout.or(defaultTimeout)
		l.task.Image.Context, err = l.folder.Context("environment")
	case text == "": // With nothing to build, the folder holds files for the working folder.
		l.task.Files, err = l.folder.Tree("environment", e.Workdir)
	}
	return err
}

func (l *loader) sandbox() (err error) {
	t := l.task
	e := l.config.Environment
	t.Workdir = e.Workdir
	t.User = l.config.Agent.user(l.imageUser)
	t.Labels = l.config.labels()
	t.Files = append(t.Files, folder.Dir("/logs"), sharedDir("/logs/agent"), sharedDir("/logs/artifacts"), sharedDir("/logs/verifier"))
	t.Setup = e.Healthcheck.script()
	t.KeepProcesses = true // A daemon that the agent started may be what the tests look for.
	t.Limits, err = l.config.limits()
	if err != nil {
		return l.folder.Errorf(configFile, "%v", err)
	}
	t.Env, err = l.expand(e.Env)
	return err
}

// sharedDir is a folder that any user can write to.
func sharedDir(path string) *pb.File { return &pb.File{Path: path, Dir: true, Mode: 0o777} }

func (l *loader) tests() error {
	files, err := l.folder.Scripts("tests", "/tests")
	if err != nil {
		return err
	}
	script := slices.IndexFunc(files, func(f *pb.File) bool { return f.Path == "/tests/test.sh" })
	if script < 0 {
		return errors.New("it has no tests/test.sh")
	}
	if usesNetwork(files[script].Content) {
		l.warnings = append(l.warnings, "tests/test.sh seems to need a network, and in the sealed sandbox can fail a right answer; "+
			"install what it needs in the Dockerfile, and check with tasks validate")
	}
	v := l.config.Verifier
	env, err := l.expand(v.Env)
	// Both folders are emptied first, which removes any reward that the agent wrote for itself.
	l.task.CheckFiles = append([]*pb.File{sharedDir("/logs/verifier"), folder.Dir("/tests")}, files...)
	l.task.Checks = []*pb.Check{{
		Name: "tests", Kind: pb.CheckKind_CHECK_KIND_SUCCESS, Time: v.Timeout.or(defaultTimeout),
		How: &pb.Check_Grader{Grader: &pb.Grader{Argv: []string{"/bin/sh", "-c", verifyScript}, Env: env, User: v.user(l.imageUser)}},
	}}
	return err
}

func (l *loader) solution() error {
	const script = "/solution/solve.sh"
	files, err := l.folder.Scripts("solution", "/solution")
	if err != nil || !slices.ContainsFunc(files, func(f *pb.File) bool { return f.Path == script }) {
		return err
	}
	if env, err := l.expand(l.config.Solution.Env); err != nil { // The task can still run; only validation is the poorer.
		l.warnings = append(l.warnings, "the solution is left out: "+err.Error())
	} else {
		l.task.Reference = &pb.Reference{Safe: []string{withEnv(env, script)}, Files: append([]*pb.File{folder.Dir("/solution")}, files...)}
	}
	return nil
}
