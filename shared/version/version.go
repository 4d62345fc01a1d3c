// Package version says which build of Gauntlet this is.
package version

import "runtime/debug"

// release is set by the linker in release builds.
var release string

// String returns the release's version, else the one that Go derived from the checkout, else "dev".
func String() string {
	if release != "" {
		return release
	}
	info, ok := debug.ReadBuildInfo()
	if ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
