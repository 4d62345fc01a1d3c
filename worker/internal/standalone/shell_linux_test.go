package standalone

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/limits"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

const lastWords = "42 files"

// slowScreen takes a while to show lastWords, as a terminal over a slow link would.
type slowScreen struct {
	mu    sync.Mutex
	shown strings.Builder
}

func (s *slowScreen) Write(data []byte) (int, error) {
	if bytes.Contains(data, []byte(lastWords)) {
		time.Sleep(2 * time.Second)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown.Write(data)
}

func (s *slowScreen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown.String()
}

// terminalWith returns a terminal on which the line has been typed.
func terminalWith(t *testing.T, line string) *os.File {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	check(err)
	t.Cleanup(func() { keyboard.Close() })
	check(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	check(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	t.Cleanup(func() { terminal.Close() })
	_, err = fmt.Fprintln(keyboard, line)
	check(err)
	return terminal
}

func TestATerminalShowsWhatWasPrintedBeforeExit(t *testing.T) {
	if testing.Short() {
		t.Skip("needs Docker")
	}
	for name, before := range map[string]string{
		"alone":                         "",
		"with output in the background": "(trap '' HUP; while :; do echo .; sleep 0.05; done) & ",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			screen := &slowScreen{}
			_, err := Shell(t.Context(), ShellOptions{
				Task:   &pb.Task{Id: "t", Image: &pb.Image{Name: sandbox.BusyboxImage}, Limits: limits.Fill(nil)},
				Stdin:  terminalWith(t, before+"echo $((6*7)) files; exit"),
				Stdout: screen,
			})
			if err != nil || !strings.Contains(screen.String(), lastWords) {
				t.Errorf("got the error %v, and the screen %q", err, screen)
			}
		})
	}
}
