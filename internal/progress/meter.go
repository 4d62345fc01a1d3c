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
	// Plain lines come at each tenth of the run, and otherwise this often while something changes.
	lineInterval = 30 * time.Second
	// A reason for waiting is shown once it has lasted this long; most pass sooner.
	settleTime = 2 * time.Second
	maxReasons = 3
	// Past this many, errors are left to `gauntlet attempts`.
	maxErrors = 20
)

// Meter shows one run's progress: as a live bar on a terminal, and as plain lines elsewhere.
type Meter struct {
	screen *Screen
	latest *pb.Run

	line    string
	tenth   uint64
	printed time.Time

	reasons   map[string]reason
	errors    map[string]bool
	approvals map[string]bool
}

type reason struct {
	since time.Time
	told  bool
}

func NewMeter(screen *Screen) *Meter {
	return &Meter{screen: screen, errors: map[string]bool{}, approvals: map[string]bool{}}
}

// Update takes the latest reading.
func (m *Meter) Update(run *pb.Run, now time.Time) {
	m.tellNews(run)
	m.latest = run
	lasting, fresh := m.settleReasons(run, now)
	width := m.screen.width()
	if width > 0 {
		m.screen.setFooter(append([]string{bar(run, width) + Line(run)}, lasting[:min(len(lasting), maxReasons)]...)...)
		return
	}
	tenth := 10 * run.GetDone() / max(total(run), 1)
	if tenth != m.tenth || now.Sub(m.printed) >= lineInterval {
		m.tenth = tenth
		m.printed = now
		m.printLine()
	}
	for _, text := range fresh {
		m.say("%s", text)
	}
}

// Close replaces the bar with a last plain line.
func (m *Meter) Close() {
	m.screen.setFooter()
	if m.latest != nil {
		// An estimate would be stale as soon as it was printed.
		m.latest = proto.CloneOf(m.latest)
		m.latest.TimeLeft = nil
		m.printLine()
	}
}

func (m *Meter) printLine() {
	line := Line(m.latest)
	if line != m.line {
		m.line = line
		m.say("%s", line)
	}
}

func (m *Meter) say(format string, args ...any) {
	fmt.Fprintln(m.screen, plain.Line(fmt.Sprintf(format, args...)))
}

// tellNews prints what must not scroll away with the bar.
func (m *Meter) tellNews(run *pb.Run) {
	failed := m.latest != nil && run.GetInvalid() > m.latest.GetInvalid()
	text := run.GetLastError()
	if failed && text != "" && !m.errors[text] && len(m.errors) < maxErrors {
		m.errors[text] = true
		m.say("invalid attempt: %s", text)
	}
	for _, a := range StatusOf(run).Approvals {
		if !m.approvals[a.ID] {
			m.approvals[a.ID] = true
			m.say("held for approval: %s on %s wants %s %s", a.Agent, a.Task, a.Tool, plain.Clip(a.Arguments, 200))
			m.say("  answer with `gauntlet approve %s %s` or `gauntlet deny %[1]s %[2]s`", a.Run, a.ID)
		}
	}
}

// settleReasons returns the reasons for waiting that have lasted, and those of them that were not returned before.
func (m *Meter) settleReasons(run *pb.Run, now time.Time) (lasting, fresh []string) {
	current := map[string]reason{}
	for _, text := range run.GetWaiting() {
		r, known := m.reasons[text]
		if !known {
			r.since = now
		}
		if now.Sub(r.since) >= settleTime {
			lasting = append(lasting, "waiting: "+text)
			if !r.told {
				fresh = append(fresh, "waiting: "+text)
				r.told = true
			}
		}
		current[text] = r
	}
	m.reasons = current
	return lasting, fresh
}

func bar(run *pb.Run, width int) string {
	share := min(float64(run.GetDone())/float64(max(total(run), 1)), 1)
	cells := min(width/4, 30)
	filled := int(share * float64(cells))
	return fmt.Sprintf("%s%s %3d%%  ", strings.Repeat("█", filled), strings.Repeat("░", cells-filled), int(100*share))
}
