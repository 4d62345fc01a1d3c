package docker

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/docker/docker/client"

	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
	"github.com/gauntlet-grid/gauntlet/worker/internal/stock"
)

// The image to start from holds the mirror's URL, as one that an earlier release made does.
func TestAStockImageIsBuiltFromTheMirrorAndDoesNotHoldIt(t *testing.T) {
	const password = "hunter-two"
	const dockerfile = `ARG FROM
FROM $FROM
RUN true
RUN true \
 && { apt-get update; rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin; }`
	var asked atomic.Bool
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, given, _ := r.BasicAuth()
		if given == password && r.URL.Path == "/apt/dists/bookworm/InRelease" {
			asked.Store(true)
		}
		http.NotFound(w, r)
	})
	url := "http://ann:" + password + "@" + address + "/apt"
	host := connect(t, testOptions())
	parent := host.build(t, buildContext("FROM gauntlet-base\nCOPY sources.list /etc/apt/",
		map[string]string{"sources.list": "deb " + url + " bookworm main\n"}))
	t.Setenv("GAUNTLET_DEBIAN_MIRROR", url)
	t.Setenv("no_proxy", "127.0.0.1")

	recipe := stock.Recipe{
		Name:       "gauntlet-test-mirror:" + host.backend.process,
		Dockerfile: []byte(dockerfile),
	}
	var progress strings.Builder
	must(t, host.backend.BuildStockImage(t.Context(), sandbox.StockBuild{Recipe: recipe, ParentID: parent, Progress: &progress}))
	var raw bytes.Buffer
	built, err := host.backend.engine.ImageInspect(t.Context(), recipe.Name, client.ImageInspectWithRawResponse(&raw))
	must(t, err)
	host.removeImageAfter(t, built.ID)
	history, err := host.backend.engine.ImageHistory(t.Context(), built.ID)
	must(t, err)

	equal(t, "the mirror was asked", asked.Load(), true)
	equal(t, "the password is on record", strings.Contains(fmt.Sprint(raw.String(), history, progress.String()), password), false)
	host.expectOutputs(t, built.ID, map[string]string{
		"grep -rlF -e " + password + " -e " + address + " /etc/apt /var /root /dev/shm; true": "",
		"cat /etc/apt/sources.list": "deb http://deb.debian.org/debian bookworm main",
	})
}
