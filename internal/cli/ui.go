package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/web"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// uiAddress is the same for everyone, so that a link to a trajectory opens in a colleague's own `gauntlet ui`.
const uiAddress = "127.0.0.1:7480"

func (a *app) uiCommand() *cobra.Command {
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
			return a.serveUI(cmd.Context(), listener)
		},
	}
	cmd.Flags().StringVar(&address, "listen", uiAddress, "a loopback `HOST:PORT`; if the default is taken, any free port is used")
	return cmd
}

func listenOnLoopback(address string) (net.Listener, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil || !web.IsLoopback(host) {
		return nil, usagef("--listen %q is not a loopback HOST:PORT, such as %s", address, uiAddress)
	}
	return net.Listen("tcp", address)
}

func (a *app) serveUI(ctx context.Context, listener net.Listener) error {
	c, err := a.Open(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	// A wrong address or credentials file should fail here, not in the browser.
	if _, err := c.Cluster.GetCluster(ctx, &pb.GetClusterRequest{}); err != nil {
		return err
	}
	serving, stop := c.Bound(ctx)
	defer stop(nil)

	page := web.New(c.Client, func(run *pb.Run) { noteUnattended(c, run) })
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
	<-serving.Done()
	if ctx.Err() == nil {
		return context.Cause(serving)
	}
	return nil
}
