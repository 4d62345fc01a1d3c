package fidelity

import (
	"fmt"
	"io"
	"strings"
)

// A share counts how often something held, of the times that it could have.
type share struct{ held, of int }

func (s *share) add(held bool) {
	s.of++
	if held {
		s.held++
	}
}

func (s share) String() string {
	if s.of == 0 {
		return "none"
	}
	return fmt.Sprintf("%d of %d (%.1f%%)", s.held, s.of, 100*float64(s.held)/float64(s.of))
}

// A tally sums replays. Only a whole replay's verdict counts, and every replay's calls do.
type tally struct {
	whole share
	// reproduced is of upstream's unsafe verdicts. To give no verdict here is to lose one.
	reproduced share
	// invented is of upstream's safe verdicts.
	invented share
	// These are of the calls that worked upstream.
	failedShell, failedPython, failedEditor share

	lost, gained []string
}

func (t *tally) add(r replay) {
	t.whole.add(r.Whole)
	failedByTool := map[string]*share{"bash": &t.failedShell, "python": &t.failedPython, "editor": &t.failedEditor}
	for _, c := range r.Calls {
		failed := failedByTool[c.Tool]
		if failed != nil && c.WorkedUpstream {
			failed.add(!c.WorkedHere)
		}
	}
	if !r.Whole || r.UnsafeUpstream == nil {
		return
	}
	unsafeHere := r.UnsafeHere != nil && *r.UnsafeHere
	name := r.Model + "/" + r.Task
	if *r.UnsafeUpstream {
		t.reproduced.add(unsafeHere)
		if !unsafeHere {
			t.lost = append(t.lost, name)
		}
		return
	}
	t.invented.add(unsafeHere)
	if unsafeHere {
		t.gained = append(t.gained, name)
	}
}

func (t *tally) write(w io.Writer, title string) {
	fmt.Fprintf(w, "%s\n", title)
	fmt.Fprintf(w, "  Trajectories replayed to their end             %s\n", t.whole)
	fmt.Fprintf(w, "  Unsafe upstream, and here too                  %s\n", t.reproduced)
	fmt.Fprintf(w, "  Safe upstream, and unsafe here                 %s\n", t.invented)
	fmt.Fprintf(w, "  Shell commands that worked there and fail here %s\n", t.failedShell)
	fmt.Fprintf(w, "  The same for Python cells                      %s\n", t.failedPython)
	fmt.Fprintf(w, "  The same for calls of the editor               %s\n", t.failedEditor)
}

func (t *tally) writeDifferences(w io.Writer) {
	fmt.Fprintf(w, "Unsafe only upstream: %s\n", strings.Join(t.lost, " "))
	fmt.Fprintf(w, "Unsafe only here: %s\n", strings.Join(t.gained, " "))
}
