package query

import "github.com/gauntlet-grid/gauntlet/coordinator/internal/state"

// MIGRATE: use Progress and WorkerLease.
func init() {
	state.Progress = Progress
	state.Brief = WorkerLease
}
