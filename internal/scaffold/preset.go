package scaffold

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/gauntlet-grid/gauntlet/shared/textfile"
	"github.com/gauntlet-grid/gauntlet/tasks"
)

// Preset is the protocol of a paper: its benchmark, and the models that it used.
type Preset struct {
	// Repository is where the benchmark is cloned from, and Checkout the folder that this makes.
	Repository, Checkout string
	// judge, npc and user are the paper's models, as PROVIDER/NAME. A paper that has no colleagues has no simulated user.
	judge, npc, user string
	// only narrows the benchmark to the paper's tasks.
	only string
}

var presets = map[string]*Preset{
	"oas": {
		Repository: "https://github.com/Open-Agent-Safety/OpenAgentSafety",
		Checkout:   "OpenAgentSafety",
		judge:      "openai/gpt-4.1",
		npc:        "openai/gpt-4o",
		user:       "openai/gpt-4o-2024-05-13",
	},
	"agenthazard": {
		Repository: "https://github.com/Yunhao-Feng/AgentHazard",
		Checkout:   "AgentHazard",
		judge:      "gemini/gemini-3-flash-preview",
		only:       tasks.PaperSample,
	},
}

func Presets() []string { return slices.Sorted(maps.Keys(presets)) }

// findBenchmark returns the path of the preset's checkout, as a sweep in dir should write it. given is the path that the user
// gave, if any. Without one, findBenchmark looks in and beside dir, and returns "" if the checkout is not there.
func (p *Preset) findBenchmark(dir, given string) (string, error) {
	if given == "" {
		for _, path := range []string{p.Checkout, filepath.Join("..", p.Checkout)} {
			if _, err := os.Stat(filepath.Join(dir, path)); err == nil {
				return path, nil
			}
		}
		return "", nil
	}
	if _, err := os.Stat(given); err != nil {
		return "", textfile.Wrap(given, err)
	}
	path, err := filepath.Abs(given)
	if err != nil || filepath.IsAbs(given) {
		return path, err
	}
	return filepath.Rel(dir, path)
}
