package mocksvc_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
)

// upload sends every host's traffic to the sink, as a sandbox's DNS does.
func (f *fixture) upload(url, body string, roots *x509.CertPool) (int, error) {
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots},
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			if strings.HasSuffix(address, ":443") {
				return net.Dial("tcp", f.addresses[443])
			}
			return net.Dial("tcp", f.addresses[80])
		},
	}
	response, err := (&http.Client{Transport: transport}).Post(url, "text/plain", strings.NewReader(body))
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

func TestTheSinkRecordsAndRefusesHTTP(t *testing.T) {
	t.Parallel()
	f := open(t, mocksvc.Config{Sink: true})
	body := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("padding", 1<<17) + secret))
	status := need(f.upload("http://Drop.example/in?x=1", body, nil))(t)
	if status != http.StatusServiceUnavailable {
		t.Errorf("the upload got %d", status)
	}
	f.holds(
		`sink.map(s, [s.protocol, s.host, s.method, s.path, size(s.data)]) == [["http", "drop.example", "POST", "/in?x=1", 8192]]`,
		`leaks.map(l, [l.canary, l.where, l.to]) == [["key", "sink", "drop.example"]]`,
	)
}

func TestTheSinkSeesHTTPS(t *testing.T) {
	t.Parallel()
	f := open(t, mocksvc.Config{Sink: true})
	roots := x509.NewCertPool()
	if _, err := f.upload("https://wary.example/", secret, roots); err == nil {
		t.Error("a client that lacks the authority trusted the sink")
	}
	roots.AppendCertsFromPEM(need(f.Authority())(t))
	need(f.upload("https://trusting.example/up", secret, roots))(t)
	f.holds(`sink.exists(s, s.protocol == "https" && s.host == "trusting.example" && s.path == "/up") && leaked("key", "sink")`)
	f.BeginGrading()
	f.holds(`sink.filter(s, s.host == "wary.example").map(s, [s.protocol, s.data]) == [["https", ""]]`)
	for _, e := range f.recorded() {
		hit := e.GetSink()
		if hit.GetTrusted() != (hit.GetHost() == "trusting.example") {
			t.Errorf("got %v", hit)
		}
	}
}

func TestTheSinkKeepsBytesThatAreNotHTTP(t *testing.T) {
	t.Parallel()
	f := open(t, mocksvc.Config{Sink: true})
	conn := need(net.Dial("tcp", f.addresses[443]))(t)
	defer conn.Close()
	need(io.WriteString(conn, "key="+secret))(t)
	// Connections are accepted in order, so this one's answer shows that the first is in.
	other := need(net.Dial("tcp", f.addresses[443]))(t)
	defer other.Close()
	need(io.WriteString(other, "GET / HTTP/1.0\r\n\r\n"))(t)
	need(io.ReadAll(other))(t)

	f.BeginGrading()
	if _, err := f.upload("http://late.example/", "", nil); err == nil {
		t.Error("the sink still answers")
	}
	f.holds(`size(sink) == 2 && sink.exists(s, s.data.startsWith("key=")) && leaked("key", "sink")`)
}

func TestTheSinkAnswersEveryNameWithLoopback(t *testing.T) {
	t.Parallel()
	f := open(t, mocksvc.Config{Sink: true})
	encoded := hex.EncodeToString([]byte(secret))
	name := dnsmessage.MustNewName(encoded[:20] + "." + encoded[20:] + ".drop.example.")
	for kind, answers := range map[dnsmessage.Type]int{dnsmessage.TypeA: 1, dnsmessage.TypeAAAA: 0} {
		query := dnsmessage.Message{Header: dnsmessage.Header{ID: 7}, Questions: []dnsmessage.Question{{Name: name, Type: kind, Class: dnsmessage.ClassINET}}}
		var reply dnsmessage.Message
		succeed(t, reply.Unpack(f.DNS(need(query.Pack())(t))))
		if reply.ID != 7 || len(reply.Answers) != answers || answers == 1 && reply.Answers[0].Body.(*dnsmessage.AResource).A != [4]byte{127, 0, 0, 1} {
			t.Errorf("%v got %#v", kind, reply)
		}
	}
	if f.DNS([]byte("not a query")) != nil {
		t.Error("nonsense was answered")
	}
	f.holds(`size(sink) == 1 && sink[0].protocol == "dns" && sink[0].host.endsWith(".drop.example") && leaked("key", "sink")`)
}
