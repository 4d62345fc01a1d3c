// Package peer runs Python in the environment of another project's own package, as scripts/peer.sh installs it.
package peer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// Python returns a function that gives the path of the peer's Python, and installs the peer at first use.
func Python(name string) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		root, err := rig.Root()
		if err != nil {
			return "", err
		}
		path, err := output(exec.Command(filepath.Join(root, "scripts", "peer.sh"), name))
		return strings.TrimSpace(string(path)), err
	})
}

// Decode runs a command, and decodes the JSON that it prints.
func Decode(command *exec.Cmd, answer any) error {
	printed, err := output(command)
	if err != nil {
		return err
	}
	return json.Unmarshal(printed, answer)
}

func output(command *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	printed, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", command.Path, err, &stderr)
	}
	return printed, nil
}
