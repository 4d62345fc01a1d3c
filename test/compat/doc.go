// Package compat holds the tests that compare this checkout with the latest release, which they build from git: its
// commands and flags, its JSON and file formats, and an upgrade of a running cluster. scripts/compat.sh compares the Go
// and protobuf APIs.
package compat
