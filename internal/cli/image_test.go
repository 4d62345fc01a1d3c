package cli

import (
	"strings"
	"testing"
)

func TestAnUnknownImageNameBuildsNothing(t *testing.T) {
	code, _, stderr := gauntlet(t, "image", "build", "busybox", "debian")
	if code != 2 || !strings.Contains(stderr, `no stock image "debian"`) || strings.Contains(stderr, "ready") {
		t.Errorf("an unknown name: exit %d: %s", code, stderr)
	}
}

func TestAnImageThatIsUpToDateIsNotBuiltAgain(t *testing.T) {
	if testing.Short() {
		t.Skip("needs the Docker engine")
	}
	gauntlet(t, "image", "build", "gauntlet-busybox")
	code, _, stderr := gauntlet(t, "image", "build", "busybox")
	if code != 0 || stderr != "Image gauntlet-busybox is ready.\n" {
		t.Errorf("an image that is up to date: exit %d: %s", code, stderr)
	}
}
