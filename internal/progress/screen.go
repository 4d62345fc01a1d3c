package progress

import (
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/mattn/go-runewidth"

	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// Screen is a stream with a footer: some last lines that can be redrawn. What is written to a Screen appears above the
// footer, so that logs and the progress bar do not garble each other. A Screen is safe for concurrent use.
type Screen struct {
	out   io.Writer
	width func() int

	mu     sync.Mutex
	footer string
}

// NewScreen takes a function that gives the terminal's present width, or zero if out is not a terminal.
func NewScreen(out io.Writer, width func() int) *Screen {
	return &Screen{out: out, width: width}
}

// Write prints whole lines above the footer.
func (s *Screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := io.WriteString(s.out, s.eraseFooter()+string(p)+s.footer); err != nil {
		return 0, err
	}
	return len(p), nil
}

// setFooter replaces the lines that are redrawn. It cuts each to fit, since a line that wrapped could not be erased.
func (s *Screen) setFooter(lines []string) {
	var footer strings.Builder
	for _, line := range lines {
		footer.WriteString(runewidth.Truncate(plain.Line(line), s.width()-1, "…") + "\n")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if footer.String() != s.footer {
		fmt.Fprint(s.out, s.eraseFooter()+footer.String())
		s.footer = footer.String()
	}
}

// eraseFooter returns the terminal escapes that move up to the start of the footer, and clear everything below.
func (s *Screen) eraseFooter() string {
	if s.footer == "" {
		return ""
	}
	return fmt.Sprintf("\r\x1b[%dA\x1b[J", strings.Count(s.footer, "\n"))
}
