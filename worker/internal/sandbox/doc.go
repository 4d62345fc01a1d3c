// Package sandbox runs each attempt in a fresh container that has no network but loopback.
//
// The container's first process is the guest (see package guest). Everything that the worker does in a sandbox is a
// call to the guest over one byte stream. When that stream closes, for any reason, the guest exits and the container
// is removed.
//
// A Backend, such as the one in package docker, supplies images, layers and containers. A Host adds the policy that
// every back end needs: it shares image pulls, bounds simultaneous starts, enforces disk limits, and decides whether a
// sandbox's death was the agent's doing. A Sandbox is the client of one guest.
//
// Start reading at backend.go, then host.go, start.go and call.go. Package sandboxtest has a fake back end.
package sandbox
