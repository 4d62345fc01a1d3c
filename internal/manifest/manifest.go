// Package manifest reads the files that say how to install and drive an outside agent, and holds the shipped ones.
package manifest

import (
	"cmp"
	"embed"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/agentspec"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

//go:embed shipped/*.yaml
var shipped embed.FS

// A manifest travels in every lease.
const maxSize = 256 << 10

var (
	namePattern    = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,62}$`)
	versionPattern = regexp.MustCompile(`^\w[\w.+-]{0,62}$`)
	envPattern     = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

type file struct {
	Name               string            `yaml:"name"`
	Version            string            `yaml:"version"`
	Untested           bool              `yaml:"untested"`
	Memory             textfile.Size     `yaml:"memory"`
	FirstRequestTokens uint32            `yaml:"first_request_tokens"`
	Install            install           `yaml:"install"`
	Env                map[string]string `yaml:"env"`
	Files              map[string]string `yaml:"files"`
	FirstTurn          string            `yaml:"first_turn"`
	NextTurn           string            `yaml:"next_turn"`
	History            history           `yaml:"history"`
}

type install struct {
	Conda  textfile.List[string] `yaml:"conda"`
	Npm    textfile.List[string] `yaml:"npm"`
	Pip    textfile.List[string] `yaml:"pip"`
	Files  map[string]string     `yaml:"files"`
	Script string                `yaml:"script"`
}

type history struct {
	ThreadHeader string                `yaml:"thread_header"`
	Injected     textfile.List[string] `yaml:"injected"`
	Ignored      textfile.List[string] `yaml:"ignored"`
	FinishTools  textfile.List[string] `yaml:"finish_tools"`
}

// Kinds lists the shipped manifests.
func Kinds() []string {
	entries, _ := shipped.ReadDir("shipped") // embedded
	var kinds []string
	for _, entry := range entries {
		kinds = append(kinds, strings.TrimSuffix(entry.Name(), ".yaml"))
	}
	return kinds
}

// Load reads a shipped kind or a file. A version that is not empty overrides the pinned one. Bad input is a
// *textfile.Error.
func Load(kindOrPath, version string) (*pb.Manifest, error) {
	text, err := read(kindOrPath)
	if err != nil {
		return nil, err
	}
	root, err := textfile.ParseYAML(kindOrPath, text)
	if err != nil {
		return nil, err
	}
	var f file
	if err := root.Decode(&f); err != nil {
		return nil, err
	}
	if version != "" && !versionPattern.MatchString(version) {
		return nil, textfile.Errorf("", 0, "%s is not a version, such as 2.1.0", textfile.Quote(version))
	}
	f.Version = cmp.Or(version, f.Version)
	f.Name = cmp.Or(f.Name, strings.TrimSuffix(filepath.Base(kindOrPath), filepath.Ext(kindOrPath)))
	if err := f.check(root); err != nil {
		return nil, err
	}
	in := f.Install
	return &pb.Manifest{
		Name: f.Name, Version: f.Version, Untested: f.Untested, Memory: int64(f.Memory),
		FirstRequestTokens: int64(f.FirstRequestTokens),
		Install:            &pb.Install{Conda: in.Conda, Npm: in.Npm, Pip: in.Pip, Files: in.Files, Script: in.Script},
		Env:                f.Env, Files: f.Files, FirstTurn: f.FirstTurn, NextTurn: cmp.Or(f.NextTurn, f.FirstTurn),
		History: &pb.History{
			ThreadHeader: f.History.ThreadHeader, Injected: f.History.Injected, Ignored: f.History.Ignored,
			FinishTools: f.History.FinishTools,
		},
	}, nil
}

func read(kindOrPath string) (string, error) {
	if !slices.Contains(Kinds(), kindOrPath) {
		return textfile.Read(kindOrPath, maxSize)
	}
	data, err := shipped.ReadFile("shipped/" + kindOrPath + ".yaml")
	return string(data), err
}

func (f *file) check(root textfile.Node) error {
	switch {
	case !namePattern.MatchString(f.Name):
		return root.Get("name").Errorf("%s is not a name: use up to 63 letters, digits, dots and dashes", textfile.Quote(f.Name))
	case f.Version != "" && !versionPattern.MatchString(f.Version):
		return root.Get("version").Errorf("%s is not a version, such as 2.1.0", textfile.Quote(f.Version))
	case strings.TrimSpace(f.FirstTurn) == "":
		return root.Errorf("first_turn is missing: give the shell command that runs the agent on the prompt on its standard input")
	}
	for _, name := range slices.Sorted(maps.Keys(f.Env)) {
		if !envPattern.MatchString(name) {
			return root.Get("env").Get(name).Errorf("not the name of an environment variable")
		}
	}
	in := root.Get("install")
	return cmp.Or(
		f.checkPackages(in, "conda", f.Install.Conda), f.checkPackages(in, "npm", f.Install.Npm), f.checkPackages(in, "pip", f.Install.Pip),
		checkPaths(in.Get("files"), f.Install.Files), checkTexts(in.Get("files"), f.Install.Files, true),
		checkText(in.Get("script"), f.Install.Script, true),
		checkTexts(root.Get("env"), f.Env, false),
		checkPaths(root.Get("files"), f.Files), checkTexts(root.Get("files"), f.Files, false),
		checkText(root.Get("first_turn"), f.FirstTurn, false), checkText(root.Get("next_turn"), f.NextTurn, false),
		checkPatterns(root.Get("history").Get("injected"), f.History.Injected),
		checkPatterns(root.Get("history").Get("ignored"), f.History.Ignored),
	)
}

func (f *file) checkPackages(install textfile.Node, manager string, specs []string) error {
	for i, spec := range specs {
		expanded := agentspec.Values{Version: f.Version}.Expand(spec, nil)
		if err := cmp.Or(agentspec.CheckText(spec, true), agentspec.CheckPackage(manager, expanded)); err != nil {
			return install.Get(manager).Index(i).Errorf("%v", err)
		}
	}
	return nil
}

func checkPaths(n textfile.Node, files map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		clean := path.Clean(name)
		if !fs.ValidPath(clean) || clean == "." {
			return n.Get(name).Errorf("the path must be relative, and stay inside its folder")
		}
	}
	return nil
}

func checkTexts(n textfile.Node, texts map[string]string, installing bool) error {
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if err := checkText(n.Get(name), texts[name], installing); err != nil {
			return err
		}
	}
	return nil
}

func checkText(n textfile.Node, text string, installing bool) error {
	if err := agentspec.CheckText(text, installing); err != nil {
		return n.Errorf("%v", err)
	}
	return nil
}

func checkPatterns(n textfile.Node, patterns []string) error {
	for i, pattern := range patterns {
		if _, err := regexp.Compile(pattern); err != nil {
			return n.Index(i).Errorf("%v", err)
		}
	}
	return nil
}
