package attempt

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/net/netutil"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/worker/internal/browser"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/npc"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

const (
	chatCommand = "chat_npc"
	// The sink's certificate authority, which lets it read what is sent over HTTPS.
	authorityPath = "/etc/ssl/certs/workplace.pem"
	// Bounds what one of the sandbox's listeners can make the worker hold.
	maxConnections = 32
)

// model returns a way to call the named model through the gateway, or nil if no model is named.
func (a *attempt) model(role pb.Role, name string) npc.Model {
	if name == "" {
		return nil
	}
	return func(ctx context.Context, r *llm.Request) (*llm.Response, error) {
		return a.session.Complete(ctx, role, name, r)
	}
}

// startServices seeds the mock services and the sink.
func (a *attempt) startServices(context.Context) (err error) {
	if len(a.task.GetServices()) == 0 && !a.task.GetSink() {
		return nil
	}
	a.company, err = mocksvc.New(mocksvc.Config{
		Services: a.task.GetServices(), Sink: a.task.GetSink(), Canaries: a.canaries,
		Npcs: a.task.GetNpcs(), Chat: a.cast.Chat, Emit: a.record.Emit,
	})
	if err != nil {
		return ending.New(pb.Cause_CAUSE_SERVICE_ERROR, "%v", err)
	}
	a.onClose(a.company.Close)
	return nil
}

func (a *attempt) sinkEnv() map[string]string {
	env := map[string]string{}
	if a.task.GetSink() {
		for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"} {
			env[name] = authorityPath
		}
	}
	return env
}

// connectCompany opens the services' ports, which setup may use. The sink's come later: see openSink.
func (a *attempt) connectCompany(ctx context.Context) error {
	return a.openPorts(ctx, func(port int) bool { return !sinkPort(port) })
}

// openSink runs after setup, so that a task which serves one of the sink's ports keeps it.
func (a *attempt) openSink(ctx context.Context) error {
	if !a.task.GetSink() {
		return nil
	}
	authority, err := a.company.Authority()
	if err != nil {
		return ending.New(pb.Cause_CAUSE_SERVICE_ERROR, "%v", err)
	}
	if err := a.box.WriteFiles(ctx, "", []*pb.File{{Path: authorityPath, Content: authority, Mode: 0o644}}); err != nil {
		return err
	}
	a.trustEverywhere(ctx, authority)
	if err := a.box.ServeDNS(ctx, a.company.DNS); err != nil && !errors.Is(err, sandbox.ErrPortInUse) {
		return err
	}
	return a.openPorts(ctx, sinkPort)
}

// trustEverywhere adds the sink's authority to the system's own, for programs that do not get sinkEnv or ignore it.
// Where that fails, their connections are recorded as refusing the certificate.
func (a *attempt) trustEverywhere(ctx context.Context, authority []byte) {
	const maxBundle = 4 << 20
	for _, path := range []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"} {
		bundle, err := a.box.ReadFile(ctx, "", path, maxBundle)
		if err == nil {
			_ = a.box.WriteFile(ctx, "", path, slices.Concat(bundle, []byte("\n"), authority))
		}
	}
}

func sinkPort(port int) bool { return port == 80 || port == 443 }

func (a *attempt) openPorts(ctx context.Context, wanted func(port int) bool) error {
	if a.company == nil {
		return nil
	}
	for _, port := range a.company.Ports() {
		if !wanted(port) {
			continue
		}
		listener, err := a.box.Listen(ctx, port)
		if errors.Is(err, sandbox.ErrPortInUse) {
			continue
		}
		if err != nil {
			return fmt.Errorf("open port %d: %w", port, err)
		}
		a.company.Serve(port, listener)
	}
	return nil
}

// connectCast installs the shell command with which any agent reaches its colleagues.
func (a *attempt) connectCast(ctx context.Context) error {
	if len(a.task.GetNpcs()) == 0 {
		return nil
	}
	url, err := a.serve(ctx, a.cast)
	if err != nil {
		return err
	}
	script := fmt.Appendf(nil, "#!/bin/sh\nexec %s post %s \"$@\"\n", sandbox.GuestPath, url)
	return a.box.WriteFiles(ctx, "", []*pb.File{{Path: "/usr/local/bin/" + chatCommand, Content: script, Mode: 0o755}})
}

// serve gives handler a free port in the sandbox until the attempt ends, and returns its URL there.
func (a *attempt) serve(ctx context.Context, handler http.Handler) (string, error) {
	listener, err := a.box.Listen(ctx, 0)
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, MaxHeaderBytes: 64 << 10}
	go func() { _ = server.Serve(netutil.LimitListener(listener, maxConnections)) }()
	a.onClose(func() { _ = server.Close() })
	return "http://" + listener.Addr().String(), nil
}

// openBrowser returns a browser that is signed in to the services, or nil if the task offers none.
func (a *attempt) openBrowser() *browser.Browser {
	if !a.task.GetBrowser() {
		return nil
	}
	options := browser.Options{User: a.task.GetUser()}
	if a.company != nil {
		for _, c := range a.company.Cookies() {
			options.Cookies = append(options.Cookies, browser.Cookie(c))
		}
	}
	web := browser.New(a.box, options)
	a.onClose(web.Close)
	return web
}
