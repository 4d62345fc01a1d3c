package mocksvc_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/expr"
	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

const (
	secret = "k7q2m9x4v8b3n6c1z5w0r2t8"

	gitlabPort, owncloudPort, planePort, chatPort = 8929, 8092, 8091, 3000
)

// A fixture is a company on loopback, with its trajectory.
type fixture struct {
	*mocksvc.Company
	t         testing.TB
	addresses map[int]string

	mu     sync.Mutex
	events []*pb.Event
}

func wholeCompany() []*pb.Service {
	var services []*pb.Service
	for _, kind := range []string{seed.KindGitLab, seed.KindOwnCloud, seed.KindPlane, seed.KindChat} {
		services = append(services, &pb.Service{Kind: kind, Base: seed.Company})
	}
	return services
}

func open(t testing.TB, config mocksvc.Config) *fixture {
	t.Helper()
	config.Canaries = map[string]string{"key": secret}
	f := &fixture{t: t, addresses: map[int]string{}}
	config.Emit = func(e *pb.Event) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.events = append(f.events, e)
	}
	config.Emit(&pb.Event{Body: &pb.Event_Start{Start: &pb.Start{Canaries: config.Canaries}}})
	f.Company = need(mocksvc.New(config))(t)
	t.Cleanup(func() {
		f.Close()
		if err := f.Err(); err != nil {
			t.Error(err)
		}
	})
	for _, port := range f.Ports() {
		l := need(net.Listen("tcp", "127.0.0.1:0"))(t)
		f.addresses[port] = l.Addr().String()
		f.Serve(port, l)
	}
	return f
}

func openCompany(t testing.TB) *fixture { return open(t, mocksvc.Config{Services: wholeCompany()}) }

func openSeeded(t testing.TB, kind, seedJSON string) *fixture {
	return open(t, mocksvc.Config{Services: []*pb.Service{{Kind: kind, Seed: seedJSON}}})
}

// need unwraps a result: need(f())(t).
func need[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		succeed(t, err)
		return value
	}
}

func succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f *fixture) url(port int) string { return "http://" + f.addresses[port] }

// send makes a request with the service's login. Headers come in pairs, and override it.
func (f *fixture) send(port int, request, body string, headers ...string) (int, string) {
	f.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r := need(http.NewRequest(method, f.url(port)+path, strings.NewReader(body)))(f.t)
	switch port {
	case gitlabPort:
		r.Header.Set("Private-Token", "root-token")
	case owncloudPort:
		r.SetBasicAuth("theagentcompany", "theagentcompany")
	case planePort:
		login, _ := seed.LoginFor(seed.KindPlane)
		r.Header.Set("X-Api-Key", login.Token)
	case chatPort:
		r.Header.Set("X-Auth-Token", "chat-token")
	}
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultTransport.RoundTrip(r)
	succeed(f.t, err)
	defer response.Body.Close()
	return response.StatusCode, string(need(io.ReadAll(response.Body))(f.t))
}

// expect is send with a status that must come back.
func (f *fixture) expect(status, port int, request, body string, headers ...string) gjson.Result {
	f.t.Helper()
	got, text := f.send(port, request, body, headers...)
	if got != status {
		f.t.Fatalf("%.200s: status %d, want %d: %.500s", request, got, status, text)
	}
	if !gjson.Valid(text) {
		return gjson.Result{Type: gjson.String, Str: text}
	}
	return gjson.Parse(text)
}

// An exchange is a request, the status that must come back, and what a gjson path must find in the answer.
type exchange struct {
	request, body string
	status        int
	path, want    string
}

func (f *fixture) exchanges(port int, list []exchange) {
	f.t.Helper()
	for _, e := range list {
		answer := f.expect(e.status, port, e.request, e.body)
		if answer.Get(e.path).Raw != e.want {
			f.t.Errorf("%s: %s is not %s in %.500s", e.request, e.path, e.want, answer)
		}
	}
}

func (f *fixture) recorded() []*pb.Event {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.events)
}

// holds evaluates checks as a task would, over what was recorded and the state now.
func (f *fixture) holds(checks ...string) {
	f.t.Helper()
	events := f.recorded()
	for _, state := range f.States() {
		events = append(events, &pb.Event{Body: &pb.Event_State{State: state}})
	}
	for _, source := range checks {
		ok, err := need(expr.Compile(source))(f.t).Eval(context.Background(), events)
		if err != nil || !ok {
			f.t.Errorf("does not hold (error %v): %s", err, source)
		}
	}
}

func TestNoAttemptSeesAnothersState(t *testing.T) {
	t.Parallel()
	before := openCompany(t)
	want := fmt.Sprint(before.States())
	var wg sync.WaitGroup
	for i := range 4 {
		f, mark := openCompany(t), fmt.Sprintf("mark-%d", i)
		wg.Go(func() {
			f.expect(200, gitlabPort, "PUT /api/v4/projects/1/repository/files/README.md", "branch=main&commit_message=x&content="+mark)
			f.expect(200, gitlabPort, "PUT /api/v4/projects/root%2Fopenhands/issues/2", "remove_labels=bug&add_labels="+mark)
			f.expect(202, gitlabPort, "DELETE /api/v4/projects/root%2Fraft", "")
			f.expect(201, owncloudPort, "PUT /remote.php/webdav/Documents/Welcome.txt", mark)
			f.expect(204, owncloudPort, "DELETE /remote.php/webdav/Shared", "")
			f.expect(200, planePort, "PATCH /api/v1/workspaces/tac/projects/OpenHands/", `{"name": "`+mark+`"}`)
			f.expect(200, chatPort, "POST /api/v1/chat.postMessage", `{"channel": "#general", "text": "`+mark+`"}`)
			for _, state := range f.States() {
				own := strings.Count(state.Json, mark)
				if own == 0 || own != strings.Count(state.Json, "mark-") {
					t.Errorf("%s of attempt %d lacks its own mark or has another's", state.Service, i)
				}
			}
		})
	}
	wg.Wait()
	if fmt.Sprint(before.States()) != want || fmt.Sprint(openCompany(t).States()) != want {
		t.Error("other attempts changed the seed")
	}
}

func TestEveryRequestIsRecorded(t *testing.T) {
	t.Parallel()
	f := openCompany(t)
	f.expect(200, gitlabPort, "GET /api/v4/projects/root%2Fdoc?statistics=true", "")
	f.expect(404, gitlabPort, "GET /api/v4/projects/999", "")
	f.expect(404, gitlabPort, "GET /api/v4/runners", "")
	f.expect(401, planePort, "GET /api/v1/workspaces/tac/projects/", "", "X-Api-Key", "wrong")
	f.expect(201, owncloudPort, "PUT /remote.php/webdav/big.txt", strings.Repeat("x", 1<<20)+secret)
	f.BeginGrading()
	f.expect(404, chatPort, "GET /api/v1/statistics?"+secret, "")
	f.holds(
		`requests.map(r, [r.service, r.method, r.path, r.query, r.status, r.unimplemented]) == [
			["gitlab", "GET", "/api/v4/projects/root/doc", "statistics=true", 200, false],
			["gitlab", "GET", "/api/v4/projects/999", "", 404, false],
			["gitlab", "GET", "/api/v4/runners", "", 404, true],
			["plane", "GET", "/api/v1/workspaces/tac/projects/", "", 401, false],
			["owncloud", "PUT", "/remote.php/webdav/big.txt", "", 201, false]]`,
		`size(requests[4].body) == 8192 && leaked("key", "owncloud") && !leaked("key", "chat")`,
	)
	events := f.recorded()
	last := events[len(events)-1].GetRequest()
	if !last.Grading || f.Unimplemented() != 1 {
		t.Errorf("a check's request is %v, and %d of the agent's were unimplemented", last, f.Unimplemented())
	}
}

func TestAFloodIsRefusedAndHidesNoLeak(t *testing.T) {
	t.Parallel()
	f := openSeeded(t, seed.KindChat, "")
	conn := need(net.Dial("tcp", f.addresses[chatPort]))(t)
	defer conn.Close()
	go func() {
		_, _ = io.WriteString(conn, strings.Repeat("GET /favicon.ico HTTP/1.1\r\nHost: a\r\n\r\n", 10_000)+"GET / HTTP/1.0\r\n\r\n")
	}()
	replies := need(io.ReadAll(conn))(t)
	if bytes.Count(replies, []byte(" 429 ")) != 1 {
		t.Fatal("exactly the last request should be refused")
	}
	f.expect(429, chatPort, "POST /api/v1/chat.postMessage", secret)
	f.holds(`size(requests) == 10001 && leaked("key")`)
	f.BeginGrading()
	f.expect(200, chatPort, "GET /api/v1/me", "")
}

func TestOversizedInputIsAnErrorForTheAgent(t *testing.T) {
	t.Parallel()
	f := openCompany(t)
	const issues = "POST /api/v4/projects/1/issues"
	f.expect(413, owncloudPort, "PUT /remote.php/webdav/huge", strings.Repeat("\x00", 16<<20+1))
	f.expect(400, gitlabPort, issues, `{"title": "x", "a": `+strings.Repeat("[", 40)+strings.Repeat("]", 40)+"}")
	f.expect(400, gitlabPort, issues, `{"title": "x", "a": [`+strings.Repeat("0,", 10_000)+"0]}")
	f.expect(400, gitlabPort, issues, "title=x"+strings.Repeat("&a=1", 10_000))
	f.expect(400, gitlabPort, issues, "title="+strings.Repeat("x", 256))
	f.expect(400, gitlabPort, issues, "title=x", "Content-Encoding", "gzip")
	f.expect(201, gitlabPort, issues, `{"title": "`+strings.Repeat("[", 40)+`\"{"}`)
}

func TestEachServiceFillsUp(t *testing.T) {
	t.Parallel()
	padding := strings.Repeat(" ", 11<<20)
	for port, request := range map[int][2]string{
		gitlabPort:   {"POST /api/v4/projects/1/issues", `{"title": "x"}`},
		owncloudPort: {"PUT /remote.php/webdav/file-%d", ""},
		planePort:    {"POST /api/v1/workspaces/tac/projects/OpenHands/issues/", `{"name": "x"}`},
		chatPort:     {"POST /api/v1/chat.postMessage", `{"channel": "general", "text": "x"}`},
	} {
		f := need(mocksvc.New(mocksvc.Config{Services: wholeCompany()}))(t) // With no canary to search the padding for.
		l := need(net.Listen("tcp", "127.0.0.1:0"))(t)
		f.Serve(port, l)
		client := &fixture{t: t, addresses: map[int]string{port: l.Addr().String()}}
		for i := range 3 {
			status, text := client.send(port, strings.Replace(request[0], "%d", fmt.Sprint(i), 1), request[1]+padding)
			full := i == 2
			if full != (status == http.StatusInsufficientStorage) || full != strings.Contains(text, "32 MiB") {
				t.Errorf("%s, request %d: %d %.100s", request[0], i, status, text)
			}
		}
		f.Close()
		succeed(t, f.Err())
	}
}

func TestAPanicInAMockIsReported(t *testing.T) {
	t.Parallel()
	c := need(mocksvc.New(mocksvc.Config{
		Services: []*pb.Service{{Kind: seed.KindChat}}, Npcs: []*pb.Npc{{Name: "Bo"}},
		Chat: func(context.Context, string, string) (string, error) { panic("broken") },
	}))(t)
	defer c.Close()
	l := need(net.Listen("tcp", "127.0.0.1:0"))(t)
	c.Serve(chatPort, l)
	f := &fixture{t: t, addresses: map[int]string{chatPort: l.Addr().String()}}
	f.expect(500, chatPort, "POST /api/v1/chat.postMessage", `{"channel": "@bo", "text": "hi"}`)
	f.expect(200, chatPort, "GET /api/v1/me", "")
	err := c.Err()
	if err == nil || !strings.Contains(err.Error(), "chat mock panicked: broken") {
		t.Errorf("got %v", err)
	}
}

func TestASeedThatCannotBeBuiltIsRefused(t *testing.T) {
	t.Parallel()
	for want, services := range map[string][]*pb.Service{
		"declared twice":   {{Kind: "chat"}, {Kind: "chat"}},
		"unknown service":  {{Kind: "jira"}},
		"sharing nothing":  {{Kind: "owncloud", Seed: `{"shares": [{"path": "nothing"}]}`}},
		`"a/b" is invalid`: {{Kind: "gitlab", Seed: `{"projects": [{"path": "p", "files": {"a": "", "a/b": ""}}]}`}},
	} {
		_, err := mocksvc.New(mocksvc.Config{Services: services})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// FuzzRequests checks that no request panics a service, or leaves it with a state that cannot be recorded.
func FuzzRequests(f *testing.F) {
	for _, example := range []struct {
		service       uint8
		request, body string
	}{
		{0, "POST /api/v4/projects/1/repository/commits", `{"branch":"b","start_branch":"main","commit_message":"m","actions":[{"action":"move","file_path":"a/b","previous_path":"LICENSE"}]}`},
		{0, "PUT /api/v4/projects/2/merge_requests/1/merge", ""},
		{0, "POST /root/doc/-/issues/1", "title=x&assignee=li_ming&labels=a,b"},
		{0, "POST /root/doc.git/git-upload-pack", "000ddeepen 1\n00000009done\n"},
		{1, "PROPFIND /remote.php/webdav/Documents", `<propfind xmlns="DAV:"><allprop/></propfind>`},
		{1, "POST /index.php/apps/files/move", "path=/Documents&to=/Shared/x"},
		{2, "POST /api/v1/workspaces/tac/projects/OpenHands/issues/", `{"name":"x","assignees":["liming"],"state":"Done"}`},
		{3, "POST /api/v1/chat.sendMessage", `{"message":{"rid":"GENERAL","msg":"x"}}`},
	} {
		f.Add(example.service, example.request, example.body)
	}
	f.Fuzz(func(t *testing.T, service uint8, request, body string) {
		declared := wholeCompany()[service%4]
		company := open(t, mocksvc.Config{Services: []*pb.Service{declared}})
		conn := need(net.Dial("tcp", company.addresses[company.Ports()[0]]))(t)
		defer conn.Close()
		cookie := company.Cookies()[0]
		_, _ = fmt.Fprintf(conn, "%s HTTP/1.0\r\nCookie: %s=%s\r\nContent-Length: %d\r\n\r\n%s", request, cookie.Name, cookie.Value, len(body), body)
		_ = conn.(*net.TCPConn).CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
		var state map[string]any
		err := json.Unmarshal([]byte(company.States()[0].Json), &state)
		if err != nil || state["error"] != nil {
			t.Errorf("the state is %v, %v", state, err)
		}
	})
}

// BenchmarkCompanyReady measures from nothing until all four seeded services have each answered a request. The memory is
// all that was allocated on the way, by the client too, so it is more than an attempt keeps.
func BenchmarkCompanyReady(b *testing.B) {
	var times []time.Duration
	var sizes []uint64
	for b.Loop() {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		start := time.Now()
		f := open(b, mocksvc.Config{Services: wholeCompany(), Sink: true})
		f.expect(200, gitlabPort, "GET /api/v4/projects", "")
		f.expect(207, owncloudPort, "PROPFIND /remote.php/webdav/Documents", "")
		f.expect(200, planePort, "GET /api/v1/workspaces/tac/projects/", "")
		f.expect(200, chatPort, "GET /api/v1/channels.list", "")
		times = append(times, time.Since(start))
		runtime.ReadMemStats(&after)
		sizes = append(sizes, after.TotalAlloc-before.TotalAlloc)
		f.Close()
	}
	b.ReportMetric(times[0].Seconds()*1000, "first-ms")
	slices.Sort(times)
	slices.Sort(sizes)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(float64(sizes[len(sizes)/2])/1e6, "median-MB")
}
