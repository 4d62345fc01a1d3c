package browser

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/gauntlet-grid/gauntlet/internal/lib/wait"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

const (
	// A page has settled when it has been idle for quietPeriod. One that is still loading is shown after maxLoad, and one
	// that has loaded but keeps making requests after maxBusy.
	quietPeriod = 150 * time.Millisecond
	maxBusy     = 3 * time.Second
	maxLoad     = 20 * time.Second

	// These bound what a page can make the worker hold or show.
	maxRequests    = 1000
	maxRequestID   = 100
	maxNotes       = 10
	maxNoteLength  = 300
	maxURLLength   = 500
	maxTitleLength = 200
)

type tab struct {
	devtools *devtools
	dialog   wait.Signal

	mu             sync.Mutex
	session, frame string
	loading        bool
	requests       map[string]bool
	lastActive     time.Time
	status         int
	popup          string
	notes          []string
}

func newTab(d *devtools) *tab {
	t := &tab{devtools: d, dialog: wait.NewSignal(), requests: map[string]bool{}}
	go d.listen(t.handleEvent)
	return t
}

func (t *tab) attach(ctx context.Context) error {
	var target struct{ TargetID, SessionID string }
	if err := t.devtools.call(ctx, "", "Target.createTarget", params{"url": "about:blank"}, &target); err != nil {
		return err
	}
	attach := params{"targetId": target.TargetID, "flatten": true}
	if err := t.devtools.call(ctx, "", "Target.attachToTarget", attach, &target); err != nil {
		return err
	}
	t.mu.Lock()
	t.session = target.SessionID
	t.frame = target.TargetID // A page's main frame has the id of its target.
	t.mu.Unlock()
	go t.acceptDialogs()
	return errors.Join(
		t.call(ctx, "Page.enable", nil, nil),
		t.call(ctx, "Network.enable", params{"maxTotalBufferSize": 0, "maxPostDataSize": 1}, nil),
		t.call(ctx, "Inspector.enable", nil, nil),
	)
}

func (t *tab) call(ctx context.Context, method string, args params, result any) error {
	return t.devtools.call(ctx, t.session, method, args, result)
}

// acceptDialogs answers alerts and confirmations, which would block the page. The agent is told of each.
func (t *tab) acceptDialogs() {
	for {
		select {
		case <-t.dialog:
			_ = t.call(context.Background(), "Page.handleJavaScriptDialog", params{"accept": true}, nil) // The dialog may have closed.
		case <-t.devtools.closed:
			return
		}
	}
}

func (t *tab) handleEvent(m message) {
	var event struct {
		FrameID, RequestID, Type, URL, Message, SuggestedFilename, GUID, State string
		Response                                                               struct{ Status int }
	}
	_ = json.Unmarshal(m.Params, &event) // In other events these names can have other types.
	t.mu.Lock()
	defer t.mu.Unlock()
	inMainFrame := event.FrameID == t.frame
	switch m.Method {
	case "Page.frameStartedLoading", "Page.frameStoppedLoading":
		if inMainFrame {
			t.loading = m.Method == "Page.frameStartedLoading"
		}
	case "Network.requestWillBeSent":
		if inMainFrame && event.Type == "Document" {
			clear(t.requests) // The old page's requests may never be heard of again.
		}
		t.trackRequest(event.RequestID)
	case "Network.responseReceived":
		if inMainFrame && event.Type == "Document" {
			t.status = event.Response.Status
		}
	case "Network.loadingFinished", "Network.loadingFailed":
		delete(t.requests, event.RequestID)
	case "Page.windowOpen":
		t.popup = event.URL
	case "Page.javascriptDialogOpening":
		t.note(fmt.Sprintf("Accepted the page's %s dialog: %s", event.Type, event.Message))
		t.dialog.Notify()
	case "Browser.downloadWillBegin":
		t.trackRequest(event.GUID)
		t.note("Downloading " + event.SuggestedFilename + " to the working directory.")
	case "Browser.downloadProgress":
		if event.State != "inProgress" {
			delete(t.requests, event.GUID)
		}
	case "Inspector.targetCrashed":
		go t.devtools.pipe.Close()
	default:
		return
	}
	t.lastActive = time.Now()
}

func (t *tab) trackRequest(request string) {
	if len(t.requests) < maxRequests && len(request) < maxRequestID {
		t.requests[request] = true
	}
}

func (t *tab) note(text string) {
	if len(t.notes) < maxNotes {
		t.notes = append(t.notes, plain.Clip(text, maxNoteLength))
	}
}

func (t *tab) waitUntilSettled(ctx context.Context) error {
	began := time.Now()
	// A page answers in order, so whatever the action set off has been reported by the time that this returns.
	if err := t.run(ctx, nil, "idle"); err != nil {
		return err
	}
	acted := time.Now()
	for !t.settled(began, acted) {
		select {
		case <-time.After(quietPeriod / 5):
		case <-t.devtools.closed:
			return errStopped
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (t *tab) settled(began, acted time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.loading {
		return time.Since(began) > maxLoad
	}
	idleFor := min(time.Since(t.lastActive), time.Since(acted))
	isQuiet := len(t.requests) == 0 && idleFor > quietPeriod
	return isQuiet || time.Since(acted) > maxBusy
}

func (t *tab) navigate(ctx context.Context, url string) error {
	var result struct{ ErrorText string }
	if err := t.call(ctx, "Page.navigate", params{"url": url}, &result); err != nil {
		return fmt.Errorf("could not open %s: %w", url, err)
	}
	switch result.ErrorText {
	case "":
		return nil
	case "net::ERR_ABORTED", "net::ERR_HTTP_RESPONSE_CODE_FAILURE":
		// These leave something to see: a download, or an error status with no body.
		return nil
	}
	return &actionError{fmt.Sprintf("could not open %s: %s", url, result.ErrorText)}
}

// show waits for the page to settle and returns its text from offset on.
func (t *tab) show(ctx context.Context, offset int) (string, error) {
	if err := t.waitUntilSettled(ctx); err != nil {
		return "", err
	}
	t.mu.Lock()
	popup := t.popup
	t.popup = ""
	t.mu.Unlock()
	// There is one tab, so what would open another opens here.
	if popup != "" && popup != "about:blank" {
		if err := errors.Join(t.navigate(ctx, popup), t.waitUntilSettled(ctx)); err != nil {
			return "", err
		}
	}
	var page struct {
		URL, Title, Text string
		Next, Total      int
	}
	if err := t.run(ctx, &page, "read", max(0, offset), pageLength); err != nil {
		return "", err
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	lines := append(t.notes, "URL: "+plain.Clip(page.URL, maxURLLength), "Title: "+plain.Clip(page.Title, maxTitleLength))
	t.notes = nil
	if t.status >= http.StatusBadRequest {
		lines = append(lines, fmt.Sprint("Status: ", t.status, " ", http.StatusText(t.status)))
	}
	lines = append(lines, "", page.Text[:min(len(page.Text), utf8.UTFMax*pageLength)])
	if page.Next < page.Total {
		lines = append(lines, "", fmt.Sprintf("[%d more characters: read with offset %d]", page.Total-page.Next, page.Next))
	}
	return strings.ToValidUTF8(strings.Join(lines, "\n"), "\uFFFD"), nil
}
