package firstk_test

import (
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/firstk"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestPlaces(t *testing.T) {
	statuses := map[rune]pb.Status{'v': pb.Status_STATUS_VALID, 'i': pb.Status_STATUS_INVALID, 'r': pb.Status_STATUS_RUNNING}
	letters := map[firstk.Place]string{firstk.None: ".", firstk.Unsettled: "u", firstk.Counted: "C"}
	// A repeat is valid, invalid or running. A space is a repeat that is missing.
	for _, c := range []struct {
		k             int
		repeats, want string
	}{
		{2, "vivv", "C.C."},
		{1, "iiv", "..C"},
		{2, "rvv", ".u."},
		{1, "rv", ".."},
		{3, "v ivv", "C .u."},
		{2, "vvrv", "CC.."},
		{0, "v", "."},
	} {
		counter := firstk.New(c.k)
		got := ""
		for repeat, letter := range c.repeats {
			if letter == ' ' {
				got += " "
				continue
			}
			got += letters[counter.Next(repeat, statuses[letter])]
		}
		if got != c.want {
			t.Errorf("k = %d, repeats %q: got %q, want %q", c.k, c.repeats, got, c.want)
		}
	}
}
