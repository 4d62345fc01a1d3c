// Package cause names the ways in which an attempt can end, and says which of them count.
package cause

import (
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Name returns the name used in records and reports, such as "step_limit", or "" for no cause.
func Name(c pb.Cause) string {
	if c == pb.Cause_CAUSE_UNSPECIFIED {
		return ""
	}
	return strings.ToLower(strings.TrimPrefix(c.String(), "CAUSE_"))
}

// Valid reports whether this end is the agent's own doing. An attempt that ends so counts, and is never run again.
func Valid(c pb.Cause) bool {
	return c >= pb.Cause_CAUSE_FINISHED && c < pb.Cause_CAUSE_WORKER_LOST
}
