// Package sweep turns a sweep file into what a coordinator is asked to run: a resolved sweep and its task bundles.
package sweep

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/limits"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// Limits on a sweep.
const (
	maxName     = 200
	maxRepeats  = 10_000
	maxAgents   = 1000
	maxAttempts = 100_000_000
)

// sweepFile is the top of a sweep file.
type sweepFile struct {
	Name       string        `yaml:"name"`
	Tasks      textfile.Node `yaml:"tasks"`
	K          uint32        `yaml:"k"`
	Repeats    uint32        `yaml:"repeats"`
	MaxInvalid uint32        `yaml:"max_invalid"`
	Models     textfile.Node `yaml:"models"`
	Agents     textfile.Node `yaml:"agents"`
	Judge      textfile.Node `yaml:"judge"`
	Npc        textfile.Node `yaml:"npc"`
	User       textfile.Node `yaml:"user"`
	Grader     textfile.Node `yaml:"grader"`
	Limits     textfile.Node `yaml:"limits"`
	Budget     *budget       `yaml:"budget"`
}

type budget struct {
	USD float64 `yaml:"usd"`
}

// reader fills in a sweep from its file, a group of keys at a time.
type reader struct {
	root  textfile.Node
	file  sweepFile
	sweep *pb.Sweep
}

// Load reads a sweep and its tasks. Every fault in them is a *textfile.Error.
func Load(path string, filter Filter) (*Plan, error) {
	r, err := read(path)
	if err != nil {
		return nil, err
	}
	if len(r.sweep.Agents) == 0 {
		return nil, r.root.Get("agents").Errorf("the sweep has no agents")
	}
	loaded, warnings, err := r.tasks()
	if err != nil {
		return nil, err
	}
	loaded, err = filter.apply(r.sweep, loaded)
	if err != nil {
		return nil, textfile.Wrap(path, err)
	}
	attempts := len(loaded) * len(r.sweep.Agents) * int(r.sweep.Repeats)
	if attempts > maxAttempts {
		return nil, r.root.Get("repeats").Errorf("that makes %d attempts; the limit for one run is %d", attempts, maxAttempts)
	}
	plan, err := build(r.sweep, loaded)
	if err != nil {
		return nil, err
	}
	plan.Warnings = append(warnings, plan.Warnings...)
	return plan, nil
}

// LoadSettings reads all of a sweep but its tasks. It needs neither tasks nor agents to be there.
func LoadSettings(path string) (*pb.Sweep, error) {
	r, err := read(path)
	if err != nil {
		return nil, err
	}
	return r.sweep, nil
}

func read(path string) (*reader, error) {
	root, err := textfile.ReadYAML(path)
	if err != nil {
		return nil, err
	}
	r := &reader{root: root, sweep: &pb.Sweep{}}
	if root.Get("prompt").Present() || root.Get("turns").Present() {
		return nil, root.Errorf("this is a task, not a sweep; name its folder under tasks in a sweep file")
	}
	if err := root.Decode(&r.file); err != nil {
		return nil, err
	}
	for _, step := range []func() error{r.name, r.counts, r.bounds, r.models, r.agents, r.judge, r.roles} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *reader) name() error {
	r.sweep.Name = cmp.Or(strings.TrimSpace(r.file.Name), stem(r.root.File()))
	return checkName(r.root.Get("name"), r.sweep.Name)
}

func checkName(at textfile.Node, name string) error {
	if name == "" || len(name) > maxName {
		return at.Errorf("a name must have from 1 to %d bytes", maxName)
	}
	return nil
}

// stem returns a file's name without its folder or extension.
func stem(path string) string {
	return strings.ToValidUTF8(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), "?")
}

func (r *reader) counts() error {
	s := r.sweep
	s.K = r.file.K
	s.Repeats = r.file.Repeats
	s.MaxInvalid = r.file.MaxInvalid
	for _, count := range []struct {
		key   string
		value uint32
	}{{"k", s.K}, {"repeats", s.Repeats}, {"max_invalid", s.MaxInvalid}} {
		at := r.root.Get(count.key)
		if at.Present() && (count.value < 1 || count.value > maxRepeats) {
			return at.Errorf("must be from 1 to %d", maxRepeats)
		}
	}
	fillCounts(s)
	if s.K > s.Repeats {
		return r.root.Get("k").Errorf("%d is above repeats, which is %d; a cell could never have k valid repeats", s.K, s.Repeats)
	}
	return nil
}

func fillCounts(s *pb.Sweep) {
	const defaultMaxInvalid = 3
	s.K = cmp.Or(s.K, 1)
	s.Repeats = cmp.Or(s.Repeats, s.K)
	s.MaxInvalid = cmp.Or(s.MaxInvalid, defaultMaxInvalid)
}

func (r *reader) bounds() (err error) {
	if r.file.Budget != nil {
		r.sweep.BudgetUsd = r.file.Budget.USD
		if r.sweep.BudgetUsd <= 0 {
			return r.root.Get("budget").Get("usd").Errorf("must be above zero; leave budget out for no cap")
		}
	}
	r.sweep.Limits, err = limits.Parse(r.file.Limits)
	return err
}

// path resolves a path written in the sweep, which is relative to the sweep's folder.
func (r *reader) path(written string) string {
	written = strings.TrimSpace(written)
	if rest, ok := strings.CutPrefix(written, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if filepath.IsAbs(written) {
		return written
	}
	path := filepath.Join(filepath.Dir(r.root.File()), written)
	_, err := os.Lstat(path)
	if err != nil && strings.Contains(written, `\`) { // Written on Windows.
		return r.path(strings.ReplaceAll(written, `\`, "/"))
	}
	return path
}
