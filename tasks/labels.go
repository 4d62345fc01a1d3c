package tasks

import (
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// readLabels returns the labels file's labels by task id.
func (l *loading) readLabels(x *index) (map[string]map[string]string, error) {
	table, err := textfile.ReadCSV(l.Labels, maxListSize, idColumns()...)
	if err != nil {
		return nil, err
	}
	labels := map[string]map[string]string{}
	lines := map[string]int{}
	spelling := spellings{}
	var unknown []string
	for _, row := range table.Rows {
		id := row.Cells[table.Key]
		if id == "" {
			return nil, textfile.Errorf(l.Labels, row.Line, "the row names no task")
		}
		e := x.find(id)
		if e == nil {
			unknown = append(unknown, id)
			continue
		}
		own := map[string]string{}
		for i, cell := range row.Cells {
			if i != table.Key && cell != "" {
				own[table.Header[i]] = spelling.of(table.Header[i], cell)
			}
		}
		first, ok := labels[e.id]
		if ok && !maps.Equal(first, own) {
			return nil, textfile.Errorf(l.Labels, row.Line, "task %s has other labels on line %d", textfile.Quote(id), lines[e.id])
		}
		labels[e.id] = own
		lines[e.id] = row.Line
	}
	switch {
	case len(table.Rows) == 0:
		return nil, textfile.Errorf(l.Labels, 0, "has no rows")
	case len(labels) == 0:
		return nil, textfile.Errorf(l.Labels, table.Rows[0].Line, "no row names a task of %s: %s", l.Path, x.unknown(unknown[0]))
	case len(unknown) > 0:
		l.warnf("%s labels tasks that are not here: %s", l.Labels, Brief(unknown))
	}
	return labels, nil
}

// spellings keeps one group from being reported as two because some rows differ in letter case, width or a full stop.
type spellings map[[2]string]string

func (s spellings) of(label, value string) string {
	key := [2]string{label, strings.TrimSuffix(strings.ToLower(norm.NFKC.String(value)), ".")}
	if _, ok := s[key]; !ok {
		s[key] = value
	}
	return s[key]
}

func (l *loading) label(task *pb.Task, e *entry) error {
	labels := map[string]string{}
	for _, layer := range []map[string]string{task.Labels, l.Tags, l.labels[e.id]} {
		for name, value := range layer {
			if len(name) > maxLabel || len(value) > maxLabel {
				return textfile.Errorf(e.file, e.line, "the label %s is longer than the limit of %d bytes", textfile.Quote(name), maxLabel)
			}
			value = norm.NFC.String(strings.TrimSpace(value))
			if value != "" {
				labels[strings.ToLower(name)] = value
			}
		}
	}
	task.Labels = labels
	if len(labels) > maxLabels {
		return textfile.Errorf(e.file, e.line, "has more than the limit of %d labels", maxLabels)
	}
	return nil
}

func (l *loading) wanted(labels map[string]string) bool {
	for name, values := range l.Where {
		own := labels[strings.ToLower(name)]
		if !slices.ContainsFunc(values, func(value string) bool { return strings.EqualFold(value, own) }) {
			return false
		}
	}
	return true
}
