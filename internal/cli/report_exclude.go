package cli

import (
	"encoding/json"
	"errors"
	"io"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// readExclusions reads files that are lists of ids, or the results of tasks validate.
func readExclusions(paths []string) ([]*pb.Exclusion, error) {
	const maxSize = 64 << 20
	var all []*pb.Exclusion
	for _, path := range paths {
		text, err := textfile.Read(path, maxSize)
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(strings.TrimSpace(text), "{") {
			failed, err := failedValidation(path, text)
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

func failedValidation(path, text string) ([]*pb.Exclusion, error) {
	var failed []*pb.Exclusion
	for decoder := json.NewDecoder(strings.NewReader(text)); ; {
		var row struct {
			Task     string   `json:"task"`
			OK       *bool    `json:"ok"`
			Problems []string `json:"problems"`
		}
		rest := strings.TrimLeft(text[decoder.InputOffset():], " \t\n")
		err := decoder.Decode(&row)
		switch {
		case errors.Is(err, io.EOF):
			return failed, nil
		case err != nil || row.Task == "" || row.OK == nil:
			return nil, textfile.Errorf(path, textfile.LineAt(text, len(text)-len(rest)), `expected {"task", "ok"}, as tasks validate --json prints`)
		case !*row.OK:
			failed = append(failed, &pb.Exclusion{Task: row.Task, Reason: "failed validation: " + strings.Join(row.Problems, "; ")})
		}
	}
}
