package egress

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/gauntlet-grid/gauntlet/internal/lib/sink"
)

var (
	proxyVariables   = []string{"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"}
	noProxyVariables = []string{"no_proxy", "NO_PROXY"}
	localHosts       = []string{"localhost", "127.0.0.1", "0.0.0.0", "::1"}
)

// BeforeSetup gives the task's setup the agent's grant.
//
// A script may install a web server and then start it, and Linux lets nobody bind a port on which another socket listens.
// So setup reaches the sink as a proxy on a free port, and ports 80 and 443 stay free. Only a program that ignores the proxy
// looks a granted name up itself, and the sink takes those ports if that happens.
func (p *part) BeforeSetup(ctx context.Context) error {
	if len(p.granted.GetAgent()) == 0 || p.env.Task.GetSetup() == "" {
		return nil
	}
	setup := p.newPhase(bySetup, p.granted.GetAgent())
	setup.onGrantedLookup = sync.OnceFunc(func() {
		_ = p.openWebPorts(ctx) // The program then fails to connect, and AfterSetup tries again.
	})
	p.phase.Store(setup)
	if err := installAuthority(ctx, p.env.Sandbox); err != nil {
		return err
	}
	if err := p.serveDNS(ctx); err != nil {
		return err
	}
	// The proxy stays open after setup, for the servers that inherit these variables.
	proxy, err := p.env.Sandbox.Listen(ctx, 0)
	if err != nil {
		return err
	}
	p.serve(proxy, (*sink.Sink).AcceptAsProxy)
	for _, name := range proxyVariables {
		p.env.SetupEnv[name] = "http://" + proxy.Addr().String()
	}
	for _, name := range noProxyVariables {
		p.env.SetupEnv[name] = strings.Join(slices.Concat(localHosts, p.env.Spec.Hosts), ",")
	}
	return nil
}
