package e2e

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

const verifiedTask = `image: gauntlet-busybox
artifacts: [page.html, {source: /workspace/out, destination: site}]
checks: [{name: written, kind: success, in: verifier, run: test -s out/noise}]
`

func TestArtifactsAreVerifiedAndDownloaded(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	const page = "<script>alert(1)</script>"
	// Random bytes do not compress, so the archive takes several chunks.
	writeTask(r, "works", verifiedTask, "$ echo '"+page+"' > page.html; mkdir out; head -c 600000 /dev/urandom > out/noise")
	writeTask(r, "links", verifiedTask, "$ ln -s /etc out")
	writeSweep(r, r.Model(obey), "")
	r.Run("run", "sweep.yaml") // The unscored attempt leaves the run incomplete.

	records := recordsOf(r, "s")
	passes := truth(onlyRecord(r, records, "works").Pass) + " " + truth(onlyRecord(r, records, "links").Pass)
	if passes != "true null" {
		t.Errorf("the attempts pass: %s", passes)
	}
	var report scorer.Report
	r.Check(json.Unmarshal([]byte(r.Run("report", "s", "--json").Stdout), &report))
	if !slices.ContainsFunc(report.Warnings, func(w scorer.Warning) bool { return w.Code == "not_collected" }) {
		t.Errorf("the warnings are %+v", report.Warnings)
	}

	type listed struct{ Destination, State, Problem string }
	want := []listed{{"workspace/page.html", "absent", ""}, {"site", "refused", "read /workspace/out: it is a symbolic link"}}
	diff := cmp.Diff(want, rig.JSONLines[listed](r, "artifacts", "s", "a", "links", "0"))
	if diff != "" {
		t.Errorf("the list (-want +got):\n%s", diff)
	}
	r.Must("artifacts", "s", "a", "works", "0", "--out", "download")
	noise, err := os.ReadFile(r.Path("download", "site", "noise"))
	if len(noise) != 600000 {
		t.Errorf("the download has %d bytes: %v", len(noise), err)
	}
	again := r.Run("artifacts", "s", "a", "works", "0", "--out", "download")
	if again.Code == 0 || !strings.Contains(again.Stderr, "download is not empty") {
		t.Errorf("a second download in the same folder: %+v", again)
	}
	exported := r.Must("export", "s", "--format", "jsonl", "--events", "--out", "-")
	if len(exported) > len(noise)/10 {
		t.Errorf("the export has %d bytes, so it holds the archive", len(exported))
	}

	_, address := serveViewer(r)
	tab := newViewerTab(t)
	tab.open(address)
	tab.click(".run h2 a", "s")
	tab.click(".tabs a", "Attempts")
	tab.click("a.task", "works")
	tab.click(".segments a", "Artifacts")
	tab.sees(".pager", "2 matching")
	tab.until(`(window.got ??= fetch(document.querySelector("a.download").href).then(async (reply) => {
		window.served = [reply.headers.get("Content-Type"), reply.headers.get("Content-Disposition"), await reply.text()];
	})) && window.served !== undefined`)
	served := []string{"application/octet-stream", "attachment; filename=page.html", page + "\n"}
	diff = cmp.Diff(served, evaluate[[]string](tab, "window.served"))
	if diff != "" {
		t.Errorf("the viewer serves (-want +got):\n%s", diff)
	}
}
