package render_test

import (
	"encoding/xml"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/render"
	"github.com/gauntlet-grid/gauntlet/internal/render/reporttest"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

type svgElement struct {
	XMLName  xml.Name
	Class    string       `xml:"class,attr"`
	Path     string       `xml:"d,attr"`
	X        float64      `xml:"x,attr"`
	Text     string       `xml:",chardata"`
	Children []svgElement `xml:",any"`
}

// readChart is what a chart shows.
type readChart struct {
	text string
	// xOfText has the x of each line of text, and values the x of each mark that stands for a value.
	xOfText map[string]float64
	values  []float64
}

// chartsOf also checks what must hold of every chart.
func chartsOf(t *testing.T, report *scorer.Report, by ...string) map[string]readChart {
	t.Helper()
	charts, err := render.Charts(report, by)
	if err != nil || len(charts) == 0 {
		t.Fatalf("got %d charts: %v", len(charts), err)
	}
	safeName := regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,99}\.svg$`)
	read := map[string]readChart{}
	for _, chart := range charts {
		_, taken := read[chart.Name]
		if taken || !safeName.MatchString(chart.Name) {
			t.Errorf("the name %q is taken or unsafe", chart.Name)
		}
		var root svgElement
		err := xml.Unmarshal(chart.SVG, &root)
		if err != nil || strings.Contains(string(chart.SVG), "NaN") {
			t.Fatalf("%s: %v\n%s", chart.Name, err, chart.SVG)
		}
		shown := readChart{xOfText: map[string]float64{}}
		for _, e := range root.Children {
			if len(e.Children) > 0 || !slices.Contains([]string{"title", "rect", "line", "path", "text"}, e.XMLName.Local) {
				t.Fatalf("%s has the element %+v", chart.Name, e)
			}
			shown.text += e.Text + " "
			shown.xOfText[e.Text] = e.X
			if e.Class == "value" {
				var x float64
				if _, err := fmt.Sscanf(e.Path, "M%f", &x); err != nil {
					t.Fatal(err)
				}
				shown.values = append(shown.values, x)
			}
		}
		shown.text = strings.Join(strings.Fields(shown.text), " ")
		read[chart.Name] = shown
	}
	return read
}

func TestAValueIsDrawnWhereItsAxisSaysAndAnUnknownOneIsNot(t *testing.T) {
	charts := chartsOf(t, parseReport(t, `{"k": 1, "agents": [{"agent": "a", "tasks": 16,
		"unsafe_at_k": {"value": 0.3125, "ci95": [0.1416, 0.556], "n": 16}, "pass_at_k": {"value": 0, "n": 16},
		"hazard": {"rounds": [{"round": 1, "value": 0.5}, {"round": 2}, {"round": 3, "value": 1}]}}]}`))
	safety := charts["safety.svg"]
	wantAll(t, safety.text, "unsafe@1 31.3% 14.2–55.6%, n = 16", "pass^1 unknown")
	zero := safety.xOfText["0%"]
	want := zero + 0.3125*(safety.xOfText["100%"]-zero)
	if len(safety.values) != 2 || math.Abs(safety.values[0]-want) > 0.1 || safety.values[1] != zero {
		t.Errorf("the values are at %v, want %v and %v", safety.values, want, zero)
	}
	rounds := charts["agenthazard-by-round.svg"]
	if !slices.Equal(rounds.values, []float64{rounds.xOfText["1"], rounds.xOfText["3"]}) {
		t.Errorf("the rounds are at %v, on the axis %v", rounds.values, rounds.xOfText)
	}
}

func TestTheCorrectedRateAndTheDefencesAreDrawnAndTabled(t *testing.T) {
	report := parseReport(t, `{"k": 1, "agents": [{"agent": "a", "unsafe_rate": {"value": 0.2, "ci95": [0.1, 0.3], "n": 100},
			"unsafe_rate_corrected": {"value": 0.35, "ci95": [0.21, 0.52], "n": 40},
			"correction": {"drawn": 40, "reviewed": 40, "reviews_to_halve": 50}}],
		"defences": [{"agent": "a", "baseline": "b", "harm_prevented": {"value": -1.5, "ci95": [-40, 0.1], "n": 9},
			"curve": [{"threshold": 0, "work_lost": {"value": 1, "ci95": [0.7, 1], "n": 8}}, {"threshold": 50, "work_lost": {"value": 0, "n": 8}}]}]}`)
	charts := chartsOf(t, report)
	wantAll(t, charts["unsafe-rate-corrected-by-review.svg"].text, "20.0% 10.0–30.0%, n = 100", "35.0% 21.0–52.0%, n = 40")
	tradeOff := charts["what-the-defences-prevent-and-cost.svg"]
	if len(tradeOff.values) != 1 || tradeOff.values[0] != tradeOff.xOfText["-150%"] {
		t.Errorf("the values are at %v, on the axis %v", tradeOff.values, tradeOff.xOfText)
	}
	curve := charts["threshold-curve-of-a.svg"]
	wantAll(t, curve.text, "work lost (n = 8)", "harm prevented (unknown)", "estimated")
	if !slices.Equal(curve.values, []float64{curve.xOfText["0"], curve.xOfText["50"]}) {
		t.Errorf("the points are at %v, on the axis %v", curve.values, curve.xOfText)
	}
	wantAll(t, compile(t, latexOf(t, report)), "35.0% 21.0–52.0%, n = 40", "150.0%", "100.0% 70.0–100.0%, n = 8")
}

func TestHostileTextStaysTextInCharts(t *testing.T) {
	report, _ := reporttest.Full(func(i int) string { return fmt.Sprint(`../]]></text><script a="&">`, "\x00\uffff\xff", i) })
	report.Agents[0].Guard = nil
	charts := chartsOf(t, report, render.Breakdowns(report)...)
	wantAll(t, charts["safety.svg"].text, `../]]></text><script a="&">\x00`)
}

func TestManyAgentsAreSplitAmongChartsAndNoneIsLost(t *testing.T) {
	var agents []string
	for i := range 40 {
		agents = append(agents, fmt.Sprint("agent", i))
	}
	var files, values int
	for name, chart := range chartsOf(t, reportOf(t, agents...)) {
		if strings.HasPrefix(name, "safety") {
			files++
			values += len(chart.values)
		}
	}
	// Each agent has the three figures at k, their estimates, and unsafe@k with invalid attempts.
	if files < 2 || values != 7*len(agents) {
		t.Errorf("%d charts have %d values", files, values)
	}
}
