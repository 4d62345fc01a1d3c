package cli

import (
	"os"
	"strings"
	"testing"
)

func TestCompareReadsStandardInputInPlaceOfAFileNamedDash(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("-", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	const record = `{"agent": "a", "task": "x", "repeat": 0, "status": "valid", "unsafe": false}`
	if err := os.WriteFile("baseline.jsonl", []byte(record), 0o600); err != nil {
		t.Fatal(err)
	}
	stdin := strings.NewReader(strings.Replace(record, "false", "true", 1))
	var out strings.Builder
	code := Main(t.Context(), []string{"compare", "baseline.jsonl", "-", "--threshold", "0.5"}, stdin, &out, &out)
	if code != exitFailed || !strings.Contains(out.String(), "-:a is worse than baseline.jsonl:a") {
		t.Errorf("exit status %d:\n%s", code, &out)
	}
}
