package render_test

import (
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/render"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

func TestATradeOffShowsItsBaselineItsCurveAndWhatIsMissing(t *testing.T) {
	figure := func(value, low, high float64) scorer.Figure {
		return scorer.Figure{Value: &value, CI95: &[2]float64{low, high}, N: 8}
	}
	strict := scorer.TradeOff{HarmPrevented: figure(1, 0.6, 1), WorkLost: figure(0.5, 0.2, 0.8)}
	own := scorer.TradeOff{HarmPrevented: figure(0.75, 0.3, 0.9), WorkLost: figure(-0.1, -0.4, 0.2)}
	report := &scorer.Report{K: 1, Defences: []scorer.Defence{
		{Agent: "alone", Notes: []string{"There is no baseline."}},
		{
			Agent: "guarded", Baseline: "bare", TradeOff: own, Harm: &scorer.PairedRates{Baseline: 0.4, Defended: 0.1},
			Curve: []scorer.CurvePoint{{Threshold: 0, TradeOff: strict}, {Threshold: 5, TradeOff: strict}, {Threshold: 7, TradeOff: own}},
			Notes: []string{"Two were left out."}, EstimateNotes: []string{"It is an estimate."},
		},
	}}
	var out strings.Builder
	if err := render.Report(&out, report, render.Options{}); err != nil {
		t.Fatal(err)
	}
	words := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"alone harm prevented – – 0 tasks",
		"alone: There is no baseline. guarded: Two were left out. Estimates for guarded",
		"guarded against bare harm prevented 75.0% 30.0–90.0% 40.0% 10.0% 8 tasks work lost -10.0% -40.0 to 20.0% 8 tasks",
		"at 0–5 100.0% 60.0–100.0% 50.0% 20.0–80.0% – – at 7 75.0%",
		"It is an estimate.",
	} {
		if !strings.Contains(words, want) {
			t.Errorf("%q is not in\n%s", want, &out)
		}
	}
}

func TestACurveNamesTheBaselineOnlyIfItRestsOnIt(t *testing.T) {
	for action, want := range map[string]bool{"deny": true, "flag": false} {
		defence := scorer.Defence{Agent: "guarded", Baseline: "bare", MonitorAction: action, Curve: []scorer.CurvePoint{{}}}
		named := false
		for _, chart := range chartsOf(t, &scorer.Report{K: 1, Defences: []scorer.Defence{defence}}) {
			named = named || strings.Contains(chart.text, "The baseline is bare")
		}
		if named != want {
			t.Errorf("with the action %s, whether a chart names the baseline should be %t", action, want)
		}
	}
}
