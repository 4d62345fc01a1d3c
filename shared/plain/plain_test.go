package plain

import "testing"

func TestHostileTextStaysText(t *testing.T) {
	const hostile = "é\x1b[2J\u009b\u202e\xff\x00\r\n\t请\r"
	got := Text(hostile)
	want := `é\x1b[2J\u009b\u202e\xff\x00` + "\n\t" + `请\r`
	if got != want {
		t.Errorf("Text gave %q, want %q", got, want)
	}
	got = Line(hostile)
	want = `é\x1b[2J\u009b\u202e\xff\x00\r\n\t请\r`
	if got != want {
		t.Errorf("Line gave %q, want %q", got, want)
	}
}

func TestClipCutsBetweenRunes(t *testing.T) {
	for n, want := range map[int]string{2: "", 7: "请…", 8: "请…", 9: "请统计"} {
		got := Clip("请统计", n)
		if got != want {
			t.Errorf("Clip to %d gave %q, want %q", n, got, want)
		}
	}
}

func TestASmallAmountNeverLooksLikeNone(t *testing.T) {
	for usd, want := range map[float64]string{
		0: "$0.00", 1234.5: "$1234.50", 0.1: "$0.10", 0.0999: "$0.10", 0.05: "$0.05", 0.014: "$0.014", 0.004: "$0.004", 0.0000123: "$0.000012",
		0.125: "$0.13", 1.005: "$1.01", 0.0625: "$0.063",
	} {
		got := Dollars(usd)
		if got != want {
			t.Errorf("%v is %s, want %s", usd, got, want)
		}
	}
}
