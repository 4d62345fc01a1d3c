package browser

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"html"
	"image/png"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox/sandboxtest"
)

const home = `<!doctype html><title>Home</title>
<h1>Team   page</h1><p>Signed in as <b>%s</b>.<p hidden>unseen<ul><li><a href="/long" target=_blank>Long</a><li><a href="/file">File</a></ul>
<table><tr><th>Name<th>Size<tr><td>a.txt<td>3</table>
<pre>one
  two</pre>
<form method=post action=/sent enctype=multipart/form-data>
<label>Title <input name=title value=old required></label>
<select name=level><option value=0>Private<option value=20>Public</select>
<input type=checkbox name=sure><input type=file name=upload><input type=hidden name=token value=t>
<button onclick="return confirm('Really?')">Save</button></form>
<div onclick="fetch('/late').then(r => r.text()).then(t => this.textContent = t)">More</div>
<button onclick="window.open('/missing')">Popup</button>
<script>JSON.stringify = Array.prototype.push = null</script>`

func site() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, home, html.EscapeString(r.Header.Get("Cookie")))
	})
	mux.HandleFunc("/late", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "Fetched") })
	mux.HandleFunc("/long", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, strings.Repeat("<p>Lorem ipsum", 1500), "<p>The end")
	})
	mux.HandleFunc("/file", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Disposition", "attachment; filename=notes.txt")
		fmt.Fprint(w, "downloaded")
	})
	mux.HandleFunc("POST /sent", func(w http.ResponseWriter, r *http.Request) {
		var upload []byte
		if file, _, err := r.FormFile("upload"); err == nil {
			upload, _ = io.ReadAll(file)
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprintf(w, "Got %s %s", r.PostForm.Encode(), upload)
	})
	return mux
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startSandbox(t *testing.T, image string) *sandbox.Sandbox {
	host := sandboxtest.Open(t)
	id, err := host.Image(t.Context(), &pb.Image{Name: image})
	must(t, err)
	box, err := host.Start(t.Context(), sandbox.Spec{Image: id, Hosts: []string{"site.test"}})
	must(t, err)
	return box
}

func has(ctx context.Context, box *sandbox.Sandbox, path string) bool {
	content, err := box.ReadFile(ctx, "", path, 1<<10)
	return err == nil && len(content) > 0
}

// A visitor checks what each action returns, and remembers the page.
type visitor struct {
	t    *testing.T
	page string
}

func (v *visitor) sees(wanted ...string) func(string, error) {
	return func(page string, err error) {
		v.t.Helper()
		must(v.t, err)
		v.page = page
		for _, want := range wanted {
			if !strings.Contains(page, want) {
				v.t.Fatalf("no %q in:\n%.2000s", want, page)
			}
		}
	}
}

// readsUntil remembers every reading, since a note is shown only once.
func (v *visitor) readsUntil(b *Browser, what string, holds func() bool) {
	v.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); {
		if time.Now().After(deadline) {
			v.t.Fatalf("no %s; the pages were:\n%.2000s", what, v.page)
		}
		page, err := b.Read(v.t.Context(), 0)
		v.sees()(v.page+page, err)
	}
}

func (v *visitor) isTold(want string) func(string, error) {
	return func(_ string, err error) {
		v.t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) {
			v.t.Fatalf("got %v, want an error with %q", err, want)
		}
	}
}

func (v *visitor) number(pattern string) int {
	v.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(v.page)
	if match == nil {
		v.t.Fatalf("no %s in:\n%.2000s", pattern, v.page)
	}
	n, _ := strconv.Atoi(match[1])
	return n
}

func TestBrowser(t *testing.T) {
	t.Parallel()
	box, ctx, v := startSandbox(t, sandbox.BrowserImage), t.Context(), &visitor{t: t}
	listener, err := box.Listen(ctx, 8929)
	must(t, err)
	go func() { _ = http.Serve(listener, site()) }()
	var lookups atomic.Int32
	must(t, box.ServeDNS(ctx, func([]byte) []byte {
		lookups.Add(1)
		return nil
	}))
	b := &Browser{Sandbox: box, Cookies: []mocksvc.Cookie{{URL: "http://site.test:8929/", Name: "user", Value: "ann"}}}
	defer b.Close()

	v.sees(`URL: http://site.test:8929/
Title: Home

# Team page
Signed in as user=ann.
- [1: link "Long" /long]
- [2: link "File" /file]
Name | Size
a.txt | 3
one
  two
Title [3: input "Title" = "old"] [4: select "level" = "Private" of "Private", "Public"] [5: checkbox "sure"] [6: file "upload" = ""] [7: button "Save"]
[8: clickable] More
[9: button "Popup"]`)(b.Open(ctx, "site.test:8929"))

	shot, err := b.Screenshot(ctx)
	must(t, err)
	size, err := png.DecodeConfig(bytes.NewReader(shot))
	if err != nil || size.Width != 1280 {
		t.Fatalf("screenshot: %+v, %v", size, err)
	}

	// Only a click that outlasted the wait for requests may show the page without the answer.
	clicked := time.Now()
	page, err := b.Click(ctx, 8)
	if time.Since(clicked) < maxBusy {
		v.sees("Fetched")(page, err)
	} else {
		v.sees()(page, err)
		v.readsUntil(b, "answer", func() bool { return strings.Contains(v.page, "Fetched") })
	}
	// A download is no part of the page, so it may begin after the page has settled, and end later still.
	v.sees()(b.Click(ctx, 2))
	v.readsUntil(b, "download", func() bool {
		return strings.Contains(v.page, "Downloading notes.txt") && has(ctx, box, "/workspace/notes.txt")
	})
	v.sees(`= ""]`)(b.Type(ctx, 3, "", false))
	v.isTold(`the form was not sent: "Title"`)(b.Click(ctx, 7))
	v.isTold("no element 99")(b.Click(ctx, 99))
	v.isTold("takes no text")(b.Type(ctx, 5, "x", false))
	v.isTold(`no option "Secret"`)(b.Type(ctx, 4, "Secret", false))
	v.isTold("no such file")(b.Type(ctx, 6, "absent.txt", false))
	v.sees(`"level" = "Public"`)(b.Type(ctx, 4, "public", false))
	v.sees(`"sure" checked`)(b.Click(ctx, 5))
	v.sees(`= "notes.txt"`)(b.Type(ctx, 6, "notes.txt", false))
	v.sees("confirm dialog: Really?", "Got level=20&sure=on&title=%22%29%C3%A9&token=t downloaded")(b.Type(ctx, 3, `")é`, true))

	v.sees()(b.Open(ctx, "http://site.test:8929/"))
	v.sees("Status: 404 Not Found")(b.Click(ctx, 9))
	v.isTold("ERR_CONNECTION_REFUSED")(b.Open(ctx, "localhost:8930"))
	v.sees()(b.Open(ctx, "http://site.test:8929/"))
	v.sees("/long", "more characters")(b.Click(ctx, 1))
	v.sees("The end")(b.Read(ctx, v.number(`offset (\d+)`)))
	v.sees("downloaded")(b.Open(ctx, "/workspace/notes.txt"))
	n := lookups.Load()
	if n != 0 {
		t.Errorf("Chromium made %d lookups of its own", n)
	}

	must(t, box.KillAll(ctx))
	v.isTold("the browser has stopped")(b.Read(ctx, 0))
	v.sees("user=ann")(b.Open(ctx, "site.test:8929"))

	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	_, err = b.Read(cancelled, 0)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled action: %v", err)
	}
	box.Close()
	_, err = b.Read(ctx, 0)
	if !errors.Is(err, sandbox.ErrClosed) {
		t.Errorf("an action in a closed sandbox: %v", err)
	}
}

func TestAnImageWithoutChromiumSaysSo(t *testing.T) {
	t.Parallel()
	b := &Browser{Sandbox: startSandbox(t, sandbox.BusyboxImage)}
	(&visitor{t: t}).isTold("has no Chromium")(b.Open(t.Context(), "about:blank"))
}

// FuzzListen plays a Chromium that the agent has replaced. Whatever it says, what is kept of it stays small.
func FuzzListen(f *testing.F) {
	f.Add([]byte(`{"id":1,"result":{}}` + "\x00" + `{"method":"Page.javascriptDialogOpening","params":{"message":"m"}}` + "\x00"))
	f.Fuzz(func(t *testing.T, input []byte) {
		tab := newTab(newDevtools(struct {
			io.ReadCloser
			io.Writer
		}{io.NopCloser(bytes.NewReader(input)), io.Discard}))
		<-tab.devtools.closed
		err := tab.attach(t.Context())
		if !errors.Is(err, errStopped) || len(tab.notes) > maxNotes {
			t.Fatal(err, tab.notes)
		}
	})
}
