//go:build linux

package main

import (
	"testing"
	"time"
)

func TestOnlyFoldersOnTheOverlayAreTakenAsUntouched(t *testing.T) {
	const root = "/opt/my env/lib/python3.11"
	const overlayMount = "1 0 0:1 / / rw - overlay overlay rw,upperdir=/diff\n"
	volume := func(path string) string { return overlayMount + "2 1 8:1 /v " + path + " rw - ext4 /dev/sda1 rw\n" }
	created := time.Unix(1000, 0)
	for table, want := range map[string]bool{
		overlayMount:                            true,
		volume("/workspace"):                    true,
		volume("/opt/my"):                       true,
		volume(`/opt/my\040env`):                false,
		volume(`/opt/my\040env/lib/python3.11`): false,
		volume(`/opt/my\040env/lib/python3.11/site-packages`): false,
		"1 0 0:1 / / rw - overlay overlay rw,index=on\n":      false,
		"1 0 0:1 / / rw - btrfs /dev/sda1 rw\n":               false,
		"1 0 0:1 / / rw - fuse.fuse-overlayfs overlay rw\n":   false,
		"": false,
	} {
		got := parseOverlay(table, created).untouchedBefore(root)
		if got.Equal(created) != want {
			t.Errorf("%q gives %v", table, got)
		}
	}
}
