//go:build !linux

package disk

import bolt "go.etcd.io/bbolt"

// ReleaseMappedPages does nothing on this system.
func ReleaseMappedPages(*bolt.Tx) {}
