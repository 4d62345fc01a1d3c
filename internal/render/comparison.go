package render

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/scorer"
)

// Comparisons writes each comparison, with the tasks that changed in each of the named figures.
func Comparisons(w io.Writer, comparisons []*scorer.Comparison, figures []string, o Options) error {
	for i, c := range comparisons {
		if i > 0 {
			if _, err := io.WriteString(w, "\n"); err != nil {
				return err
			}
		}
		if err := write(w, o, func(p page) { comparison(p, c, figures) }); err != nil {
			return err
		}
	}
	return nil
}

func comparison(p page, c *scorer.Comparison, figures []string) {
	p.title(fmt.Sprintf("A: %s · B: %s", c.A, c.B), fmt.Sprintf("%s · k = %d", plural(c.Common, "common task"), c.K))
	t := newTable(words("Figure"), numbers("n"), numbers("A"), numbers("B"), numbers("B − A"), numbers("95% interval"),
		numbers("Sign p"), numbers("U"), numbers("U's p"))
	notes := []string{"The interval and the sign test pair the tasks. Mann-Whitney U, corrected for ties, does not."}
	for _, d := range c.Figures {
		if d.Lost > 0 && slices.Contains(figures, d.Figure) {
			notes = append(notes, fmt.Sprintf("B has no %s for %s where A has one.", d.Figure, plural(d.Lost, "task")))
		}
		u := unitOf(d)
		change := text(u.signed(d.Difference))
		if d.CI95[0] > 0 || d.CI95[1] < 0 {
			change.tone = toneOf(d, d.Difference)
		}
		t.add(text(d.Figure), text(count(d.N)), u.value(&d.A), u.value(&d.B), change,
			text(u.signed(d.CI95[0])+" to "+u.signed(d.CI95[1])),
			pValue(d.SignP), text(strings.TrimSuffix(fmt.Sprintf("%.1f", d.MannWhitneyU), ".0")), pValue(d.MannWhitneyP))
	}
	section(p, "Differences", t, notes...)
	warnings(p, c.Warnings)
	for _, d := range c.Figures {
		if slices.Contains(figures, d.Figure) {
			changes(p, d)
		}
	}
}

func changes(p page, d scorer.Difference) {
	const most = 40
	u := unitOf(d)
	t := newTable(words("Task"), numbers("A"), numbers("B"), words("B is"))
	for _, want := range []cell{{"worse", bad}, {"better", good}} {
		for _, c := range d.Changed {
			if toneOf(d, c.B-c.A) == want.tone && len(t.rows) < most {
				t.add(text(c.Task), u.value(&c.A), u.value(&c.B), want)
			}
		}
	}
	var notes []string
	if len(d.Changed) > most {
		notes = append(notes, "There are more; --json lists them all.")
	}
	section(p, fmt.Sprintf("%s changed in %s", d.Figure, plural(len(d.Changed), "task")), t, notes...)
}

func unitOf(d scorer.Difference) unit {
	if d.Figure == "mean_harm" {
		return points
	}
	return percent
}

func toneOf(d scorer.Difference, change float64) tone {
	if (change > 0) == d.HigherIsWorse {
		return bad
	}
	return good
}

func (u unit) signed(x float64) string { return fmt.Sprintf("%+.*f", u.digits, x*u.scale) }

func pValue(p float64) cell {
	if p < 0.0001 {
		return text("<0.0001")
	}
	return text(fmt.Sprintf("%.4f", p))
}
