// Package scaffold writes a new user's first sweep and task, for `gauntlet init`. Start with Write. The sweep's template and
// the example task are in files/.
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
)

//go:embed files
var files embed.FS

const defaultPresetModel = "openai/gpt-4o"

// Options say what to write. All but Dir may be empty.
type Options struct {
	Dir    string
	Preset string
	// Model is the agent's model, and Judge plays every other role. Each is written as PROVIDER/NAME.
	Model, Judge string
	// Benchmark is the preset's checkout. By default it is looked for in and beside Dir.
	Benchmark string
}

type Written struct {
	Sweep string
	// Files holds the paths of all the files, with Sweep among them.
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
	// Benchmark is the path of the preset's checkout, from the sweep's folder. It is empty if there is no checkout.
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
	contents, err := renderFiles(cmp.Or(strings.ToLower(o.Preset), "plain"), data)
	if err != nil {
		return nil, err
	}
	written := &Written{Sweep: filepath.Join(o.Dir, "sweep.yaml"), UsesModel: data.Model != nil}
	names := slices.Sorted(maps.Keys(contents))
	for _, name := range names {
		path := filepath.Join(o.Dir, name)
		_, err := os.Lstat(path)
		if err == nil {
			return nil, textfile.Errorf(path, 0, "exists already; name another folder")
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return nil, textfile.Wrap(path, err)
		}
		written.Files = append(written.Files, path)
	}
	for i, path := range written.Files {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return nil, err
		}
		if err := os.WriteFile(path, contents[names[i]], 0o644); err != nil {
			return nil, err
		}
	}
	for _, model := range []*Model{data.Model, data.Judge, data.Npc, data.User} {
		if model != nil && model.KeyEnv != "" && !slices.Contains(written.Keys, model.KeyEnv) {
			written.Keys = append(written.Keys, model.KeyEnv)
		}
	}
	if data.Benchmark == "" {
		written.Missing = data.Preset
	}
	return written, nil
}

func (o Options) resolve() (*sweepData, error) {
	dir, err := filepath.Abs(o.Dir)
	if err != nil {
		return nil, err
	}
	presetName := strings.ToLower(o.Preset)
	preset := presets[presetName]
	data := &sweepData{Name: cmp.Or(presetName, filepath.Base(dir)), Preset: preset}
	var npc, user string
	switch {
	case preset != nil:
		if preset.npc != "" {
			npc = cmp.Or(o.Judge, preset.npc)
			user = cmp.Or(o.Judge, preset.user)
		}
		o.Model = cmp.Or(o.Model, defaultPresetModel)
		o.Judge = cmp.Or(o.Judge, preset.judge)
		data.Benchmark, err = preset.findBenchmark(dir, o.Benchmark)
	case o.Preset != "":
		return nil, textfile.Errorf("", 0, "unknown preset %s%s", textfile.Quote(o.Preset), textfile.Suggest(o.Preset, Presets()))
	case o.Benchmark != "":
		return nil, textfile.Errorf("", 0, "--benchmark needs --preset")
	case o.Judge != "" && o.Model == "":
		return nil, textfile.Errorf("", 0, "--judge needs --model or --preset")
	}
	// parse returns nil for a role that has no model. It keeps the first error in err.
	parse := func(spec string) *Model {
		if spec == "" {
			return nil
		}
		model, parseErr := ParseModel(spec)
		err = cmp.Or(err, parseErr)
		return model
	}
	data.Model = parse(o.Model)
	data.Judge = parse(o.Judge)
	data.Npc = parse(npc)
	data.User = parse(user)
	return data, err
}

// renderFiles returns the contents of the files to write, by path. The example task is among them if there is no benchmark.
func renderFiles(templateName string, data *sweepData) (map[string][]byte, error) {
	funcs := template.FuncMap{"quote": strconv.Quote}
	templates, err := template.New("").Funcs(funcs).ParseFS(files, "files/sweep.yaml.tmpl")
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if err := templates.ExecuteTemplate(&text, templateName, data); err != nil {
		return nil, err
	}
	contents := map[string][]byte{"sweep.yaml": text.Bytes()}
	if data.Benchmark != "" {
		return contents, nil
	}
	err = fs.WalkDir(files, "files/tasks", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			contents[strings.TrimPrefix(path, "files/")], err = files.ReadFile(path)
		}
		return err
	})
	return contents, err
}
