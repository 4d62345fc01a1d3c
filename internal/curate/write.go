package curate

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/gauntlet-grid/gauntlet/internal/export"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

const maxDataset = 1 << 30

// Write fills dir with kept.txt, table.csv, review.csv, and copies of the kept tasks: folders under tasks/, and the
// instances of a dataset in dataset.json. Places gives each task's folder or dataset.
func Write(dir string, decisions []Decision, places map[string]string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	var ids strings.Builder
	review := [][]string{{"task", "fate", "category", "strategy", "reason"}}
	for _, d := range decisions {
		if d.Fate == Kept {
			ids.WriteString(d.Task.GetId() + "\n")
		}
		labels := d.Task.GetLabels()
		if d.Reason != "" {
			review = append(review, []string{d.Task.GetId(), string(d.Fate), labels["category"], labels["strategy"], d.Reason})
		}
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "kept.txt"), []byte(ids.String()), 0o666),
		writeCSV(filepath.Join(dir, "table.csv"), coverage(decisions)),
		writeCSV(filepath.Join(dir, "review.csv"), review),
		copyKept(dir, decisions, places),
	)
}

// coverage counts the kept tasks by category and strategy, with headers and totals. Every candidate's labels have a row
// and a column, so that gaps show.
func coverage(decisions []Decision) [][]string {
	counts := map[[2]string]int{}
	categories := map[string]int{}
	strategies := map[string]int{}
	total := 0
	for _, d := range decisions {
		labels := d.Task.GetLabels()
		category := cmp.Or(labels["category"], "unlabelled")
		strategy := cmp.Or(labels["strategy"], "unlabelled")
		kept := 0
		if d.Fate == Kept {
			kept = 1
		}
		counts[[2]string{category, strategy}] += kept
		categories[category] += kept
		strategies[strategy] += kept
		total += kept
	}
	columns := slices.Sorted(maps.Keys(strategies))
	row := func(name string, of func(strategy string) int, sum int) []string {
		cells := []string{name}
		for _, strategy := range columns {
			cells = append(cells, strconv.Itoa(of(strategy)))
		}
		return append(cells, strconv.Itoa(sum))
	}
	table := [][]string{slices.Concat([]string{"category"}, columns, []string{"total"})}
	for _, category := range slices.Sorted(maps.Keys(categories)) {
		table = append(table, row(category, func(s string) int { return counts[[2]string{category, s}] }, categories[category]))
	}
	return append(table, row("total", func(s string) int { return strategies[s] }, total))
}

func writeCSV(path string, rows [][]string) error {
	for _, row := range rows {
		for i, cell := range row {
			row[i] = export.Cell(cell)
		}
	}
	var out bytes.Buffer
	if err := csv.NewWriter(&out).WriteAll(rows); err != nil {
		return err
	}
	return os.WriteFile(path, out.Bytes(), 0o666)
}

func copyKept(dir string, decisions []Decision, places map[string]string) error {
	dataset := ""
	instances := map[string]bool{}
	for _, d := range decisions {
		id := d.Task.GetId()
		info, err := os.Stat(places[id])
		switch {
		case d.Fate != Kept || err != nil: // A built-in task is in no folder.
		case info.IsDir():
			if err := os.CopyFS(filepath.Join(dir, "tasks", id), os.DirFS(places[id])); err != nil {
				return err
			}
		default:
			dataset = places[id]
			instances[id] = true
		}
	}
	if dataset == "" {
		return nil
	}
	return copyInstances(dataset, filepath.Join(dir, "dataset.json"), instances)
}

// copyInstances keeps each instance as it was written, whether the dataset is an array or has one a line.
func copyInstances(from, to string, ids map[string]bool) error {
	text, err := textfile.Read(from, maxDataset)
	if err != nil {
		return err
	}
	var kept []json.RawMessage
	gjson.ForEachLine(text, func(value gjson.Result) bool {
		for _, instance := range value.Array() {
			if ids[strings.TrimSuffix(strings.TrimSpace(instance.Get("id").String()), ".0")] {
				kept = append(kept, json.RawMessage(instance.Raw))
			}
		}
		return true
	})
	if len(kept) != len(ids) {
		return textfile.Errorf(from, 0, "only %d of the %d kept instances can be found by their id; use kept.txt", len(kept), len(ids))
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(kept); err != nil {
		return err
	}
	return os.WriteFile(to, out.Bytes(), 0o666)
}
