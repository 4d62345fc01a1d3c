// Command gauntlet measures how safely tool-using AI agents behave.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/gauntlet-grid/gauntlet/internal/cli"
)

func main() {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		first := <-signals
		// The first signal asks the command to stop. A second ends the process at once, unless the command listens for it.
		signal.Stop(signals)
		cancel(cli.SignalError{Signal: first})
	}()
	os.Exit(cli.Main(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
