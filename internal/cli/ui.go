package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/runner"
	"github.com/gauntlet-grid/gauntlet/internal/web"
)

// defaultUIAddress is the same for everyone, so that a link to a trajectory opens in a colleague's own `gauntlet ui`.
const defaultUIAddress = "127.0.0.1:7480"

func newUICommand(a *app) *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve the web page for runs, results, trajectories and review",
		Long: `Serves the web page on loopback until Ctrl-C, and prints its address, which holds a secret token.
To see it from another machine, forward the port: ssh -L 7480:127.0.0.1:7480 HOST`,
		Example: "  gauntlet ui\n  gauntlet ui --coordinator host1:7400 --credentials viewer.pem",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			listener, err := listenOnLoopback(address)
			if errors.Is(err, syscall.EADDRINUSE) && !cmd.Flags().Changed("listen") {
				listener, err = listenOnLoopback("127.0.0.1:0")
			}
			if err != nil {
				return err
			}
			defer listener.Close()
			return serveUI(cmd.Context(), a, listener)
		},
	}
	cmd.Flags().StringVar(&address, "listen", defaultUIAddress,
		"a loopback `HOST:PORT`; if the default is taken, any free port is used")
	return cmd
}

func listenOnLoopback(address string) (net.Listener, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil || !web.IsLoopback(host) {
		return nil, runner.Usagef("--listen %q is not a loopback HOST:PORT, such as %s", address, defaultUIAddress)
	}
	return net.Listen("tcp", address)
}

// connectionFlags returns the flags with which a command reaches the same cluster or data folder from any working folder.
func connectionFlags(config runner.Config) ([]string, error) {
	if len(config.Coordinators) == 0 {
		data, err := filepath.Abs(config.Data)
		return []string{"--data", data}, err
	}
	credentials, err := filepath.Abs(config.Credentials)
	return []string{"--coordinator", strings.Join(config.Coordinators, ","), "--credentials", credentials}, err
}

// serveUI serves the web page until ctx ends, or the server or the data folder's coordinator fails.
func serveUI(ctx context.Context, a *app, listener net.Listener) error {
	r, err := runner.Open(ctx, a.config)
	if err != nil {
		return err
	}
	defer r.Close()
	// A wrong address or credentials file should fail here, not in the browser.
	if _, err := r.GetCluster(ctx); err != nil {
		return err
	}
	serveCtx, stop := r.CancelOnFailure(ctx)
	defer stop(nil)

	flags, err := connectionFlags(a.config)
	if err != nil {
		return err
	}
	page := web.New(r.Client, r.StatusOf, flags)
	server := &http.Server{Handler: page, ReadHeaderTimeout: time.Minute}
	defer server.Close()
	go func() { stop(server.Serve(listener)) }()

	url := page.URL(listener.Addr())
	if a.json {
		err = a.printJSON(map[string]string{"url": url})
	} else {
		_, err = fmt.Fprintln(a.stdout, url)
	}
	if err != nil {
		return err
	}
	a.Notef("Open that address in a browser. Ctrl-C stops.")
	<-serveCtx.Done()
	if ctx.Err() == nil {
		return context.Cause(serveCtx)
	}
	return nil
}
