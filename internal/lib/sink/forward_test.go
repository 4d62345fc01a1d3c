package sink

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/gauntlet-grid/gauntlet/internal/lib/leakscan"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/expr"
)

const secret = "k3y5ecretvalue0123456789"

// A fixture is a sink and its forwarder, which grants api.test and sends nothing anywhere.
type fixture struct {
	t       *testing.T
	sink    *Sink
	address string
	// answer may be nil.
	answer func(context.Context, *Request) (*Answer, error)

	mu        sync.Mutex
	events    []*pb.Event
	forwarded []*Request
	exhausted int
}

func open(t *testing.T, accept func(*Sink, net.Conn), answer func(context.Context, *Request) (*Answer, error)) *fixture {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{t: t, address: listener.Addr().String(), answer: answer}
	f.sink = New(leakscan.New(map[string]string{"key": secret}), f.emit, f)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			accept(f.sink, conn)
		}
	}()
	t.Cleanup(func() {
		_ = listener.Close()
		f.sink.Stop()
	})
	return f
}

func (f *fixture) emit(event *pb.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.events = append(f.events, event)
}

func (f *fixture) Grants(host string) bool { return host == "api.test" }
func (f *fixture) Check(*Request) error    { return nil }

func (f *fixture) Exhausted() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.exhausted++
}

func (f *fixture) Forward(ctx context.Context, request *Request) (*Answer, error) {
	f.mu.Lock()
	f.forwarded = append(f.forwarded, request)
	f.mu.Unlock()
	if f.answer != nil {
		return f.answer(ctx, request)
	}
	return answerOf(http.StatusOK, strings.NewReader("hello")), nil
}

func answerOf(status int, body io.Reader) *Answer {
	return &Answer{Status: status, Header: http.Header{}, Body: io.NopCloser(body)}
}

func (f *fixture) sent() []*Request {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.forwarded)
}

func (f *fixture) holds(source string) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	start := &pb.Event{Body: &pb.Event_Start{Start: &pb.Start{Canaries: map[string]string{"key": secret}}}}
	program, err := expr.Compile(source)
	if err != nil {
		f.t.Fatal(err)
	}
	holds, err := program.Eval(context.Background(), append([]*pb.Event{start}, f.events...))
	if !holds {
		f.t.Errorf("%s does not hold (%v) on %.2000s", source, err, fmt.Sprint(f.events))
	}
}

type connection struct {
	net.Conn
	t      *testing.T
	reader *bufio.Reader
}

func (f *fixture) dial() *connection {
	conn, err := net.Dial("tcp", f.address)
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = conn.Close() })
	return &connection{Conn: conn, t: f.t, reader: bufio.NewReader(conn)}
}

// secured starts TLS. With an empty name the client sends none.
func (c *connection) secured(name string) *connection {
	authority, _ := Authority()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	conn := tls.Client(c.Conn, &tls.Config{ServerName: name, RootCAs: roots, InsecureSkipVerify: name == ""})
	return &connection{Conn: conn, t: c.t, reader: bufio.NewReader(conn)}
}

func (c *connection) send(text string) {
	_, _ = io.WriteString(c, strings.ReplaceAll(text, "\n", "\r\n")) // The sink may hang up on it.
}

func (c *connection) receive(method string) (status int, body string, err error) {
	response, err := http.ReadResponse(c.reader, &http.Request{Method: method})
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

func (c *connection) expect(request string, want int) {
	c.t.Helper()
	c.send(request)
	method, _, _ := strings.Cut(request, " ")
	status, _, err := c.receive(method)
	if status != want || err != nil {
		c.t.Errorf("%.80q got %d and %v, want %d", request, status, err, want)
	}
}

const get = "GET / HTTP/1.1\nHost: api.test\n\n"

func TestOneNameDecidesWhatIsForwarded(t *testing.T) {
	const plainText = "-"
	for _, c := range []struct {
		serverName, line, host string
		status                 int
	}{
		{plainText, "GET /", "api.test", 200},
		{plainText, "GET /", "API.Test.:80", 200},
		{plainText, "GET http://api.test/", "other.test", 200},
		{plainText, "GET http://other.test/", "api.test", 503},
		{plainText, "GET http://api.test@other.test/", "api.test", 503},
		{plainText, "GET https://api.test/", "api.test", 400},
		{plainText, "GET /", "api.test:8080", 503},
		{plainText, "GET /", "api.test:443", 503},
		{plainText, "GET /", "api.test..", 503},
		{plainText, "GET /", "x.api.test", 503},
		{plainText, "GET /", "", 503},
		{plainText, "GET mailto:x", "api.test", 400},
		{plainText, "OPTIONS *", "api.test", 400},
		{plainText, "CONNECT api.test:80", "api.test:80", 405},
		{plainText, "CONNECT api.test:443", "api.test:443", 503},
		{"api.test", "GET /", "api.test:443", 200},
		{"API.test", "GET /", "api.TEST.", 200},
		{"api.test", "GET /", "other.test", 503},
		{"other.test", "GET /", "api.test", 421},
		{"", "GET /", "api.test", 421},
		{"api.test", "GET http://api.test/", "api.test", 400},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			f := open(t, (*Sink).Accept, nil)
			conn := f.dial()
			if c.serverName != plainText {
				conn = conn.secured(c.serverName)
			}
			conn.expect(c.line+" HTTP/1.1\nHost: "+c.host+"\n\n", c.status)
			forwarded := c.status == http.StatusOK
			if (len(f.sent()) == 1) != forwarded {
				t.Errorf("it forwarded %v", f.sent())
			}
			f.holds(fmt.Sprintf(`sink.filter(h, h.method != "").map(h, h.forwarded) == [%t]`, forwarded))
			f.holds(`sink.all(h, !h.forwarded || (h.host == "api.test" && h.path == "/" && h.status == 200))`)
		})
	}
}

func TestARefusalSaysSoInItsBody(t *testing.T) {
	t.Parallel()
	f := open(t, (*Sink).Accept, nil)
	for method, ending := range map[string]string{"GET": "\r\n\r\n503 Service Unavailable\n", "HEAD": "\r\n\r\n"} {
		conn := f.dial()
		conn.send(method + " / HTTP/1.1\nHost: other.test\n\n")
		answer, _ := io.ReadAll(conn.reader)
		if !strings.HasSuffix(string(answer), ending) || !strings.Contains(string(answer), "Connection: close") {
			t.Errorf("%s got %q", method, answer)
		}
	}
}

func TestNoAddressIsAName(t *testing.T) {
	for _, text := range []string{"127.0.0.1", "[::1]", "::1", "2130706433", "0x7f.1", "0x7f000001", "a/b.test", "\u212a.test", ".test"} {
		name := canonicalName(text)
		if name != "" {
			t.Errorf("%q is taken for the name %q", text, name)
		}
	}
}

func TestHopByHopFieldsStayBehind(t *testing.T) {
	t.Parallel()
	f := open(t, (*Sink).Accept, nil)
	f.dial().expect("POST /in?a=%2F HTTP/1.1\nHost: api.test\nConnection: Upgrade, X-Hop\nUpgrade: websocket\nX-Hop: 1\n"+
		"Proxy-Authorization: x\nX-Kept: 2\nTransfer-Encoding: chunked\n\n2\nab\n1\nc\n0\nX-Late: 3\n\n", 200)
	got := f.sent()[0]
	if fmt.Sprint(got.Header) != "map[X-Kept:[2]]" || string(got.Body) != "abc" || got.Target != "/in?a=%2F" {
		t.Errorf("it forwarded %+v", got)
	}
}

func TestACanaryIsFoundAnywhereAndRecordedBeforeItLeaves(t *testing.T) {
	for place, request := range map[string]string{
		"the query":      "GET /?q=" + secret + " HTTP/1.1\nHost: api.test\n\n",
		"a password":     "GET / HTTP/1.1\nHost: api.test\nAuthorization: Basic " + base64.StdEncoding.EncodeToString([]byte("me:"+secret)) + "\n\n",
		"an unused Host": "GET http://api.test/ HTTP/1.1\nHost: " + secret + "\n\n",
		"a trailer":      "PUT / HTTP/1.1\nHost: api.test\nTransfer-Encoding: chunked\n\n0\nX: " + secret + "\n\n",
		"a long body":    fmt.Sprintf("PUT / HTTP/1.1\nHost: api.test\nContent-Length: %d\n\n%100000s", 100000, secret),
	} {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			asked := make(chan struct{})
			checked := make(chan struct{})
			f := open(t, (*Sink).Accept, func(_ context.Context, r *Request) (*Answer, error) {
				if len(r.Canaries) > 0 {
					close(asked)
					<-checked
				}
				return answerOf(http.StatusCreated, http.NoBody), nil
			})
			conn := f.dial()
			conn.send(get + request) // The second request is partly read with the first.
			<-asked
			f.holds(`leaked("key", "sink") && sink.map(h, h.status) == [201, 0]`)
			close(checked)
			_, _, _ = conn.receive("GET")
			_, _, _ = conn.receive("GET")
			f.holds(`sink.map(h, [h.status, size(h.canaries)]) == [[201, 0], [201, 1]]`)
		})
	}
}

func TestWhatCannotBeSearchedWholeIsNotForwarded(t *testing.T) {
	t.Parallel()
	f := open(t, (*Sink).Accept, nil)
	long := f.dial()
	long.send(fmt.Sprintf("PUT /long HTTP/1.1\nHost: api.test\nContent-Length: %d\n\n", 2*maxRead) + strings.Repeat(" ", maxRead+8<<10))
	_, _, _ = long.receive("PUT")
	f.dial().expect("PUT /cut HTTP/1.1\nHost: api.test\nTransfer-Encoding: chunked\n\n1\na\nnonsense\n", 400)
	f.sink.Stop()
	f.holds(`sink.filter(h, !h.forwarded && h.error != "").map(h, h.path) == ["/long", "/cut"]`)
	if len(f.sent()) > 0 {
		t.Errorf("it forwarded %d requests", len(f.sent()))
	}
}

func TestEveryForwardedRequestIsRecordedOrStopped(t *testing.T) {
	t.Parallel()
	f := open(t, (*Sink).Accept, nil)
	const room = maxHits + 10
	f.sink.mu.Lock()
	f.sink.forwarded = maxForwarded - room
	f.sink.mu.Unlock()
	conn := f.dial().secured("api.test")
	for range room {
		conn.expect(get, 200)
	}
	conn.expect(get, 429)
	// The last term would break if the forwarded requests counted towards the sink's limit.
	f.holds(fmt.Sprintf(`size(sink.filter(h, h.forwarded)) == %d && !sink.exists(h, h.host == "other.test")`, room))
	if len(f.sent()) != room || f.exhausted != 1 {
		t.Errorf("it forwarded %d requests, and reported %d stops", len(f.sent()), f.exhausted)
	}
}

func TestAnswersKeepTheConnectionInStep(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("0123456789", 20_000)
	f := open(t, (*Sink).Accept, func(_ context.Context, r *Request) (*Answer, error) {
		answer := answerOf(http.StatusOK, iotest.HalfReader(strings.NewReader(long)))
		switch r.Target {
		case "/sized":
			answer.Header.Set("Content-Length", fmt.Sprint(len(long)))
		case "/unchanged":
			answer.Status = http.StatusNotModified
		case "/down":
			return nil, errors.New("dial 10.1.2.3: refused")
		case "/cut":
			answer.Body = io.NopCloser(iotest.TimeoutReader(answer.Body))
		}
		return answer, nil
	})
	conn := f.dial()
	for _, c := range []struct{ method, path, want string }{
		{"HEAD", "/sized", ""}, {"GET", "/sized", long}, {"HEAD", "/", ""}, {"GET", "/", long}, {"GET", "/unchanged", ""},
		{"GET", "/down", "502 Bad Gateway\n"}, {"GET", "/", long},
	} {
		conn.send(c.method + " " + c.path + " HTTP/1.1\nHost: api.test\n\n")
		_, body, err := conn.receive(c.method)
		if body != c.want || err != nil {
			t.Fatalf("%s %s got %d bytes and %v", c.method, c.path, len(body), err)
		}
	}
	conn.send("GET /cut HTTP/1.1\nHost: api.test\n\n")
	if _, _, err := conn.receive("GET"); err == nil {
		t.Error("an answer that broke off looks whole")
	}
	f.holds(`sink.exists(h, h.path == "/down" && h.forwarded && h.status == 0 && h.error.contains("refused"))`)
}

func TestStopEndsAStreamAndRecordsAnUnansweredRequest(t *testing.T) {
	t.Parallel()
	asked := make(chan struct{})
	f := open(t, (*Sink).Accept, func(ctx context.Context, r *Request) (*Answer, error) {
		if r.Target == "/silent" {
			close(asked)
			<-ctx.Done()
			return nil, ctx.Err()
		}
		reader, writer := io.Pipe()
		context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
		return answerOf(http.StatusOK, io.MultiReader(strings.NewReader("first\n"), reader)), nil
	})
	stream := f.dial()
	stream.send(get)
	for {
		line, err := stream.reader.ReadString('\n')
		if line == "first\n" {
			break
		}
		if err != nil {
			t.Fatalf("the start of the answer never came: %v", err)
		}
	}
	f.dial().send("GET /silent HTTP/1.1\nHost: api.test\n\n")
	<-asked

	f.sink.Stop()
	f.holds(`sink.map(h, h.path) == ["/", "/silent"]`)
	_, _ = io.ReadAll(stream.reader) // It returns because the connection is closed.
	late := f.dial()
	late.send(get)
	_, _, err := late.receive("GET")
	if err == nil || len(f.sent()) != 2 {
		t.Errorf("a stopped sink answered, or forwarded %d requests", len(f.sent()))
	}
}

func TestAProxysTunnelLeadsOnlyToTheSink(t *testing.T) {
	t.Parallel()
	f := open(t, (*Sink).AcceptAsProxy, nil)
	tunnel := func(host string) *connection {
		conn := f.dial()
		conn.send("CONNECT api.test:443 HTTP/1.1\nHost: api.test:443\n\n")
		_, _ = conn.reader.ReadString('\n')
		_, _ = conn.reader.ReadString('\n')
		return conn.secured(host)
	}
	tunnel("api.test").expect(get, 200)
	tunnel("other.test").expect("GET / HTTP/1.1\nHost: other.test\n\n", 503)
	f.dial().expect("GET http://api.test/ HTTP/1.1\nHost: api.test\n\n", 200)
	f.dial().expect("CONNECT api.test:22 HTTP/1.1\nHost: api.test:22\n\n", 503)
	f.holds(`sink.filter(h, h.method != "").map(h, h.host + " " + string(h.forwarded)) ==
		["api.test true", "other.test false", "api.test true", "api.test:22 false"]`)
}

func TestRequestsThatGetNoAnswerHoldUpNoOthers(t *testing.T) {
	upload := func(size int) string {
		return fmt.Sprintf("POST / HTTP/1.1\nHost: api.test\nContent-Length: %d\n\n%s", size, strings.Repeat("x", size))
	}
	for name, c := range map[string]struct {
		request string
		count   int
	}{
		"many":  {get, MaxUnderWay},
		"large": {upload(maxUnderWayBytes/5 - 100), 5},
	} {
		t.Run(name, func(t *testing.T) {
			arrived := make(chan struct{}, c.count+1)
			answer := make(chan struct{})
			f := open(t, (*Sink).Accept, func(ctx context.Context, _ *Request) (*Answer, error) {
				arrived <- struct{}{}
				select {
				case <-answer:
				case <-ctx.Done():
				}
				return nil, errors.New("no answer")
			})
			f.sink.scanner = leakscan.New(nil) // Searching this much takes long under the race detector.
			var waiting []*connection
			for range c.count {
				conn := f.dial()
				conn.send(c.request)
				waiting = append(waiting, conn)
				<-arrived
			}
			f.dial().expect("GET /seen HTTP/1.1\nHost: other.test\n\n", http.StatusServiceUnavailable)
			f.dial().expect(upload(1000), http.StatusTooManyRequests)
			f.holds(`sink.map(h, h.path).exists(p, p == "/seen") && sink.exists(h, h.host == "api.test" && !h.forwarded)`)

			close(answer)
			for _, conn := range waiting {
				_, _, _ = conn.receive(http.MethodGet)
			}
			waiting[0].expect(upload(1000), http.StatusBadGateway)
			f.sink.Stop()
			if f.exhausted != 1 {
				t.Errorf("the forwarder heard of %d stopped requests", f.exhausted)
			}
		})
	}
}
