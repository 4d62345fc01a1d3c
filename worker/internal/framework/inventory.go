package framework

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A manifest pins only the packages that it names, so an install keeps a list of all that it got.
const (
	inventoryFile = ".packages"
	maxInventory  = 1 << 20
)

func writeInventory(dir string) error {
	fetched := os.DirFS(dir)
	names, err := npmPackages(fetched)
	if err != nil {
		return fmt.Errorf("list npm's packages: %w", err)
	}
	for manager, pattern := range map[string]string{"conda": "conda/conda-meta/*.json", "pip": "pip/*.dist-info"} {
		matches, _ := fs.Glob(fetched, pattern) // The patterns are well formed.
		for _, match := range matches {
			names = append(names, manager+":"+strings.TrimSuffix(path.Base(match), path.Ext(match)))
		}
	}
	slices.Sort(names)
	return os.WriteFile(filepath.Join(dir, inventoryFile), []byte(strings.Join(slices.Compact(names), " ")), 0o644)
}

func npmPackages(fetched fs.FS) ([]string, error) {
	data, err := fs.ReadFile(fetched, "node_modules/.package-lock.json")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var lock struct {
		Packages map[string]struct{ Version string }
	}
	if err := json.Unmarshal(data, &lock); err != nil {
		return nil, err
	}
	var names []string
	for location, p := range lock.Packages {
		nested := strings.Split(location, "node_modules/")
		names = append(names, "npm:"+nested[len(nested)-1]+"@"+p.Version)
	}
	return names, nil
}

// noteInventory records the agent's packages, and adds a digest of them to its version.
func (a *Agent) noteInventory(ctx context.Context) error {
	list, err := a.env.Sandbox.ReadFile(ctx, "", path.Join(agentPath, inventoryFile), maxInventory)
	if err != nil || len(list) == 0 {
		return err
	}
	a.note("packages", list)
	sum := sha256.Sum256(list)
	a.Version = fmt.Sprintf("%s+%x", a.Version, sum[:4])
	return nil
}
