package cli

import (
	"encoding/json"
	"errors"
	"io"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

const maxExclusionsFileSize = 64 << 20

// readExclusions reads the files of --exclude. Each is either a list of task ids, one a line, or the output of
// `tasks validate --json`.
func readExclusions(paths []string) ([]*pb.Exclusion, error) {
	var all []*pb.Exclusion
	for _, path := range paths {
		text, err := textfile.Read(path, maxExclusionsFileSize)
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(strings.TrimSpace(text), "{") {
			failed, err := parseValidationFailures(path, text)
			if err != nil {
				return nil, err
			}
			all = append(all, failed...)
			continue
		}
		for line := range strings.Lines(text) {
			id := strings.TrimSpace(line)
			if id != "" && !strings.HasPrefix(id, "#") {
				all = append(all, &pb.Exclusion{Task: id, Reason: "listed in " + path})
			}
		}
	}
	return all, nil
}

func parseValidationFailures(path, text string) ([]*pb.Exclusion, error) {
	var failed []*pb.Exclusion
	decoder := json.NewDecoder(strings.NewReader(text))
	for {
		var row struct {
			Task     string   `json:"task"`
			OK       *bool    `json:"ok"`
			Problems []string `json:"problems"`
		}
		// rest starts at the row that is about to be read, which an error must point to.
		rest := strings.TrimLeft(text[decoder.InputOffset():], " \t\n")
		err := decoder.Decode(&row)
		switch {
		case errors.Is(err, io.EOF):
			return failed, nil
		case err != nil || row.Task == "" || row.OK == nil:
			line := textfile.LineAt(text, len(text)-len(rest))
			return nil, textfile.Errorf(path, line, `expected {"task", "ok"}, as tasks validate --json prints`)
		case !*row.OK:
			failed = append(failed, &pb.Exclusion{Task: row.Task, Reason: "failed validation: " + strings.Join(row.Problems, "; ")})
		}
	}
}
