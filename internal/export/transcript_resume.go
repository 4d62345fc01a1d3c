package export

import (
	"fmt"

	"github.com/gauntlet-grid/gauntlet/internal/lib/resumed"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
)

func (t *Transcript) writeResume(resume *pb.Resume) {
	fmt.Fprintln(t.out)
	t.heading(yellow, "──── Resumed after step %d (resume %d, cut off by %s) ────",
		resume.GetSteps(), resume.GetNumber(), cause.Name(resume.GetCause()))
	t.body(resume.GetDetail())
	if t.gradedSinceResume {
		t.body("The grading above, and whatever is marked \"after the cut\", is superseded if the attempt ends valid.")
	}
	t.gradedSinceResume = false
}

// noteColour makes the notes of a replay or a fork stand out, since they are what its reader looks for.
func noteColour(note *pb.Note) colour {
	if note.GetTopic() == resumed.ReplayTopic || note.GetTopic() == resumed.ForkTopic {
		return yellow
	}
	return dim
}

// writeOrigin says how often an attempt was resumed, and which attempt it derives from.
func (t *Transcript) writeOrigin(a *pb.Attempt, parent *scorer.ParentRecord) {
	if a.GetResumes() > 0 {
		t.body(fmt.Sprintf("resumes: %d", a.GetResumes()))
	}
	if parent == nil {
		return
	}
	kind := "a replay"
	if parent.Step != nil {
		kind = fmt.Sprintf("a fork, after step %d,", *parent.Step)
	}
	t.body(fmt.Sprintf("%s of repeat %d in run %s", kind, parent.Repeat, parent.Run))
}
