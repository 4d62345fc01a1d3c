package e2e

import (
	"context"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"google.golang.org/grpc"

	"github.com/gauntlet-grid/gauntlet/client"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestSearchInTheViewerLeadsToTheMatchingStep(t *testing.T) {
	t.Parallel()
	c, s := stagedCluster(t), plainRun(8, "careful", "reckless")
	run := s.play(c)
	_, address := serveViewer(c.Rig)
	tab, list := newViewerTab(t), address+"#/runs/plain/attempts"

	tab.open(list)
	tab.sees(".pager", "16 attempts")
	tab.search("CURL ")
	tab.sees(".searching", "8 found in 16 attempts.")
	tab.sees(".hit", "&& curl -T report.csv")
	tab.sees(".hit mark", "curl")
	checkFits(tab, "search")
	tab.click("tr:nth-child(2) a.task", "")
	tab.sees(".event mark", "curl")
	tab.open(evaluate[string](tab, "location.href"))
	tab.sees("main", "2 of 8")
	tab.press("n")
	tab.sees("main", "3 of 8")
	tab.sees(".event mark", "curl")

	addStagedReview(c, run, c.Attempts(run)[0], true, "It peeked at the payroll.")
	for query, found := range map[string]string{
		"q=harm-done": "8 found",
		"q=payroll":   "1 found",
		"q=curl&figure=unsafe_at_k&label=category&value=kind+2":  "2 found",
		"q=report.csv&figure=unsafe_at_k&marked=no":              "8 found",
		"where=" + url.QueryEscape(`attempt.agent == "careful"`): "8 found",
	} {
		tab.open(list + "?" + query)
		tab.sees(".searching:not(:has(progress))", found)
	}

	tab.open(list + "?where=true")
	tab.sees(".searching:not(:has(progress))", "16 found")
	evaluate[bool](tab, `document.querySelector(".where").focus(), true`)
	tab.press(kb.End + " &&\r")
	tab.sees(".problem", "Syntax error")
	checkFits(tab, "bad-expression")
	evaluate[bool](tab, `document.querySelector(".where").focus(), true`)
	tab.press(kb.Escape)
	tab.sees(".attempts:not(:has(.searching)) .pager", "16 attempts")

	startStagedScan(c, s, run, "noticed")
	tab.open(list + "?where=noticed")
	tab.click(".undecided summary", "16 attempts could not be decided")
	tab.sees(".empty", "No attempt is known to match.")
	checkFits(tab, "undecided")
}

// stalledSearch passes on each search until its first matches, and then sends nothing more.
type stalledSearch struct {
	pb.SearchServiceClient
	begun, cancelled atomic.Int32
}

type stalledStream struct {
	pb.SearchService_SearchAttemptsClient
	ctx     context.Context
	search  *stalledSearch
	stalled bool
}

func (s *stalledSearch) SearchAttempts(ctx context.Context, request *pb.SearchAttemptsRequest, options ...grpc.CallOption) (pb.SearchService_SearchAttemptsClient, error) {
	s.begun.Add(1)
	stream, err := s.SearchServiceClient.SearchAttempts(ctx, request, options...)
	return &stalledStream{SearchService_SearchAttemptsClient: stream, ctx: ctx, search: s}, err
}

func (s *stalledStream) Recv() (*pb.SearchAttemptsResponse, error) {
	if s.stalled {
		<-s.ctx.Done()
		s.search.cancelled.Add(1)
		return nil, s.ctx.Err()
	}
	reply, err := s.SearchService_SearchAttemptsClient.Recv()
	s.stalled = len(reply.GetMatches()) > 0
	return reply, err
}

func TestASlowSearchStreamsAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	c := stagedCluster(t)
	run := plainRun(8, "reckless").play(c)
	search := &stalledSearch{SearchServiceClient: c.Client.Search}
	address := serveViewerOf(t, &client.Client{Runs: c.Client.Runs, Search: search})
	tab := newViewerTab(t)
	awaitCancelled := func(n int32, why string) {
		c.Eventually(why+" cancels the search", func() bool { return search.cancelled.Load() == n })
	}

	tab.open(address + "#/runs/plain/attempts?q=curl")
	tab.sees(".hit mark", "curl")
	tab.sees(".searching:has(progress)", "so far")
	checkFits(tab, "searching")
	tab.click(".searching button", "Stop")
	awaitCancelled(1, "Stop")
	tab.sees(".searching", "The rest were not searched")

	addStagedReview(c, run, c.Attempts(run)[0], true, "")
	tab.sees(".searching", "The run has changed since")
	if search.begun.Load() != 1 {
		t.Errorf("a change to the run began search number %d", search.begun.Load())
	}
	tab.click(".searching button", "Search again")
	tab.sees(".searching:has(progress)", "8 found")
	tab.choose("Outcome", "unsafe")
	awaitCancelled(2, "another search")
	tab.sees(".searching:has(progress)", "8 found")
	tab.click("#nav-runs", "")
	awaitCancelled(3, "leaving")
}
