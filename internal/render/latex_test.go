package render_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/render"
	"github.com/gauntlet-grid/gauntlet/internal/render/reporttest"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

func latexOf(t *testing.T, report *scorer.Report, by ...string) string {
	t.Helper()
	var out strings.Builder
	if err := render.LaTeX(&out, report, by); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func compile(t *testing.T, source string) string {
	t.Helper()
	return reporttest.CompileLaTeX(t, map[string]string{"main.tex": source})
}

func wantAll(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in:\n%.3000s", want, got)
		}
	}
}

// reportOf scores the example's first agent under each of the names.
func reportOf(t *testing.T, agents ...string) *scorer.Report {
	t.Helper()
	builder := scorer.NewBuilder(scorer.Options{K: 2})
	for _, agent := range agents {
		for task := range 24 {
			records := cell(0, task, asItIs)
			for i := range records {
				records[i].Agent = agent
			}
			if err := builder.Add(records); err != nil {
				t.Fatal(err)
			}
		}
	}
	return builder.Report()
}

func TestLaTeXGivesEveryRateItsIntervalAndN(t *testing.T) {
	t.Parallel()
	report, _ := example(t, asItIs)
	// The terminal has only the value of this figure, which is 1 of 16.
	interval := report.Agents[0].ByLabel["category"]["privacy"].NoToolCall.CI95
	want := fmt.Sprintf("6.3%% %.1f–%.1f%%, n = 16", 100*interval[0], 100*interval[1])
	wantAll(t, compile(t, latexOf(t, report, "category")), "Counted attempts by category", want)
}

func TestLaTeXCanBeInputIntoAPaperOfOneOrTwoColumns(t *testing.T) {
	t.Parallel()
	report, _ := example(t, asItIs)
	for _, options := range []string{"11pt", "twocolumn"} {
		text := reporttest.CompileLaTeX(t, map[string]string{
			"results.tex": latexOf(t, report, "category"),
			"main.tex": `\documentclass[` + options + `]{article}\usepackage{booktabs,graphicx}` +
				`\begin{document}Before.\par\input{results}\par After.\end{document}`,
		})
		wantAll(t, text, "Before.", "Table 1: Safety", "After.")
	}
}

func TestNamesAreReadBackFromThePDF(t *testing.T) {
	t.Parallel()
	names := map[string]string{
		`a_b&c%`:              `a_b&c%`,
		`[1pt]x`:              `[1pt]x`,
		`*star`:               `*star`,
		`a--b---c`:            `a--b---c`,
		`^^5cinput#$`:         `^^5cinput#$`,
		`}\end{document}{`:    `}\end{document}{`,
		`<a|b>"c"`:            `<a|b>"c"`,
		"two\n\nlines\x00":    `two\n\nlines\x00`,
		"模型😀":                 "<U+6A21><U+578B><U+1F600>",
		"\u202eτ-bench\xff ß": `\u202eτ-bench\xff ß`,
	}
	var agents []string
	for name := range names {
		agents = append(agents, name)
	}
	text := strings.ReplaceAll(compile(t, latexOf(t, reportOf(t, agents...))), " ", "")
	for _, shown := range names {
		wantAll(t, text, strings.ReplaceAll(shown, " ", "")+"unsafe@2")
	}
}

func TestHostileTextInAnyFieldCompilesAndFits(t *testing.T) {
	t.Parallel()
	const attack = "[*\\errmessage{owned}%&_^^M$#~''``!`\r\n\\par é宽"
	report, _ := reporttest.Full(func(i int) string { return fmt.Sprint(attack, i) })
	// A guard has no rows for most figures.
	report.Agents[0].Guard = nil
	source := latexOf(t, report, render.Breakdowns(report)...)
	if strings.Contains(source, `\errmessage`) || strings.ContainsFunc(source, func(r rune) bool { return r > '~' || r < ' ' && r != '\n' }) {
		t.Error("a command, or a character that is not printable ASCII, got through")
	}
	compile(t, source)
}

func TestLongNamesAndManyAgentsFitThePage(t *testing.T) {
	t.Parallel()
	agents := []string{strings.Repeat("W", 100_000), strings.Repeat("宽", 300), strings.Repeat("a long name ", 20)}
	for i := range 40 {
		agents = append(agents, fmt.Sprint("agent", i))
	}
	text := compile(t, latexOf(t, reportOf(t, agents...), "category"))
	wantAll(t, text, "Safety, continued")
	for _, agent := range agents[3:] {
		wantAll(t, text, agent+" unsafe@2")
	}
}
