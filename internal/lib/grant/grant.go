// Package grant has the rules for the lists that say what a sandbox may reach: what a task asks for, what a sweep allows,
// and what a worker allows.
package grant

import "slices"

const (
	// Packages is the entry for the read-only, caching view of the apt, PyPI and npm registries.
	Packages = "packages"
	// Any is the entry with which a task takes whatever the sweep allows, and a worker allows whatever a sweep does.
	Any = "*"
)

// AllowsHost reports whether a granted list lets requests to the host be forwarded. The host must be in lower case, with
// no port and no final dot. The entries Packages and Any name no host.
func AllowsHost(granted []string, host string) bool {
	return slices.ContainsFunc(granted, func(entry string) bool {
		return entry != Packages && entry != Any && includes(entry, host)
	})
}
