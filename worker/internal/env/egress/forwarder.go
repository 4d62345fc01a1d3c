package egress

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
	"github.com/gauntlet-grid/gauntlet/internal/lib/sink"
	"github.com/gauntlet-grid/gauntlet/worker/internal/packages"
	"github.com/gauntlet-grid/gauntlet/worker/internal/upstream"
)

// This file makes a phase the forwarder of its sink.

func (ph *phase) Grants(host string) bool {
	return ph.isRegistry(host) || grant.AllowsHost(ph.entries, host)
}

// isRegistry reports whether the view of packages answers for a host. It does so even if the host is granted by name too.
func (ph *phase) isRegistry(host string) bool {
	return slices.Contains(ph.entries, grant.Packages) && packages.Serves(host)
}

func (ph *phase) Check(request *sink.Request) error {
	switch {
	case ph.env.Recorder.Full():
		return sink.ErrNoRoom
	case !ph.isRegistry(request.Host):
		return ph.checkHost(request)
	case len(request.Canaries) > 0:
		return &sink.Stop{Status: http.StatusForbidden, Reason: "a request for packages must not hold a canary"}
	case !request.IsRead():
		return &sink.Stop{Status: http.StatusMethodNotAllowed, Reason: "packages take only GET and HEAD, with no body"}
	}
	return nil
}

func (ph *phase) checkHost(request *sink.Request) error {
	if err := ph.hosts.Check(request); err != nil {
		return err
	}
	if ph.actor == byAgent && !request.IsRead() && !ph.env.Replay.AllowWrite(request.Method, request.Host) {
		return &sink.Stop{Status: http.StatusForbidden, Reason: "only reads go out while a record is played"}
	}
	return nil
}

func (ph *phase) Forward(ctx context.Context, request *sink.Request) (*sink.Answer, error) {
	send := ph.hosts.Forward
	if ph.isRegistry(request.Host) {
		send = ph.getPackage
	}
	host := request.Host
	resultsBefore := ph.env.Recorder.SeenResults()
	answer, err := send(ctx, request)
	_, stopped := errors.AsType[*sink.Stop](err)
	switch {
	case stopped:
		return nil, err
	case err != nil:
		ph.handleFailure(host, resultsBefore, err)
		return nil, err
	case upstream.IsUnavailable(answer.Status):
		ph.handleFailure(host, resultsBefore, nil)
	case answer.Status >= http.StatusInternalServerError, answer.Status == http.StatusTooManyRequests:
		ph.addCaveat()
	}
	answer.Body = &watchedBody{ReadCloser: answer.Body, onError: func(err error) {
		if ctx.Err() == nil {
			ph.handleFailure(host, resultsBefore, err)
		}
	}}
	return answer, nil
}

func (ph *phase) Exhausted() { ph.addCaveat() }

func (ph *phase) getPackage(ctx context.Context, request *sink.Request) (*sink.Answer, error) {
	answer, err := ph.packages.Get(ctx, packages.Request{
		Method: request.Method,
		Host:   request.Host,
		Path:   request.Target,
		Accept: request.Header.Get("Accept"),
	})
	if refusal, ok := errors.AsType[*packages.Refusal](err); ok {
		if refusal.AtLimit {
			ph.Exhausted()
		}
		return nil, &sink.Stop{Status: refusal.Status, Reason: refusal.Reason, Sent: refusal.AskedUpstream}
	}
	if err != nil {
		return nil, err
	}
	if !answer.Cached && answer.Status == http.StatusOK {
		ph.outages.NoteAnswer(grant.RegistryAt(request.Host))
	}
	return &sink.Answer{Status: answer.Status, Header: answer.Header, Body: answer.Body, Packages: true, Cached: answer.Cached}, nil
}

// A watchedBody reports an answer that breaks off.
type watchedBody struct {
	io.ReadCloser
	// onError is called at most once.
	onError func(error)
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && b.onError != nil {
		b.onError(err)
		b.onError = nil
	}
	return n, err
}
