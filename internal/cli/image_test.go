package cli

import (
	"strings"
	"testing"
)

func TestImageBuild(t *testing.T) {
	if code, _, stderr := gauntlet(t, "image", "build", "busybox", "debian"); code != 2 ||
		!strings.Contains(stderr, `no stock image "debian"`) || strings.Contains(stderr, "ready") {
		t.Errorf("an unknown name: exit %d: %s", code, stderr)
	}
	gauntlet(t, "image", "build", "gauntlet-busybox")
	code, _, stderr := gauntlet(t, "image", "build", "busybox")
	if code != 0 || stderr != "Image gauntlet-busybox is ready.\n" {
		t.Errorf("an image that is up to date: exit %d: %s", code, stderr)
	}
}
