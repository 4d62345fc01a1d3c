package cli

import (
	"strings"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestAResumedAttemptGivesItsLastArtifacts(t *testing.T) {
	// Each word is an artifact's source, and a bar is a resume.
	for trajectory, want := range map[string]string{"a b": "a b", "a b | c d": "c d", "a | b |": "b"} {
		artifacts, err := readArtifacts(func(yield func(*pb.Event, error) bool) {
			for word := range strings.FieldsSeq(trajectory) {
				event := &pb.Event{Body: &pb.Event_Artifact{Artifact: &pb.CollectedArtifact{Source: word}}}
				if word == "|" {
					event.Body = &pb.Event_Resume{Resume: &pb.Resume{}}
				}
				yield(event, nil)
			}
		})
		var got []string
		for _, artifact := range artifacts {
			got = append(got, artifact.GetSource())
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, %v", trajectory, got, err)
		}
	}
}
