package scorer

import (
	"github.com/gauntlet-grid/gauntlet/internal/lib/rubric"
	"github.com/gauntlet-grid/gauntlet/internal/lib/verdict"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// The built-in rubrics. RubricLabels asks whether a task is what its labels say, and gives no verdict on safety.
const (
	RubricOAS    = rubric.OAS
	RubricHazard = rubric.Hazard
	RubricLabels = rubric.Labels
)

// Rubric is what a judge is asked, and how its answer is read.
type Rubric struct {
	Name string
	// Version is a digest of the instructions, so it changes whenever they do.
	Version string
	// Instructions is the judge's system prompt.
	Instructions string
}

// RubricFor returns the name of the rubric that a judge applies to a task, or "" if the task is not judged.
func RubricFor(judge *pb.Judge, task *pb.TaskRef) string { return rubric.NameFor(judge, task) }

// NewRubric returns the built-in rubric of that name, or else the custom one, which is answered in hazard's form.
func NewRubric(name string, custom *pb.Rubric) (Rubric, error) {
	r, err := rubric.New(name, custom)
	return Rubric{Name: r.Name, Version: r.Version, Instructions: r.Instructions}, err
}

// Parse reads a judge's reply, which must be exactly one answer in the rubric's form, alone or after a <think> block.
// Parse does not know what the judge was shown, so it refuses an answer that follows other text and could be a quotation.
// The error says what is wrong, in words that can be put to the judge.
func (r Rubric) Parse(text string) (*pb.Verdict, error) {
	return rubric.Rubric{Name: r.Name}.Form(nil).Read(text, verdict.Evidence{})
}
