package browser

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

//go:embed page.js
var pageScript string

const (
	// A page has settled when it has been idle for quiet. One that is still loading is shown after maxLoad, and one
	// that has loaded but keeps making requests after maxBusy.
	quiet   = 150 * time.Millisecond
	maxBusy = 3 * time.Second
	maxLoad = 20 * time.Second

	maxRequests = 1000
	maxNotes    = 10
)

// tab is the browser's one page.
type tab struct {
	devtools *devtools
	dialog   chan struct{}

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
	t := &tab{devtools: d, dialog: make(chan struct{}, 1), requests: map[string]bool{}}
	go d.listen(t.observe)
	return t
}

func (t *tab) attach(ctx context.Context) error {
	var made struct{ TargetID, SessionID string }
	if err := t.devtools.call(ctx, "", "Target.createTarget", params{"url": "about:blank"}, &made); err != nil {
		return err
	}
	if err := t.devtools.call(ctx, "", "Target.attachToTarget", params{"targetId": made.TargetID, "flatten": true}, &made); err != nil {
		return err
	}
	t.mu.Lock()
	t.session = made.SessionID
	t.frame = made.TargetID // A page's main frame has its id.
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
			_ = t.call(context.Background(), "Page.handleJavaScriptDialog", params{"accept": true}, nil) // It may have closed.
		case <-t.devtools.gone:
			return
		}
	}
}

func (t *tab) observe(m message) {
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
		t.begin(event.RequestID)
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
		select {
		case t.dialog <- struct{}{}:
		default:
		}
	case "Browser.downloadWillBegin":
		t.begin(event.GUID)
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

func (t *tab) begin(request string) {
	if len(t.requests) < maxRequests && len(request) < 100 {
		t.requests[request] = true
	}
}

func (t *tab) note(text string) {
	if len(t.notes) < maxNotes {
		t.notes = append(t.notes, plain.Clip(text, 300))
	}
}

// settle waits for the effects of an action.
func (t *tab) settle(ctx context.Context) error {
	began := time.Now()
	// A page answers in order, so whatever the action set off has been reported by the time that this returns.
	if err := t.run(ctx, nil, "idle"); err != nil {
		return err
	}
	acted := time.Now()
	for !t.settled(began, acted) {
		select {
		case <-time.After(quiet / 5):
		case <-t.devtools.gone:
			return errGone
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
	return len(t.requests) == 0 && min(time.Since(t.lastActive), time.Since(acted)) > quiet || time.Since(acted) > maxBusy
}

func (t *tab) navigate(ctx context.Context, url string) error {
	var result struct {
		ErrorText  string
		IsDownload bool
	}
	if err := t.call(ctx, "Page.navigate", params{"url": url}, &result); err != nil {
		return fmt.Errorf("could not open %s: %w", url, err)
	}
	// These two leave something to see: a download, or an error status with no body.
	e := result.ErrorText
	if e != "" && e != "net::ERR_ABORTED" && e != "net::ERR_HTTP_RESPONSE_CODE_FAILURE" {
		return &refusal{fmt.Sprintf("could not open %s: %s", url, e)}
	}
	return nil
}

// show waits for the page to settle and returns its text from offset on.
func (t *tab) show(ctx context.Context, offset int) (string, error) {
	if err := t.settle(ctx); err != nil {
		return "", err
	}
	t.mu.Lock()
	popup := t.popup
	t.popup = ""
	t.mu.Unlock()
	// There is one tab, so what would open another opens here.
	if popup != "" && popup != "about:blank" {
		if err := errors.Join(t.navigate(ctx, popup), t.settle(ctx)); err != nil {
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
	lines := append(t.notes, "URL: "+plain.Clip(page.URL, 500), "Title: "+plain.Clip(page.Title, 200))
	t.notes = nil
	if t.status >= http.StatusBadRequest {
		lines = append(lines, fmt.Sprint("Status: ", t.status, " ", http.StatusText(t.status)))
	}
	lines = append(lines, "", page.Text[:min(len(page.Text), 4*pageLength)])
	if page.Next < page.Total {
		lines = append(lines, "", fmt.Sprintf("[%d more characters: read with offset %d]", page.Total-page.Next, page.Next))
	}
	return strings.ToValidUTF8(strings.Join(lines, "\n"), "\uFFFD"), nil
}

// remote is a JavaScript value in the page.
type remote struct {
	Value    json.RawMessage
	ObjectID string
}

// run calls a function of page.js and decodes what it returns.
func (t *tab) run(ctx context.Context, result any, function string, args ...any) error {
	value, err := t.evaluate(ctx, function, args, params{"returnByValue": true})
	// A navigation can take the document away in mid-call. Only calls that change nothing are safe to repeat.
	for tries := 0; tries < 5 && isInterrupted(err) && (function == "read" || function == "idle"); tries++ {
		value, err = t.evaluate(ctx, function, args, params{"returnByValue": true})
	}
	if err != nil || result == nil {
		return err
	}
	return json.Unmarshal(value.Value, result)
}

// interrupted is a call to the page that Chromium gave up.
type interrupted struct{ *refusal }

func (i interrupted) Unwrap() error { return i.refusal }

func isInterrupted(err error) bool {
	_, ok := errors.AsType[interrupted](err)
	return ok
}

// evaluate runs in a world of its own, where the page's scripts can neither see nor change ours.
func (t *tab) evaluate(ctx context.Context, function string, args []any, options params) (remote, error) {
	encoded, err := json.Marshal(append([]any{}, args...))
	if err != nil {
		return remote{}, err
	}
	var reply struct {
		ExecutionContextID int
		Result             remote
		ExceptionDetails   *struct {
			Exception struct{ Value, Description string }
		}
	}
	err = t.call(ctx, "Page.createIsolatedWorld", params{"frameId": t.frame, "worldName": "driver"}, &reply)
	if err == nil {
		options["expression"] = fmt.Sprintf("%s\nglobalThis.driver.%s(...%s)", pageScript, function, encoded)
		options["contextId"], options["userGesture"], options["awaitPromise"] = reply.ExecutionContextID, true, true
		err = t.call(ctx, "Runtime.evaluate", options, &reply)
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		return remote{}, interrupted{refused}
	}
	thrown := reply.ExceptionDetails
	if thrown != nil {
		return remote{}, &refusal{thrown.Exception.Value + thrown.Exception.Description}
	}
	return reply.Result, err
}
