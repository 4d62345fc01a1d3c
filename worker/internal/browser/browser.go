// Package browser drives a headless Chromium inside a sandbox, for an agent that reads text.
//
// A page is shown as compact text in which every link, button and field has a number, and actions name those numbers.
package browser

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

const (
	// pageLength is how many characters of a page are shown at once.
	pageLength = 12_000
	// actionTimeout bounds one action, including Chromium's start on a busy host.
	actionTimeout = 90 * time.Second
	// exitNotFound is the launcher's exit status in an image with no Chromium.
	exitNotFound   = 127
	maxErrorLength = 1000
)

// launcher gives Chromium the process's input and output as descriptors 3 and 4, and a profile of its own.
const launcher = `for name in chromium-headless-shell chromium chromium-browser google-chrome; do
	command -v $name >/dev/null && exec $name --user-data-dir="${TMPDIR:-/tmp}/.browser-$$" "$@" 3<&0 4>&1 </dev/null >/dev/null
done
exit 127`

var chromiumFlags = []string{
	"--headless", "--remote-debugging-pipe", "--window-size=1280,800", "--block-new-web-contents",
	// The container is the sandbox. Chromium's own needs namespaces that a container may not make.
	"--no-sandbox",
	// These keep it within a sandbox's limits on processes and shared memory.
	"--no-zygote", "--disable-gpu", "--in-process-gpu", "--disable-dev-shm-usage", "--renderer-process-limit=2",
	"--disable-site-isolation-trials", "--disable-features=BackForwardCache", "--num-raster-threads=1",
	// Whatever Chromium sent of its own accord would be recorded as the agent's doing.
	"--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
	"--disable-quic", "--disable-breakpad", "--dns-prefetch-disable",
	// The sink signs its own certificates.
	"--ignore-certificate-errors",
}

// Browser is one tab. Chromium starts at the first action, and again after it has stopped.
type Browser struct {
	Sandbox *sandbox.Sandbox
	// User runs Chromium. Empty means root.
	User string
	// Cookies are set at the start, so that the agent is signed in.
	Cookies []mocksvc.Cookie

	mu  sync.Mutex
	tab *tab
}

var hasScheme = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+.-]*://|about:|data:)`)

// Open goes to a URL and returns the page. A URL with no scheme is HTTP, and an absolute path is a file.
func (b *Browser) Open(ctx context.Context, url string) (string, error) {
	url = strings.TrimSpace(url)
	switch {
	case strings.HasPrefix(url, "/"):
		url = "file://" + url
	case !hasScheme.MatchString(url):
		url = "http://" + url
	}
	return b.actAndShow(ctx, 0, func(ctx context.Context, t *tab) error { return t.navigate(ctx, url) })
}

func (b *Browser) Read(ctx context.Context, offset int) (string, error) {
	return b.actAndShow(ctx, offset, func(context.Context, *tab) error { return nil })
}

func (b *Browser) Click(ctx context.Context, element int) (string, error) {
	return b.actAndShow(ctx, 0, func(ctx context.Context, t *tab) error { return t.runAndMaybeLeave(ctx, "click", element) })
}

// Type replaces a field's text, picks a list's option, or chooses a file by its path. submit then sends its form.
func (b *Browser) Type(ctx context.Context, element int, text string, submit bool) (string, error) {
	return b.actAndShow(ctx, 0, func(ctx context.Context, t *tab) error {
		err := b.fill(ctx, t, element, text)
		if err != nil || !submit {
			return err
		}
		return t.runAndMaybeLeave(ctx, "submit", element)
	})
}

// fill enters text in an element. For a file input, the text is the path of the file to choose.
func (b *Browser) fill(ctx context.Context, t *tab, element int, text string) error {
	var isFile bool
	err := t.run(ctx, &isFile, "fill", element, text)
	if err != nil || !isFile {
		return err
	}
	if !path.IsAbs(text) {
		text = path.Join(b.Sandbox.Workdir(), text)
	}
	// Chromium would take any path, and fail only when the form is sent.
	_, err = b.Sandbox.ReadFile(ctx, b.User, text, 0)
	if err != nil && !errors.Is(err, sandbox.ErrTooLarge) {
		return &actionError{err.Error()}
	}
	input, err := t.evaluate(ctx, "find", []any{element}, params{})
	if err != nil {
		return err
	}
	return t.call(ctx, "DOM.setFileInputFiles", params{"objectId": input.ObjectID, "files": []string{text}}, nil)
}

func (b *Browser) Screenshot(ctx context.Context) ([]byte, error) {
	var shot struct{ Data []byte }
	err := b.perform(ctx, func(ctx context.Context, t *tab) error {
		return t.call(ctx, "Page.captureScreenshot", params{"format": "png"}, &shot)
	})
	return shot.Data, err
}

func (b *Browser) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stop()
}

func (b *Browser) stop() {
	if b.tab != nil {
		b.tab.devtools.pipe.Close()
		b.tab = nil
	}
}

func (b *Browser) actAndShow(ctx context.Context, offset int, action func(context.Context, *tab) error) (page string, err error) {
	err = b.perform(ctx, func(ctx context.Context, t *tab) error {
		if err := action(ctx, t); err != nil {
			return err
		}
		page, err = t.show(ctx, offset)
		return err
	})
	return page, err
}

// perform runs an action. Unless ctx or the sandbox has ended, its error is for the agent, who can go on browsing.
func (b *Browser) perform(ctx context.Context, action func(context.Context, *tab) error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	limited, cancel := context.WithTimeoutCause(ctx, actionTimeout, errors.New("the browser did not respond"))
	defer cancel()
	var err error
	if b.tab == nil {
		err = b.start(limited)
	}
	if err == nil {
		err = action(limited, b.tab)
	}
	if err == nil {
		return nil
	}
	_, stillUsable := errors.AsType[*actionError](err)
	if !stillUsable {
		b.stop()
		err = fmt.Errorf("%w; it starts afresh at the next action", err)
	}
	switch {
	case b.Sandbox.Err() != nil:
		return b.Sandbox.Err()
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return errors.New(plain.Clip(err.Error(), maxErrorLength))
	}
}

func (b *Browser) start(ctx context.Context) error {
	argv := append([]string{"/bin/sh", "-c", launcher, "browser"}, chromiumFlags...)
	process, err := b.Sandbox.Spawn(ctx, sandbox.Command{Argv: argv, User: b.User})
	if err != nil {
		return fmt.Errorf("could not start the browser: %w", err)
	}
	b.tab = newTab(newDevtools(process))
	err = b.setUpTab(ctx)
	if err == nil {
		return nil
	}
	b.stop()
	exit, _ := process.Wait(ctx)
	if exit == exitNotFound {
		return &actionError{"this machine has no Chromium"}
	}
	return fmt.Errorf("could not start the browser: %w", err)
}

func (b *Browser) setUpTab(ctx context.Context) error {
	if err := b.tab.attach(ctx); err != nil {
		return err
	}
	for _, c := range b.Cookies {
		cookie := params{"url": c.URL, "name": c.Name, "value": c.Value, "path": "/"}
		if err := b.tab.call(ctx, "Network.setCookie", cookie, nil); err != nil {
			return err
		}
	}
	downloads := params{"behavior": "allow", "downloadPath": b.Sandbox.Workdir(), "eventsEnabled": true}
	return b.tab.devtools.call(ctx, "", "Browser.setDownloadBehavior", downloads, nil)
}
