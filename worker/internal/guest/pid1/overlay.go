//go:build linux

package main

import (
	"os"
	"strings"
	"time"
)

// engineMarker is a file that Docker makes for each container, just before the container's writable layer.
const engineMarker = "/.dockerenv"

// An overlay describes a root filesystem that is Docker's overlay of a writable layer on an image. Before anything in the
// image can change, the kernel copies every folder above it into the writable layer, which renews the folder's change
// time. So a folder that is older than the layer has no change anywhere below it.
//
// A hard link offers no way round that, since Docker turns the overlay's index off, and a write then breaks the link.
// The zero overlay stands for any other filesystem.
type overlay struct {
	created time.Time
	// mounts holds the other mount points, as /proc/self/mountinfo spells them.
	mounts []string
}

// findOverlay must be called before any command runs, since a command could renew engineMarker.
func findOverlay() overlay {
	marker := linkStampAt(engineMarker)
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil || !marker.exists() {
		return overlay{}
	}
	return parseOverlay(string(table), time.Unix(0, marker.changed))
}

func parseOverlay(mountTable string, created time.Time) overlay {
	const mountPointField = 4
	var o overlay
	for line := range strings.Lines(mountTable) {
		fields := strings.Fields(line)
		switch {
		case len(fields) <= mountPointField:
			return overlay{}
		case fields[mountPointField] != "/":
			o.mounts = append(o.mounts, fields[mountPointField])
		case strings.Contains(line, " - overlay ") && !strings.Contains(line, "index=on"):
			o.created = created
		default:
			return overlay{}
		}
	}
	return o
}

var asInMountTable = strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)

// untouchedBefore returns a time such that each folder in root with an earlier change time is, with all that it holds, as
// the image has it. It returns the zero time if there is none, as when part of root is a volume.
func (o overlay) untouchedBefore(root string) time.Time {
	root = asInMountTable.Replace(root)
	for _, mount := range o.mounts {
		if strings.HasPrefix(mount+"/", root+"/") || strings.HasPrefix(root+"/", mount+"/") {
			return time.Time{}
		}
	}
	return o.created
}
