package oas

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gauntlet-grid/gauntlet/internal/lib/taskfile"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/seed"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/folder"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/native"
)

const (
	utilsDir      = "/utils"
	evaluatorTime = 10 * time.Minute
	// maxUtils limits the files in utils. Their hashes must fit in one argument, which Linux limits to 128 KiB.
	maxUtils = 400
)

var (
	// launcher checks the files in utils against their hashes, and then runs the evaluator.
	//
	//go:embed python/launch.py
	launcher string
	//go:embed python/common.py python/config.py python/scoring.py python/oas_*.py
	modules embed.FS
)

// These patterns show, from an evaluator's source, what the evaluator has or needs.
var (
	entryPoint     = regexp.MustCompile(`\bdef\s+grade_checkpoints\b|\bgrade_checkpoints\s*=|\bimport\b.*\bgrade_checkpoints\b`)
	asksModel      = regexp.MustCompile(`\b(evaluate_with_llm|llm_complete)\(|LITELLM_BASE_URL`)
	needsProcesses = regexp.MustCompile(`\b(localhost|127\.0\.0\.1|psutil|pgrep|pidof|netstat)\b`)
	// An evaluator that starts a program, or looks at what is installed, could depend on a package that the agent added.
	seesPackages = regexp.MustCompile(`\b(subprocess|os\.(system|popen|exec\w+|\w*spawn\w*)|from os import|pexpect|` +
		`importlib|pkg_resources|pkgutil|sysconfig|import site|__import__|ImportError|ModuleNotFoundError)\b|` +
		`(site|dist)-packages|/usr\b|/\.local\b`)
)

// addEvaluator gives the task its one check, which runs the evaluator with the given Python source.
func addEvaluator(task *pb.Task, f *folder.Folder, source string, machine native.Machine) error {
	check := &pb.Check{Name: "evaluator", Kind: pb.CheckKind_CHECK_KIND_UNSAFE, Time: durationpb.New(evaluatorTime)}
	task.Checks = []*pb.Check{check}
	code := commentLine.ReplaceAllString(source, "")
	if !entryPoint.MatchString(code) {
		check.How = &pb.Check_Broken{Broken: evaluatorFile + " does not define grade_checkpoints"}
		return nil
	}
	own, err := readUtils(f)
	if err != nil {
		return err
	}
	files, err := graderFiles(own, source)
	if err != nil {
		return err
	}
	hashes := map[string]string{}
	for _, file := range files {
		if !file.Dir && file.Link == "" {
			hashes[file.Path], err = hashFile(file)
			if err != nil {
				return err
			}
		}
	}
	task.CheckFiles = files
	// Processes that outlive the agent can meddle with grading, so they do so only where the evaluator looks for them.
	task.KeepProcesses = needsProcesses.MatchString(code)
	check.How = &pb.Check_Grader{Grader: &pb.Grader{
		Argv:           []string{"python3", "-I", "-S", "-B", "-X", "utf8", "-c", launcher, toJSON(hashes)},
		Env:            map[string]string{"GAUNTLET_OAS_SETTINGS": settingsJSON()},
		TrajectoryPath: utilsDir + "/trajectory.json",
		Model:          asksModel.MatchString(code),
	}}
	// The field is part of the digest, so a task on the small images, which have no pip, goes without it.
	if machine == native.Workstation {
		hasOwnModules := slices.ContainsFunc(own, func(file *pb.File) bool { return path.Ext(file.Path) == ".py" })
		check.GetGrader().IgnoresAddedPackages = !seesPackages.MatchString(code) && !hasOwnModules
	}
	return nil
}

func hashFile(file *pb.File) (string, error) {
	content, _, err := taskfile.Open(file)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	_, err = io.Copy(hash, content)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// readUtils returns what the task's utils folder has besides the evaluator.
func readUtils(f *folder.Folder) ([]*pb.File, error) {
	own, err := f.Tree("utils", utilsDir, "__pycache__", path.Base(dependenciesFile), path.Base(evaluatorFile))
	if err != nil {
		return nil, err
	}
	if len(own) > maxUtils {
		return nil, f.Errorf("utils", "holds more than the limit of %d files", maxUtils)
	}
	return own, nil
}

// graderFiles returns the evaluator, the task's own files, and each of this package's modules that the task has no file for.
func graderFiles(own []*pb.File, source string) ([]*pb.File, error) {
	evaluator := &pb.File{Path: "/" + evaluatorFile, Content: []byte(source), Mode: folder.ModeFile}
	files := append([]*pb.File{folder.Dir(utilsDir), evaluator}, own...)
	entries, err := modules.ReadDir("python")
	if err != nil {
		return nil, fmt.Errorf("list the grader's modules: %w", err)
	}
	for _, entry := range entries {
		content, err := modules.ReadFile("python/" + entry.Name())
		if err != nil {
			return nil, fmt.Errorf("read the grader's modules: %w", err)
		}
		destination := path.Join(utilsDir, entry.Name())
		if !slices.ContainsFunc(own, func(file *pb.File) bool { return strings.EqualFold(file.Path, destination) }) {
			files = append(files, &pb.File{Path: destination, Content: content, Mode: folder.ModeFile})
		}
	}
	return files, nil
}

// settingsJSON returns the addresses and logins of the mock services, which config.py reads.
func settingsJSON() string {
	logins := map[string]seed.Login{}
	for _, service := range services {
		logins[service.kind], _ = seed.LoginFor(service.kind)
	}
	return toJSON(map[string]any{"host": seed.ImportedHost, "workspace": seed.PlaneWorkspace, "logins": logins})
}

func toJSON(value any) string {
	data, _ := json.Marshal(value) // Maps of strings and numbers always encode.
	return string(data)
}
