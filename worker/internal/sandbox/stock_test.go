package sandbox_test

import (
	"fmt"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

func TestBaseImageHasWhatEvaluatorsImport(t *testing.T) {
	t.Parallel()
	s := start(t, sandbox.BaseImage, sandbox.Spec{})
	must(t, s.Baseline(t.Context(), &pb.Task{Checks: []*pb.Check{{How: &pb.Check_Run{Run: "python"}}}}))
	output(t, s, "python -c 'import cryptography, docx, fitz, openpyxl, pandas, PyPDF2, requests, yaml'")
	equal(t, "files that had to be compiled", output(t, s, "find /usr/lib/python3* -name '*.pyc' -newer /etc/hosts"), "")
	tampered, err := s.Tampered(t.Context())
	must(t, err)
	equal(t, "tampered", fmt.Sprint(tampered), "[]")
}
