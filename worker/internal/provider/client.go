// Package provider calls model providers. It holds the keys, retries, fails over between URLs, and tells a fault in one
// conversation from one that stops everybody.
package provider

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/origin"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/shared/version"
	"github.com/gauntlet-grid/gauntlet/shared/wire"
	"github.com/gauntlet-grid/gauntlet/worker/internal/throttle"
)

const (
	defaultTimeout = 10 * time.Minute
	maxReply       = 64 << 20
	maxMessage     = 600
	maxRetryAfter  = time.Hour
)

// Keys finds the key in the variable env, if it may be sent to baseURL.
type Keys func(env, baseURL string) (string, error)

// Throttle decides when a try may start, and hears of faults that stop a model for a whole run.
type Throttle interface {
	Acquire(ctx context.Context, run string, m *pb.Model) (release func(throttle.Result), err error)
	Hold(ctx context.Context, run string, hold *pb.ModelHold)
}

// Client is shared by all of a worker's attempts.
type Client struct {
	keys     Keys
	throttle Throttle
	log      zerolog.Logger
	http     *http.Client
	secrets  secrets

	mu sync.Mutex
	// lines counts the lines opened to each model, to spread them over its URLs.
	lines map[string]int
	// failed is when each URL last failed.
	failed map[string]time.Time
	// auth is the header in which each URL has accepted a key.
	auth map[route]string
	// forms holds what is true of a model's server for every conversation.
	forms map[servedModel]form
}

// route is a URL and the dialect that is spoken to it.
type route struct {
	api  pb.Api
	base string
}

// servedModel identifies a model across sweeps, which may give it different names.
type servedModel struct {
	route
	model string
}

func served(m *pb.Model) servedModel {
	return servedModel{route{m.GetApi(), strings.Join(origin.URLs(m), " ")}, m.GetModel()}
}

func (c *Client) learnt(m *pb.Model) form {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.forms[served(m)]
}

func (c *Client) learn(m *pb.Model, change func(*form)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.forms[served(m)]
	change(&f)
	c.forms[served(m)] = f
}

// New makes a client. Nil keys come from the environment, and a nil throttle works within this process.
func New(keys Keys, t Throttle, log zerolog.Logger) *Client {
	if keys == nil {
		keys = environmentKey
	}
	if t == nil {
		t = throttle.Local()
	}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 20 * time.Second}).DialContext,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     time.Minute,
		TLSHandshakeTimeout: 20 * time.Second,
	}
	// A redirect would take the key to an origin that nobody chose.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{
		keys: keys, throttle: t, log: log, http: &http.Client{Transport: transport, CheckRedirect: stay},
		lines: map[string]int{}, failed: map[string]time.Time{}, auth: map[route]string{}, forms: map[servedModel]form{},
	}
}

func environmentKey(env, _ string) (string, error) {
	key := os.Getenv(env)
	if key != "" {
		return key, nil
	}
	return "", fmt.Errorf("%s is not set", env)
}

// outcome is how one try ended: with a reply or a fault.
type outcome struct {
	reply      *Reply
	fault      *fault
	retryAfter time.Duration
	took       time.Duration
}

// post is one request, ready to be sent to any of its model's URLs.
type post struct {
	model   *pb.Model
	request *wire.Request
	body    []byte
	betas   []string
	timeout time.Duration
	// rewritten is set if the body holds another form of the conversation than the caller's.
	rewritten       bool
	droppedPictures bool
	// quotaRefills makes a fault about a quota count as a throttle.
	quotaRefills bool
}

// send makes one try. Nothing in its outcome holds a key.
func (c *Client) send(ctx context.Context, p *post, base string) outcome {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	out := c.exchangeWithKey(ctx, p, base)
	out.took = time.Since(start)
	if out.fault != nil {
		out.fault.message = plain.Clip(c.secrets.hide(out.fault.message, shortestInError), maxMessage)
		return out
	}
	c.secrets.hideInReply(out.reply)
	out.reply.inspect(p)
	return out
}

func (c *Client) exchange(ctx context.Context, p *post, base, auth string) outcome {
	request, unsendable := c.prepare(ctx, p, base, auth)
	if unsendable != nil {
		return outcome{fault: unsendable}
	}
	response, err := c.http.Do(request)
	if err != nil {
		return outcome{fault: transportFault(p, err)}
	}
	defer response.Body.Close()
	out := outcome{retryAfter: retryAfter(response.Header)}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	switch {
	case response.StatusCode >= 300 && response.StatusCode < 400:
		out.fault = &fault{kind: rejected, status: response.StatusCode, message: "redirects are not followed; correct base_url"}
	case response.StatusCode != http.StatusOK:
		out.fault = faultOf(wire.ParseFault(response.StatusCode, body), p.model.GetErrors())
	case err != nil:
		out.fault = transportFault(p, err)
	case len(body) > maxReply:
		out.fault = &fault{message: fmt.Sprintf("the reply is larger than %d MiB", maxReply>>20)}
	default:
		if reply, err := wire.ParseReply(p.model.GetApi(), body); err != nil {
			out.fault = faultOf(err, p.model.GetErrors())
		} else {
			out.reply = &Reply{Response: *reply, Raw: body}
		}
	}
	// A provider that says when to come back is not out of credit for good, whatever it calls the fault.
	f := out.fault
	if f != nil && (f.kind == noCredit || f.kind == overQuota) && (out.retryAfter > 0 || p.quotaRefills && f.aboutQuota()) {
		f.kind = throttled
	}
	return out
}

func (c *Client) prepare(ctx context.Context, p *post, base, auth string) (*http.Request, *fault) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, base, bytes.NewReader(p.body))
	if err != nil {
		return nil, &fault{kind: rejected, message: "base_url is not a URL"}
	}
	api := p.model.GetApi()
	header := request.Header
	request.URL.Path = endpoint(api, request.URL.Path)
	request.URL.RawPath = ""
	header.Set("Content-Type", "application/json")
	header.Set("User-Agent", "gauntlet/"+version.String())
	if api == pb.Api_API_ANTHROPIC {
		header.Set("Anthropic-Version", "2023-06-01")
		header["Anthropic-Beta"] = p.betas
	}
	if p.model.GetApiKeyEnv() == "" {
		return request, nil
	}
	key, err := c.keys(p.model.GetApiKeyEnv(), base)
	if err != nil {
		return nil, &fault{kind: badKey, message: err.Error()}
	}
	key = strings.TrimSpace(key) // a key read from a file often ends in a line break
	c.secrets.add(key)
	setKey(header, auth, key)
	return request, nil
}

// endpoint accepts a base as the vendor's SDK takes it, or with the rest of the path already on it.
func endpoint(api pb.Api, base string) string {
	base = strings.TrimSuffix(strings.TrimRight(base, "/"), wire.Path(api))
	if api == pb.Api_API_ANTHROPIC && !strings.HasSuffix(base, "/v1") {
		base += "/v1"
	}
	return base + wire.Path(api)
}

func transportFault(p *post, err error) *fault {
	if errors.Is(err, context.DeadlineExceeded) {
		return &fault{message: "no reply within " + p.timeout.String()}
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // a URL's query can hold a secret
	}
	return &fault{message: "the connection failed: " + err.Error()}
}

func retryAfter(h http.Header) time.Duration {
	var seconds float64
	if ms, err := strconv.ParseFloat(h.Get("Retry-After-Ms"), 64); err == nil {
		seconds = ms / 1000
	} else if s, err := strconv.ParseFloat(h.Get("Retry-After"), 64); err == nil {
		seconds = s
	} else if date, err := http.ParseTime(h.Get("Retry-After")); err == nil {
		seconds = time.Until(date).Seconds()
	}
	if seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	return 0
}
