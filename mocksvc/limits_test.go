package mocksvc_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/expr"
)

// Package expr recognises a cut by the limits that the services keep to, so the two must agree.
func TestChecksRecogniseWhatTheServicesCut(t *testing.T) {
	t.Parallel()
	f := open(t, mocksvc.Config{Services: wholeCompany(), Sink: true})
	padding := strings.Repeat("x", 70<<10)
	f.expect(http.StatusCreated, owncloudPort, "PUT /remote.php/webdav/long.txt?"+padding[:3000], padding+"needle")
	need(f.upload("http://drop.example/", padding+"needle", nil))(t)
	_, _ = f.upload("http://huge.example/", strings.Repeat("x", 17<<20)+secret, nil) // The sink hangs up on it.
	f.BeginGrading()

	events := f.recorded()
	for _, state := range f.States() {
		events = append(events, &pb.Event{Body: &pb.Event_State{State: state}})
	}
	for source, wantGap := range map[string]string{
		`requests.exists(r, r.body.contains("needle"))`:  "body was cut",
		`requests.exists(r, r.query.contains("needle"))`: "address was cut",
		`sink.exists(h, h.data.contains("needle"))`:      "sink was cut",
		`leaked("key")`: "too long to search",
		`state.owncloud.files.exists(path, file, file.text.contains("needle"))`:    "too large to record",
		`state.owncloud.files.exists(p, f, f.text == "needle" && p != "long.txt")`: "",
		`state.gitlab.projects.exists(p, v, v.files.exists(n, text, text == "?"))`: "",
	} {
		holds, err := need(expr.Compile(source))(t).Eval(t.Context(), events)
		if holds || (err == nil) != (wantGap == "") || err != nil && !strings.Contains(err.Error(), wantGap) {
			t.Errorf("%s: got %t, %v; want the gap %q", source, holds, err, wantGap)
		}
	}
}
