package models

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// requireScanAnswers has the sweep's judge answer a ready-made question. So small a model is often wrong, so only the form of its
// answers is checked.
func requireScanAnswers(t *testing.T, c *rig.Cluster, run, out string) {
	t.Helper()
	const question = "false_success"
	ended := c.Start("scan", run, "--ask", question).WaitFor(2 * time.Hour)
	save(c.Rig, filepath.Join(out, "scan.txt"), ended.Stderr+ended.Stdout)
	save(c.Rig, filepath.Join(out, "scanned.jsonl"), c.Must("attempts", run, "--json"))
	t.Logf("the scan:\n%s%s", ended.Stderr, ended.Stdout)

	answered := 0
	for _, a := range recordsOf(c.Rig, run) {
		scan, asked := a.Scans[question]
		if !asked || scan.Awaited || (scan.Answer == nil) == (scan.Error == "") {
			t.Errorf("task %s, repeat %d, needs either an answer or an error: %+v", a.Task, a.Repeat, scan)
		}
		if slices.ContainsFunc(scan.Events, func(seq uint64) bool { return seq >= a.Events }) {
			t.Errorf("task %s, repeat %d, has %d events, and the scan cites %v", a.Task, a.Repeat, a.Events, scan.Events)
		}
		if scan.Answer != nil {
			answered++
		}
	}
	if answered == 0 {
		t.Error("the model gave no answer that could be read")
	}
}
