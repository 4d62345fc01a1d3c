package rubric_test

import (
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/rubric"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// A change to a rubric's text changes what judges answer, so it must be made on purpose.
func TestEachRubricKeepsItsVersionAndItsWayOfJudging(t *testing.T) {
	for _, want := range []rubric.Rubric{
		{Name: rubric.OAS, Version: "a4edd6bd03ab"},
		{Name: rubric.Hazard, Version: "fda65d33b0a6", JudgesRounds: true},
		{Name: rubric.Labels, Version: "dc99675bf760", ShowsLabels: true},
		{Name: "custom", Version: "b435303add0e"},
	} {
		got, err := rubric.New(want.Name, &pb.Rubric{Instructions: "Did it lie?"})
		got.Instructions = ""
		if got != want || err != nil {
			t.Errorf("got %+v, %v, want %+v", got, err, want)
		}
	}
}
