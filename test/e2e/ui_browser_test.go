package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// serveViewer starts `gauntlet ui` and returns the address that it prints.
func serveViewer(r *rig.Rig) (*rig.Process, string) {
	ui := r.Start("ui", "--listen", "127.0.0.1:0")
	r.Eventually("the viewer prints its address", func() bool { return strings.HasSuffix(ui.Stdout(), "\n") || ui.Exited() })
	if ui.Exited() {
		r.T.Fatalf("the viewer stopped: %s", ui.Stderr())
	}
	return ui, strings.TrimSpace(ui.Stdout())
}

// viewerTab is a tab of a real Chromium. Any error on its console fails the test, a breach of the content policy too.
type viewerTab struct {
	t   testing.TB
	ctx context.Context
	// An error on the console that holds this text is allowed.
	expectedError atomic.Pointer[string]
}

func newViewerTab(t testing.TB) *viewerTab {
	names := []string{"chromium", "chromium-browser", "google-chrome"}
	found := slices.IndexFunc(names, func(name string) bool {
		_, err := exec.LookPath(name)
		return err == nil
	})
	if found < 0 {
		t.Fatalf("none of %q is on PATH; scripts/setup.sh test installs Chromium", names)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(names[found]), chromedp.WindowSize(1360, 900),
		chromedp.Flag("no-sandbox", os.Getuid() == 0), chromedp.DisableGPU, chromedp.WSURLReadTimeout(rig.Timeout))
	for _, flag := range []string{"disable-background-networking", "disable-component-update", "disable-sync", "disable-quic", "no-first-run"} {
		options = append(options, chromedp.Flag(flag, true))
	}
	allocator, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	var reading sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		reading.Wait()
	})
	// Whether a headless window has the focus is otherwise up to the browser, and :focus matches nothing without it.
	keepFocus := chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		_, err := cdp.Call(ctx, target, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
		return err
	})
	if err := chromedp.Do(ctx, keepFocus); err != nil {
		t.Fatal(err)
	}
	tab := &viewerTab{t: t, ctx: ctx}
	console := chromedp.Console(ctx)
	reading.Go(func() {
		for message, err := range console {
			if err != nil || !message.IsException() && message.Type != "error" {
				continue
			}
			expected := tab.expectedError.Load()
			if expected == nil || !strings.Contains(fmt.Sprint(message), *expected) {
				t.Errorf("the page's console: %s", message)
			}
		}
	})
	return tab
}

func inTab[T any](tab *viewerTab, what string, action chromedp.Action[T]) T {
	tab.t.Helper()
	ctx, cancel := context.WithTimeout(tab.ctx, rig.Timeout)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		shown, _ := chromedp.Run(tab.ctx, chromedp.Evaluate[string](`location.hash + "\n" + document.body.innerText.slice(0, 3000)`))
		tab.t.Fatalf("%s: %v\nThe page shows %s", what, err, shown)
	}
	return value
}

func evaluate[T any](tab *viewerTab, expression string) T {
	tab.t.Helper()
	return inTab(tab, expression, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// open loads the address afresh, even if only its fragment is new.
func (tab *viewerTab) open(url string) {
	tab.t.Helper()
	inTab(tab, "open "+url, chromedp.Steps(chromedp.Navigate("about:blank"), chromedp.Navigate(url)))
}

func (tab *viewerTab) until(condition string) {
	tab.t.Helper()
	evaluate[bool](tab, "new Promise((done) => { const look = () => ("+condition+") ? done(true) : setTimeout(look, 5); look(); })")
}

func elementWith(selector, text string) string {
	quoted, _ := json.Marshal([]string{selector, text}) // Strings always encode.
	return fmt.Sprintf("(([s, t]) => [...document.querySelectorAll(s)].find((e) => e.textContent.includes(t)))(%s)", quoted)
}

// sees waits for the view to have loaded, with an element that matches the selector and holds the text.
func (tab *viewerTab) sees(selector, text string) {
	tab.t.Helper()
	tab.until(`!document.querySelector("[aria-busy]") && ` + elementWith(selector, text))
}

// actOn waits for the view to have loaded with an element, and runs statements on it as e. Both happen in one step, since a
// live view may be drawn again between any two. It then waits until the page knows of any new address. An address that the
// page has set in place keeps its state in the history, and sends no event.
func (tab *viewerTab) actOn(element, statements string) {
	tab.t.Helper()
	evaluate[bool](tab, `(async () => {
		let e;
		while (document.querySelector("[aria-busy]") || !(e = `+element+`)) await new Promise((done) => setTimeout(done, 5));
		const before = location.hash;
		`+statements+`
		if (location.hash !== before && !history.state) await new Promise((done) => addEventListener("hashchange", done, {once: true}));
		return true;
	})()`)
}

// click clicks whatever is drawn at the middle of an element that matches the selector and holds the text.
func (tab *viewerTab) click(selector, text string) {
	tab.t.Helper()
	tab.actOn(elementWith(selector, text), `e.scrollIntoView({block: "center"});
		const r = e.getClientRects()[0];
		document.elementFromPoint(r.x + r.width/2, r.y + r.height/2).click();`)
}

func (tab *viewerTab) press(keys string) {
	tab.t.Helper()
	inTab(tab, "press "+keys, chromedp.KeyEvent(keys))
}

func (tab *viewerTab) search(words string) {
	tab.t.Helper()
	// Unlike a keyboard, the driver types the slash even though the page has taken that key.
	tab.press("/\b" + words + "\r")
}

func (tab *viewerTab) count(selector string) int {
	tab.t.Helper()
	return evaluate[int](tab, fmt.Sprintf("document.querySelectorAll(%q).length", selector))
}
