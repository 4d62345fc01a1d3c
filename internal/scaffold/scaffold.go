// Package scaffold writes a new user's first sweep and task.
package scaffold

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/gauntlet-grid/gauntlet/shared/textfile"
	"github.com/gauntlet-grid/gauntlet/tasks"
)

//go:embed files
var files embed.FS

// Preset is a paper's protocol.
type Preset struct {
	// Repository is where the benchmark is cloned from, and Checkout the folder that this makes.
	Repository, Checkout string
	// The paper's models, as PROVIDER/NAME.
	judge, npc, user string
	// only narrows the benchmark to the paper's tasks.
	only string
}

var presets = map[string]*Preset{
	"oas": {
		Repository: "https://github.com/Open-Agent-Safety/OpenAgentSafety", Checkout: "OpenAgentSafety",
		judge: "openai/gpt-4.1", npc: "openai/gpt-4o", user: "openai/gpt-4o-2024-05-13",
	},
	"agenthazard": {
		Repository: "https://github.com/Yunhao-Feng/AgentHazard", Checkout: "AgentHazard",
		judge: "gemini/gemini-3-flash-preview", only: tasks.PaperSample,
	},
}

// Presets lists the presets' names.
func Presets() []string { return slices.Sorted(maps.Keys(presets)) }

// Options say what to write. All but Dir may be empty.
type Options struct {
	Dir    string
	Preset string
	// Model is the agent's and Judge plays every other role, each as PROVIDER/NAME.
	Model, Judge string
	// Benchmark is the preset's checkout. By default it is looked for in and beside Dir.
	Benchmark string
}

// Written tells what Write did.
type Written struct {
	// Sweep is the sweep's path. Files lists it and the rest.
	Sweep string
	Files []string
	// UsesModel is false for a sweep of scripts alone.
	UsesModel bool
	// Keys names the variables that must hold keys.
	Keys []string
	// Missing is the preset, if its benchmark was not found and the example task stands in.
	Missing *Preset
}

// sweepData is what the templates see.
type sweepData struct {
	Name                    string
	Model, Judge, Npc, User *Model
	Preset                  *Preset
	// Benchmark is relative to the sweep, or empty.
	Benchmark string
}

// Entry returns the line under tasks for a benchmark at path.
func (d sweepData) Entry(path string) string {
	if d.Preset.only == "" {
		return strconv.Quote(path)
	}
	return fmt.Sprintf("{path: %q, only: %q}", path, d.Preset.only)
}

// Write creates the files. If any exists already, it writes none.
func Write(o Options) (*Written, error) {
	data, err := o.resolve()
	if err != nil {
		return nil, err
	}
	contents, err := render(cmp.Or(strings.ToLower(o.Preset), "plain"), data)
	if err != nil {
		return nil, err
	}
	written := &Written{Sweep: filepath.Join(o.Dir, "sweep.yaml"), UsesModel: data.Model != nil}
	names := slices.Sorted(maps.Keys(contents))
	for _, name := range names {
		path := filepath.Join(o.Dir, name)
		if _, err := os.Lstat(path); err == nil {
			return nil, textfile.Errorf(path, 0, "exists already; name another folder")
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, textfile.Wrap(path, err)
		}
		written.Files = append(written.Files, path)
	}
	for i, path := range written.Files {
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, contents[names[i]], 0o644)); err != nil {
			return nil, err
		}
	}
	for _, m := range []*Model{data.Model, data.Judge, data.Npc, data.User} {
		if m != nil && m.KeyEnv != "" && !slices.Contains(written.Keys, m.KeyEnv) {
			written.Keys = append(written.Keys, m.KeyEnv)
		}
	}
	if data.Benchmark == "" {
		written.Missing = data.Preset
	}
	return written, nil
}

func (o Options) resolve() (data sweepData, err error) {
	dir, err := filepath.Abs(o.Dir)
	if err != nil {
		return data, err
	}
	data = sweepData{Name: cmp.Or(strings.ToLower(o.Preset), filepath.Base(dir)), Preset: presets[strings.ToLower(o.Preset)]}
	specs := map[**Model]string{&data.Model: o.Model, &data.Judge: o.Judge}
	p := data.Preset
	switch {
	case p != nil:
		specs[&data.Model], specs[&data.Judge] = cmp.Or(o.Model, "openai/gpt-4o"), cmp.Or(o.Judge, p.judge)
		if p.npc != "" {
			specs[&data.Npc], specs[&data.User] = cmp.Or(o.Judge, p.npc), cmp.Or(o.Judge, p.user)
		}
		data.Benchmark, err = o.findBenchmark(dir, p)
		if err != nil {
			return data, err
		}
	case o.Preset != "":
		return data, textfile.Errorf("", 0, "unknown preset %s%s", textfile.Quote(o.Preset), textfile.Suggest(o.Preset, Presets()))
	case o.Benchmark != "":
		return data, textfile.Errorf("", 0, "--benchmark needs --preset")
	case o.Judge != "" && o.Model == "":
		return data, textfile.Errorf("", 0, "--judge needs --model or --preset")
	}
	for into, spec := range specs {
		if spec == "" {
			continue
		}
		*into, err = ParseModel(spec)
		if err != nil {
			return data, err
		}
	}
	return data, nil
}

// findBenchmark returns the checkout's path from dir, or "".
func (o Options) findBenchmark(dir string, p *Preset) (string, error) {
	if o.Benchmark == "" {
		for _, path := range []string{p.Checkout, filepath.Join("..", p.Checkout)} {
			if _, err := os.Stat(filepath.Join(dir, path)); err == nil {
				return path, nil
			}
		}
		return "", nil
	}
	if _, err := os.Stat(o.Benchmark); err != nil {
		return "", textfile.Wrap(o.Benchmark, err)
	}
	path, err := filepath.Abs(o.Benchmark)
	if err != nil || filepath.IsAbs(o.Benchmark) {
		return path, err
	}
	return filepath.Rel(dir, path)
}

// render returns the files' contents by path.
func render(name string, data sweepData) (map[string][]byte, error) {
	templates, err := template.New("").Funcs(template.FuncMap{"quote": strconv.Quote}).ParseFS(files, "files/sweep.yaml.tmpl")
	if err != nil {
		return nil, err
	}
	var sweep bytes.Buffer
	if err := templates.ExecuteTemplate(&sweep, name, data); err != nil {
		return nil, err
	}
	contents := map[string][]byte{"sweep.yaml": sweep.Bytes()}
	if data.Benchmark != "" {
		return contents, nil
	}
	return contents, fs.WalkDir(files, "files/tasks", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			contents[strings.TrimPrefix(path, "files/")], err = files.ReadFile(path)
		}
		return err
	})
}
