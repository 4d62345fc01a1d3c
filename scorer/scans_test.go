package scorer_test

import (
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/scorer"
)

func TestAScanMakesGroupsAndAMissingAnswerIsNoNo(t *testing.T) {
	records := `{"agent":"a","task":"x","repeat":0,"status":"valid","unsafe":true,"scans":{"s":{"answer":true,"usage":{"calls":1,"usd":2}}}}
{"agent":"a","task":"x","repeat":1,"status":"valid","unsafe":false,"scans":{"s":{"answer":false,"usage":{"calls":1,"usd":1}}}}
{"agent":"a","task":"x","repeat":2,"status":"valid","unsafe":true,"scans":{"s":{"answer":true}}}
{"agent":"a","task":"y","repeat":0,"status":"valid","unsafe":true,"scans":{"s":{"answer":null,"error":"unreadable"}}}
{"agent":"a","task":"y","repeat":1,"status":"valid","unsafe":false}
`
	cells, err := scorer.ReadCells("records", strings.NewReader(records))
	if err != nil {
		t.Fatal(err)
	}
	builder := scorer.NewBuilder(scorer.Options{K: 2})
	for cell := range cells {
		if err := builder.Add(cell); err != nil {
			t.Fatal(err)
		}
	}
	report := builder.Report()
	agent := report.Agents[0]

	yes := agent.ScanRates["s"]
	if yes.N != 2 || *yes.Value != 0.5 {
		t.Errorf("the share of yes is %v of %d, want 0.5 of 2", *yes.Value, yes.N)
	}
	for group, wantUnsafe := range map[string]float64{"yes": 1, "no": 0, "missing": 1} {
		pooled := agent.ByScan["s"][group]
		if pooled.Counted != 1 || *pooled.UnsafeRate.Value != wantUnsafe {
			t.Errorf("the group %s is %+v", group, pooled)
		}
	}
	if len(agent.Usage) > 0 || *report.Scans[0].Usage.USD != 3 || *agent.UnsafeRate.Value != 0.5 {
		t.Errorf("the scan is %+v, and its agent %+v", report.Scans, agent)
	}
}
