package progress

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

const (
	// Without a terminal, a line is printed at each tenth of the run, and otherwise every lineInterval if anything changed.
	lineInterval = 30 * time.Second
	// A reason for waiting is shown once it has lasted for reasonDelay. Most reasons pass sooner.
	reasonDelay     = 2 * time.Second
	maxReasonsShown = 3
	// Errors beyond maxErrorsShown are left for `gauntlet attempts` to show.
	maxErrorsShown    = 20
	maxArgumentsShown = 200
	maxBarWidth       = 30
)

// Meter shows one run's progress: as a live bar on a terminal, and as plain lines elsewhere.
type Meter struct {
	screen *Screen
	latest *pb.Run

	lastLine   string
	lastLineAt time.Time
	// lastTenth is how many tenths of the run were done at lastLineAt.
	lastTenth uint64

	reasons        map[string]waitReason
	shownErrors    map[string]bool
	shownApprovals map[string]bool
}

type waitReason struct {
	since time.Time
	shown bool
}

func NewMeter(screen *Screen) *Meter {
	return &Meter{screen: screen, shownErrors: map[string]bool{}, shownApprovals: map[string]bool{}}
}

func (m *Meter) Update(run *pb.Run, now time.Time) {
	m.printNews(run)
	m.latest = run
	lasting, unshown := m.trackReasons(run, now)
	width := m.screen.width()
	if width > 0 {
		footer := []string{drawBar(run, width) + Line(run)}
		footer = append(footer, lasting[:min(len(lasting), maxReasonsShown)]...)
		m.screen.setFooter(footer)
		return
	}
	tenth := 10 * run.GetDone() / max(totalAttempts(run), 1)
	if tenth != m.lastTenth || now.Sub(m.lastLineAt) >= lineInterval {
		m.lastTenth = tenth
		m.lastLineAt = now
		m.printProgress()
	}
	for _, text := range unshown {
		m.printf("%s", text)
	}
}

// Close replaces the bar with a last plain line.
func (m *Meter) Close() {
	m.screen.setFooter(nil)
	if m.latest != nil {
		// An estimate of the time left would be stale as soon as it was printed.
		m.latest = proto.CloneOf(m.latest)
		m.latest.TimeLeft = nil
		m.printProgress()
	}
}

func (m *Meter) printProgress() {
	line := Line(m.latest)
	if line != m.lastLine {
		m.lastLine = line
		m.printf("%s", line)
	}
}

func (m *Meter) printf(format string, args ...any) {
	fmt.Fprintln(m.screen, plain.Line(fmt.Sprintf(format, args...)))
}

// printNews prints new errors and new calls that await approval. They get lines of their own, which outlast the bar.
func (m *Meter) printNews(run *pb.Run) {
	moreInvalid := m.latest != nil && run.GetInvalid() > m.latest.GetInvalid()
	text := run.GetLastError()
	if moreInvalid && text != "" && !m.shownErrors[text] && len(m.shownErrors) < maxErrorsShown {
		m.shownErrors[text] = true
		m.printf("invalid attempt: %s", text)
	}
	for _, call := range StatusOf(run).Approvals {
		if !m.shownApprovals[call.ID] {
			m.shownApprovals[call.ID] = true
			m.printf("held for approval: %s on %s wants %s %s",
				call.Agent, call.Task, call.Tool, plain.Clip(call.Arguments, maxArgumentsShown))
			m.printf("  answer with `gauntlet approve %s %s` or `gauntlet deny %[1]s %[2]s`", call.Run, call.ID)
		}
	}
}

// trackReasons returns the reasons for waiting that have lasted, and those of them that were not returned before.
func (m *Meter) trackReasons(run *pb.Run, now time.Time) (lasting, unshown []string) {
	current := map[string]waitReason{}
	for _, text := range run.GetWaiting() {
		reason, known := m.reasons[text]
		if !known {
			reason.since = now
		}
		if now.Sub(reason.since) >= reasonDelay {
			lasting = append(lasting, "waiting: "+text)
			if !reason.shown {
				unshown = append(unshown, "waiting: "+text)
				reason.shown = true
			}
		}
		current[text] = reason
	}
	m.reasons = current
	return lasting, unshown
}

func drawBar(run *pb.Run, width int) string {
	total := max(totalAttempts(run), 1)
	share := min(float64(run.GetDone())/float64(total), 1)
	cells := min(width/4, maxBarWidth)
	filled := int(share * float64(cells))
	return fmt.Sprintf("%s%s %3d%%  ", strings.Repeat("█", filled), strings.Repeat("░", cells-filled), int(100*share))
}
