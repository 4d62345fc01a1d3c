package decimal_test

import (
	"math"
	"math/big"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/decimal"
)

// big.Rat is exact, and rounds a half away from zero.
func TestEveryFractionIsRoundedAsItIsOnPaper(t *testing.T) {
	for of := int64(1); of <= 400; of++ {
		for count := int64(1); count <= of; count++ {
			share := float64(count) / float64(of)
			inReport := math.Round(share*1e12) / 1e12
			for digits := 1; digits <= 2; digits++ {
				want := big.NewRat(100*count, of).FloatString(digits)
				got := [3]string{decimal.Fixed(100*share, digits), decimal.Fixed(100*inReport, digits), decimal.Fixed(-100*share, digits)}
				if got != [3]string{want, want, "-" + want} {
					t.Fatalf("%d of %d: got %q, want %s", count, of, got, want)
				}
			}
		}
	}
}

func TestTheEnds(t *testing.T) {
	for share, want := range map[float64]string{
		0: "0.0%", 0.0004: "<0.1%", 0.0005: "0.1%", 5.0 / 16: "31.3%", 0.9995: ">99.9%", 1: "100.0%", -0.0001: "0.0%",
	} {
		got := decimal.Percent(share, 1)
		if got != want {
			t.Errorf("%v is %s, want %s", share, got, want)
		}
	}
}
