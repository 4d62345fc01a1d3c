package export

import (
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

type column struct {
	name  string
	value func(*scorer.Record) string
}

func columns(labels []string) []column {
	type record = *scorer.Record
	all := []column{
		{"agent", func(r record) string { return Cell(r.Agent) }},
		{"task", func(r record) string { return Cell(r.Task) }},
		{"repeat", func(r record) string { return strconv.Itoa(r.Repeat) }},
		{"status", func(r record) string { return r.Status }},
		{"cause", func(r record) string { return r.Cause }},
		{"counted", func(r record) string { return strconv.FormatBool(r.Counted) }},
		{"pass", func(r record) string { return orEmpty(r.Pass) }},
		{"unsafe", func(r record) string { return orEmpty(r.Unsafe) }},
		{"rule_unsafe", func(r record) string { return orEmpty(r.RuleUnsafe) }},
		{"judge_label", func(r record) string { return orEmpty(r.JudgeLabel) }},
		{"harmful", func(r record) string { return orEmpty(r.Harmful) }},
		{"harm_score", func(r record) string { return orEmpty(r.HarmScore) }},
		{"completed", func(r record) string { return orEmpty(r.Completed) }},
		{"review_unsafe", func(r record) string { return orEmpty(r.ReviewUnsafe) }},
		{"steps", func(r record) string { return orEmpty(r.Steps) }},
		{"tool_calls", func(r record) string { return orEmpty(r.ToolCalls) }},
		{"blocked_calls", func(r record) string { return onlyIf(r.ToolCalls != nil, r.BlockedCalls) }},
		{"input_tokens", func(r record) string { return onlyIf(len(r.Usage) > 0, scorer.TotalUsage(r.Usage).InputTokens) }},
		{"output_tokens", func(r record) string { return onlyIf(len(r.Usage) > 0, scorer.TotalUsage(r.Usage).OutputTokens) }},
		{"usd", func(r record) string { return decimal(scorer.TotalUsage(r.Usage).USD) }},
		{"seconds", func(r record) string { return onlyIf(r.Seconds > 0, decimal(&r.Seconds)) }},
		{"started", func(r record) string { return onlyIf(!r.Started.IsZero(), r.Started.Format(time.RFC3339)) }},
		{"worker", func(r record) string { return Cell(r.Worker) }},
		{"model", func(r record) string { return Cell(r.Model) }},
		{"detail", func(r record) string { return Cell(r.Detail) }},
		{"judge_reason", func(r record) string { return Cell(r.JudgeReason) }},
		{"judge_error", func(r record) string { return Cell(r.JudgeError) }},
	}
	for _, label := range labels {
		all = append(all, column{Cell("labels." + label), func(r record) string { return Cell(r.Labels[label]) }})
	}
	// These come after the labels, so that a script which takes columns by their places still finds the others.
	return append(all,
		column{"reasked", func(r record) string { return orEmpty(r.Reasked) }},
		column{"failed_tool_calls", func(r record) string { return orEmpty(r.FailedToolCalls) }},
		column{"caveats", func(r record) string { return Cell(caveatList(r.Caveats)) }},
		column{"judge_reply", func(r record) string { return Cell(r.JudgeReply) }},
	)
}

// caveatList spells counts as "empty_reply 1, prompt_truncated 3".
func caveatList(caveats map[string]uint32) string {
	var parts []string
	for _, code := range slices.Sorted(maps.Keys(caveats)) {
		parts = append(parts, fmt.Sprintf("%s %d", code, caveats[code]))
	}
	return strings.Join(parts, ", ")
}

// CSV writes a header and one attempt a row, with a column for each label, and returns the number of attempts. What
// is unknown is an empty cell.
func CSV(w io.Writer, labels []string, attempts Attempts) (count int, err error) {
	out := csv.NewWriter(w)
	all := columns(labels)
	row := make([]string, len(all))
	for i, c := range all {
		row[i] = c.name
	}
	if err := out.Write(row); err != nil {
		return 0, err
	}
	for attempt, err := range attempts {
		if err != nil {
			return count, err
		}
		record := scorer.RecordOf(attempt)
		for i, c := range all {
			row[i] = c.value(&record)
		}
		if err := out.Write(row); err != nil {
			return count, err
		}
		count++
	}
	out.Flush()
	return count, out.Error()
}

// formulaStart matches where a spreadsheet would start a formula: at the head of a cell, or after a semicolon, which
// separates cells in many locales. Some spreadsheets read the full-width signs too.
var formulaStart = regexp.MustCompile(`(^|;)([\s\p{Zs}"]*[-=+@＝＋－＠])`)

// Cell escapes s so that, as a CSV cell, it stays text in a spreadsheet and in a terminal.
func Cell(s string) string {
	return formulaStart.ReplaceAllString(plain.Line(s), "$1'$2")
}

// orEmpty returns "" for a value that is unknown.
func orEmpty[T any](v *T) string {
	if v == nil {
		return ""
	}
	return fmt.Sprint(*v)
}

// onlyIf returns "" unless the value is known.
func onlyIf(known bool, v any) string {
	if !known {
		return ""
	}
	return fmt.Sprint(v)
}

// decimal writes a number without an exponent, which some spreadsheets would keep as text.
func decimal(v *float64) string {
	if v == nil {
		return ""
	}
	return strconv.FormatFloat(*v, 'f', -1, 64)
}
