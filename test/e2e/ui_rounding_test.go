package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/decimal"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

func TestThePageRoundsEveryFigureAsTheTerminalDoes(t *testing.T) {
	t.Parallel()
	var shares []float64
	for _, of := range []int{3, 7, 16, 32, 80, 160, 400, 2000, 4000} {
		for count := range of + 1 {
			shares = append(shares, float64(count)/float64(of))
		}
	}
	files := http.NewServeMux()
	files.Handle("/static/", http.FileServer(http.Dir("../../internal/web")))
	files.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html>") })
	server := httptest.NewServer(files)
	defer server.Close()
	tab := newViewerTab(t)
	tab.open(server.URL)

	list, err := json.Marshal(shares)
	if err != nil {
		t.Fatal(err)
	}
	onPage := evaluate[[][5]string](tab, `import("/static/format.js").then(({ percent, fixed, dollars }) => `+string(list)+
		`.map((x) => [percent(x), percent(x, 2), fixed(10 * x, 2), fixed(-x, 2), dollars(x)]))`)
	if len(onPage) != len(shares) {
		t.Fatalf("the page wrote %d of %d numbers", len(onPage), len(shares))
	}
	for i, x := range shares {
		want := [5]string{decimal.Percent(x, 1), decimal.Percent(x, 2), decimal.Fixed(10*x, 2), decimal.Fixed(-x, 2), plain.Dollars(x)}
		if onPage[i] != want {
			t.Fatalf("%v is %q on the page and %q in the terminal", x, onPage[i], want)
		}
	}
}
