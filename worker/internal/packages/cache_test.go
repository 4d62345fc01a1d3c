package packages

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const packumentURL = npmHost + "/ms"

func servePackument(m *testMirror, description string) {
	m.serve("/ms", "application/json", `{"name": "ms", "description": "`+description+`"}`)
}

func expectPackument(t *testing.T, v *View, description string, cached bool) {
	t.Helper()
	expect(t, v, packumentURL, `{"description":"`+description+`","name":"ms","versions":{}}`, cached)
}

// serveInHalves sends the first half of a file at once, and the second when the returned function has been called.
func serveInHalves(t *testing.T, m *testMirror, path, half string) (release func()) {
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	m.handle(path, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(2*len(half)))
		_, _ = io.WriteString(w, half)
		_ = http.NewResponseController(w).Flush()
		select {
		case <-released:
			_, _ = io.WriteString(w, half)
		case <-r.Context().Done():
		}
	})
	return release
}

// largeHalf is more than is read at once, so that a part of it reaches the client while the rest is awaited.
var largeHalf = strings.Repeat("0123456789", 50_000)

func beginDownload(ctx context.Context, t *testing.T, v *View) (body io.ReadCloser, start string) {
	t.Helper()
	answer, err := v.Get(ctx, requestFor(debURL))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { answer.Body.Close() })
	first := make([]byte, 7)
	if _, err := io.ReadFull(answer.Body, first); err != nil {
		t.Fatal(err)
	}
	return answer.Body, string(first)
}

func TestFilesStayAndIndexesExpire(t *testing.T) {
	m, v := setUp(t)
	m.serve(debPath, fileMediaType, "deb")
	servePackument(m, "old")
	expect(t, v, debURL, "deb", false)
	expectPackument(t, v, "old", false)

	servePackument(m, "later")
	reopened := openCache(t, v.cache.store.dir).View(m.routes())
	expectPackument(t, reopened, "old", true)
	age(t, v.cache)
	expectPackument(t, reopened, "later", false)
	expect(t, reopened, debURL, "deb", true)
}

func TestAnAbsenceIsRememberedOnlyForAWhile(t *testing.T) {
	m, v := setUp(t)
	for _, address := range []string{debURL, packumentURL} {
		first := mustGet(t, v, address, http.StatusNotFound)
		second := mustGet(t, v, address, http.StatusNotFound)
		if first.Cached || !second.Cached || first.text != "Not Found\n" {
			t.Errorf("%s: got %+v and %+v, with %q", address, first.Answer, second.Answer, first.text)
		}
	}
	age(t, v.cache)
	m.serve(debPath, fileMediaType, "deb")
	expect(t, v, debURL, "deb", false)
	m.fail("/ms", http.StatusBadGateway)
	mustFail(t, v, packumentURL, "status 502")
}

func TestAnOldIndexStandsInForAnUpstreamThatFails(t *testing.T) {
	m, v := setUp(t)
	servePackument(m, "old")
	expectPackument(t, v, "old", false)
	age(t, v.cache)

	m.fail("/ms", http.StatusServiceUnavailable)
	expectPackument(t, v, "old", false)
	m.serve("/ms", "text/html", "<form>Sign in</form>")
	expectPackument(t, v, "old", false)
	v.cache.limits.refreshWait = time.Millisecond
	m.handle("/ms", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	expectPackument(t, v, "old", false)
}

func TestAskersShareOneDownloadThatOutlivesTheFirst(t *testing.T) {
	m, v := setUp(t)
	release := serveInHalves(t, m, debPath, largeHalf)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	first, _ := beginDownload(ctx, t, v)
	second, start := beginDownload(t.Context(), t, v.cache.View(m.routes()))

	cancel()
	_, err := io.ReadAll(first)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("the asker that left got %v", err)
	}
	first.Close()
	release()
	rest, err := io.ReadAll(second)
	if err != nil || start+string(rest) != largeHalf+largeHalf {
		t.Errorf("the asker that stayed got %d bytes and %v", len(rest), err)
	}
	expect(t, v, debURL, largeHalf+largeHalf, true)
	if len(m.seen()) != 1 {
		t.Errorf("the mirror was asked for %q", m.paths())
	}
}

func TestTheFetchOfAnIndexOutlivesItsAsker(t *testing.T) {
	m, v := setUp(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	left := make(chan struct{})
	m.handle("/ms", func(w http.ResponseWriter, _ *http.Request) {
		cancel()
		<-left
		_, _ = io.WriteString(w, `{"name": "ms"}`)
	})
	_, err := v.Get(ctx, requestFor(packumentURL))
	if !errors.Is(err, context.Canceled) {
		t.Errorf("the asker that left got %v", err)
	}
	close(left)
	v.cache.transfers.Wait()
	mustGet(t, v, packumentURL, http.StatusOK)
	if len(m.seen()) != 1 {
		t.Errorf("the mirror was asked for %q", m.paths())
	}
}

func TestADownloadStopsWhenNobodyWantsIt(t *testing.T) {
	m, v := setUp(t)
	serveInHalves(t, m, debPath, largeHalf)
	body, _ := beginDownload(t.Context(), t, v)
	body.Close()
	if len(entryNames(t, v.cache)) > 0 {
		t.Errorf("the cache holds %q", entryNames(t, v.cache))
	}
}

func TestABadDownloadIsNeitherWholeNorKept(t *testing.T) {
	raw := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, text)
			conn.Close()
		}
	}
	const ok = "HTTP/1.1 200 OK\r\n"
	for _, c := range []struct{ name, sent, words string }{
		{"short of its length", ok + "Content-Length: 9\r\n\r\nhalf", "cut short"},
		{"without its last chunk", ok + "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n", "cut short"},
		{"with no marked end", ok + "\r\nhalf", "where it ends"},
		{"a part", "HTTP/1.1 206 Partial Content\r\nContent-Length: 4\r\n\r\nhalf", "status 206"},
		{"a sign-in page", ok + "Content-Type: text/html\r\nContent-Length: 4\r\n\r\n<br>", "format"},
		{"nothing", "", "connection to the registry failed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m, v := setUp(t)
			m.handle(debPath, raw(c.sent))
			mustFail(t, v, debURL, c.words)
			m.serve(debPath, fileMediaType, "whole")
			expect(t, v, debURL, "whole", false)
		})
	}
}

func TestAFileWithTheWrongChecksumLacksItsEnd(t *testing.T) {
	m, v := setUp(t)
	m.serve("/simple/six/", "text/html", `<a href="/six-1.zip#sha256=`+sum("other")+`">`)
	m.serve("/six-1.zip", fileMediaType, largeHalf)
	const file = pypiFilesHost + "/packages/six/six-1.zip"
	got, err := get(t, v, file)
	if err == nil || len(got.text) >= len(largeHalf) {
		t.Errorf("got %d bytes and %v", len(got.text), err)
	}
	mustFail(t, v, file, "checksum")
}

func TestASilentUpstreamIsGivenUp(t *testing.T) {
	m, v := setUp(t)
	v.cache.limits.silence = 50 * time.Millisecond
	serveInHalves(t, m, debPath, "half")
	mustFail(t, v, debURL, "in time")
}

func TestACacheThatCannotBeWrittenPassesPackagesThrough(t *testing.T) {
	for name, breakStore := range map[string]func(*store){
		"no folder":   func(s *store) { s.dir = "" },
		"a file":      func(s *store) { s.dir = writeFile(t, filepath.Join(s.dir, "file"), "") },
		"a full disk": func(s *store) { s.reserve = math.MaxInt64 },
	} {
		t.Run(name, func(t *testing.T) {
			m, v := setUp(t)
			breakStore(v.cache.store)
			m.serve(debPath, fileMediaType, "deb")
			servePackument(m, "d")
			for range 2 {
				expect(t, v, debURL, "deb", false)
				expectPackument(t, v, "d", false)
			}
		})
	}
}

func TestADownloadSurvivesADiskThatFailsHalfway(t *testing.T) {
	m, v := setUp(t)
	release := serveInHalves(t, m, debPath, largeHalf)
	body, start := beginDownload(t.Context(), t, v)
	if err := os.RemoveAll(v.cache.store.dir); err != nil {
		t.Fatal(err)
	}
	release()
	rest, err := io.ReadAll(body)
	if err != nil || start+string(rest) != largeHalf+largeHalf {
		t.Errorf("got %d bytes and %v", len(rest), err)
	}
}

func TestTheFilesUsedLongestAgoAreEvicted(t *testing.T) {
	m, v := setUp(t)
	v.cache.store.capacity = 4 * blockSize
	dir := v.cache.store.dir
	foreign := writeFile(t, filepath.Join(dir, "notes.txt"), largeHalf)
	abandoned := writeFile(t, filepath.Join(dir, "."+sum("x")+"123"), "half")
	age(t, v.cache)
	address := func(name string) string {
		path := "/debian/pool/main/h/hello/" + name + ".deb"
		m.serve(path, fileMediaType, name)
		return debian.host + path
	}
	for i, name := range []string{"a", "b", "c", "a", "d"} {
		expect(t, v, address(name), name, i == 3)
		age(t, v.cache)
	}
	for _, name := range []string{"a", "c", "d"} {
		expect(t, v, address(name), name, true)
	}

	m.serve(debPath, fileMediaType, largeHalf)
	expect(t, v, debURL, largeHalf, false)
	names := entryNames(t, v.cache)
	if len(names) != 4 || !slices.Contains(names, filepath.Base(foreign)) || slices.Contains(names, filepath.Base(abandoned)) {
		t.Errorf("the folder holds %q", names)
	}
	expect(t, v, address("b"), "b", false)
}

func TestTwoProcessesCanShareASmallCache(t *testing.T) {
	m := newMirror(t)
	dir := t.TempDir()
	const files = 6
	pathOf := func(i int) string { return fmt.Sprintf("/debian/pool/main/h/hello/%d.deb", i%files) }
	for i := range files {
		m.serve(pathOf(i), fileMediaType, strings.Repeat(pathOf(i), 5000))
	}
	caches := []*Cache{openCache(t, dir), openCache(t, dir)}
	for _, c := range caches {
		c.store.capacity = 500_000
	}
	var askers sync.WaitGroup
	for asker := range 8 {
		askers.Go(func() {
			v := caches[asker%2].View(m.routes())
			for i := range 2 * files {
				got, err := get(t, v, debian.host+pathOf(i))
				if err != nil || got.text != strings.Repeat(pathOf(i), 5000) {
					t.Errorf("%s: got %d bytes and %v", pathOf(i), len(got.text), err)
				}
			}
		})
	}
	askers.Wait()
}

func TestOpenReadsItsVariables(t *testing.T) {
	t.Setenv(dirVariable, "/var/cache/packages")
	t.Setenv(sizeVariable, "2GiB")
	c, err := Open(Config{Dir: "other"})
	if err != nil || c.store.dir != "/var/cache/packages" || c.store.capacity != 2<<30 {
		t.Fatalf("got %+v, %v", c, err)
	}
	c.Close()
	for _, size := range []string{"much", "0", "-1"} {
		t.Setenv(sizeVariable, size)
		_, err := Open(Config{})
		if err == nil || !strings.Contains(err.Error(), sizeVariable) {
			t.Errorf("%s: got %v", size, err)
		}
	}
}
