// Package cli is the gauntlet command line. Results go to stdout; progress and logs go to stderr.
package cli

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
)

// app holds the streams and the flags that every command shares.
type app struct {
	runner.Runner
	stdout, stderr io.Writer

	json     bool
	logLevel string
	// strict is set only by the commands that print figures.
	strict bool
}

// Main runs one command and returns its exit status.
func Main(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdout: stdout, stderr: stderr}
	a.Stdin = stdin
	a.Screen = progress.NewScreen(stderr, func() int { return terminalWidth(stderr) })
	root := a.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	return a.fail(ctx, cmd, err)
}

func (a *app) addCommonFlags(flags *pflag.FlagSet) {
	flags.StringVar(&a.Data, "data", ".gauntlet", "the data `folder`")
	flags.StringSliceVar(&a.Coordinators, "coordinator", nil, "a cluster's `addresses`, comma-separated; without them, the data folder is used")
	flags.StringVar(&a.Credentials, "credentials", "", "the credentials `file` for the cluster")
	flags.BoolVar(&a.json, "json", false, "print results as JSON")
	flags.StringVar(&a.logLevel, "log-level", "", "log at this `level`: debug, info, warn or error")
	flags.VisitAll(func(f *pflag.Flag) { f.Usage += " ($" + variableOf(f) + ")" })
}

func variableOf(f *pflag.Flag) string {
	return "GAUNTLET_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
}

// prepare fills the common flags that were not given from the environment, and makes the loggers.
func (a *app) prepare(common *pflag.FlagSet) (err error) {
	common.VisitAll(func(f *pflag.Flag) {
		value := os.Getenv(variableOf(f))
		if f.Changed || value == "" || err != nil {
			return
		}
		if f.Value.Set(value) != nil {
			err = usagef("%s=%q is not a valid %s", variableOf(f), value, f.Value.Type())
		}
	})
	if err != nil {
		return err
	}
	if a.Data == "" {
		return usagef("--data needs a folder")
	}
	return a.makeLoggers()
}

func (a *app) makeLoggers() error {
	var out io.Writer = a.Screen
	if !a.json {
		out = zerolog.ConsoleWriter{Out: out, NoColor: !colourful(a.stderr), TimeFormat: time.TimeOnly}
	}
	base := zerolog.New(out).With().Timestamp().Logger()
	a.Log, a.QuietLog = base.Level(zerolog.InfoLevel), base.Level(zerolog.ErrorLevel)
	if a.logLevel == "" {
		return nil
	}
	level, err := zerolog.ParseLevel(a.logLevel)
	if err != nil {
		return usagef("--log-level %q is not debug, info, warn or error", a.logLevel)
	}
	a.Log = base.Level(level)
	a.QuietLog = base.Level(level)
	return nil
}

// printJSON prints v on one line.
func (a *app) printJSON(v any) error {
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// terminalWidth is zero unless w is a terminal that can redraw a line.
func terminalWidth(w io.Writer) int {
	f, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" || !term.IsTerminal(int(f.Fd())) {
		return 0
	}
	width, _, err := term.GetSize(int(f.Fd()))
	if err == nil && width > 0 {
		return width
	}
	return 80
}

func colourful(w io.Writer) bool {
	return terminalWidth(w) > 0 && os.Getenv("NO_COLOR") == ""
}
