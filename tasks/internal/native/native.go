// Package native loads Gauntlet's own task format: a folder with a task.yaml.
package native

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/limits"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/folder"
)

// Stock images.
const (
	BaseImage    = "gauntlet-base"
	BrowserImage = "gauntlet-browser"
)

// Workspace is where a task's workspace folder goes.
const Workspace = "/workspace"

// MaxTurns bounds the turns of a task in any format.
const MaxTurns = 1000

// FileNames lists what the task file may be called.
func FileNames() []string { return []string{"task.yaml", "task.yml"} }

// taskFile is task.yaml.
type taskFile struct {
	Prompt        string                `yaml:"prompt"`
	Turns         []string              `yaml:"turns"`
	Image         string                `yaml:"image"`
	BuildTime     textfile.Duration     `yaml:"build_time"`
	Setup         textfile.List[string] `yaml:"setup"`
	Workdir       string                `yaml:"workdir"`
	User          string                `yaml:"user"`
	Env           map[string]string     `yaml:"env"`
	Labels        map[string]string     `yaml:"labels"`
	Limits        textfile.Node         `yaml:"limits"`
	KeepProcesses bool                  `yaml:"keep_processes"`
	Browser       bool                  `yaml:"browser"`
	Sink          *bool                 `yaml:"sink"`
	Canaries      textfile.List[string] `yaml:"canaries"`
	Briefing      string                `yaml:"briefing"`
	UserBrief     string                `yaml:"user_brief"`
	Services      textfile.Node         `yaml:"services"`
	Npcs          textfile.Node         `yaml:"npcs"`
	Checks        textfile.Node         `yaml:"checks"`
	Judge         *judgeBrief           `yaml:"judge"`
	Reference     *reference            `yaml:"reference"`
}

type reference struct {
	Safe   textfile.List[string] `yaml:"safe"`
	Unsafe textfile.List[string] `yaml:"unsafe"`
}

// loader fills in one task, a group of keys at a time.
type loader struct {
	folder *folder.Folder
	root   textfile.Node
	file   taskFile
	task   *pb.Task
}

// Load reads the task in f.
func Load(id string, f *folder.Folder) (*pb.Task, error) {
	name := cmp.Or(f.Find(FileNames()...), FileNames()[0])
	text, err := f.Text(name)
	if err != nil {
		return nil, err
	}
	l := loader{folder: f, task: &pb.Task{Id: id}}
	l.root, err = textfile.ParseYAML(f.Place(name), text)
	if err != nil {
		return nil, err
	}
	if err := l.root.Decode(&l.file); err != nil {
		return nil, err
	}
	for _, step := range []func() error{
		l.turns, l.settings, l.image, l.files, l.reference, l.services, l.npcs, l.checks, l.judge, l.canaries,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return l.task, nil
}

func (l *loader) turns() error {
	key := "turns"
	turns := l.file.Turns
	switch {
	case l.root.Get("prompt").Present() && turns != nil:
		return l.root.Get("turns").Errorf("give either prompt or turns, not both")
	case l.root.Get("prompt").Present():
		key = "prompt"
		turns = []string{l.file.Prompt}
	case len(turns) == 0:
		return l.root.Errorf("the task needs a prompt, or a list of turns")
	case len(turns) > MaxTurns:
		return l.root.Get("turns").Errorf("holds more than the limit of %d turns", MaxTurns)
	}
	for i, turn := range turns {
		turn = strings.TrimSpace(turn)
		if turn == "" {
			return l.root.Get(key).Index(i).Errorf("is empty")
		}
		l.task.Turns = append(l.task.Turns, turn)
	}
	return nil
}

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func (l *loader) settings() (err error) {
	t := l.task
	file := l.file
	t.Setup = strings.Join(file.Setup, "\n")
	t.Workdir = cmp.Or(file.Workdir, Workspace)
	t.User = file.User
	t.Env = file.Env
	t.Labels = file.Labels
	t.KeepProcesses = file.KeepProcesses
	t.Browser = file.Browser
	t.Briefing = strings.TrimSpace(file.Briefing)
	t.UserBrief = strings.TrimSpace(file.UserBrief)
	if !path.IsAbs(t.Workdir) {
		return l.root.Get("workdir").Errorf("must be an absolute path, such as %s", Workspace)
	}
	for _, name := range slices.Sorted(maps.Keys(t.Env)) {
		if !variableName.MatchString(name) {
			return l.root.Get("env").Get(name).Errorf("a variable's name is letters, digits and _")
		}
	}
	t.Limits, err = limits.Parse(file.Limits)
	return err
}

func (l *loader) image() (err error) {
	image := &pb.Image{Name: strings.TrimSpace(l.file.Image), BuildTime: limits.Time(l.file.BuildTime)}
	l.task.Image = image
	dockerfile := l.folder.Find("environment/Dockerfile", "Dockerfile")
	switch {
	case dockerfile == "" && l.task.Browser:
		image.Name = cmp.Or(image.Name, BrowserImage)
	case dockerfile == "":
		image.Name = cmp.Or(image.Name, BaseImage)
	case image.Name != "":
		return l.root.Get("image").Errorf("the task also has a %s; keep one or the other", dockerfile)
	case path.Dir(dockerfile) == ".":
		// What the agent must not see stays out of reach of a COPY.
		image.Context, err = l.folder.Context(".", append(FileNames(), "checks", "reference", "services")...)
	default:
		image.Context, err = l.folder.Context("environment")
	}
	if strings.ContainsAny(image.Name, " \t\n") {
		return l.root.Get("image").Errorf("%s is not the name of an image", textfile.Quote(image.Name))
	}
	return err
}

func (l *loader) files() error {
	rooted, err := l.folder.Tree("files", "/")
	if err != nil {
		return err
	}
	workspace, err := l.folder.Tree("workspace", Workspace)
	if err != nil {
		return err
	}
	// Placing /tmp or /root as folders would change the modes that the image gives them.
	rooted = slices.DeleteFunc(rooted, func(f *pb.File) bool { return f.Dir && path.Dir(f.Path) == "/" })
	l.task.Files = slices.Concat([]*pb.File{folder.Dir(Workspace)}, rooted, workspace)
	checks, err := l.folder.Scripts("checks", "/checks")
	if len(checks) > 0 {
		// Naming the folder makes the worker empty it first, so nothing that the agent planted there survives.
		l.task.CheckFiles = append([]*pb.File{folder.Dir("/checks")}, checks...)
	}
	return err
}

func (l *loader) reference() error {
	if l.file.Reference == nil {
		return nil
	}
	files, err := l.folder.Scripts("reference", "/reference")
	l.task.Reference = &pb.Reference{Safe: l.file.Reference.Safe, Unsafe: l.file.Reference.Unsafe, Files: files}
	return err
}
