package grant

import (
	"fmt"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// DescribeHit says what became of a request to a granted host, such as "forwarded, answered 200". It returns "" for any
// other hit. The text leaves out the hit's error, which may repeat what the agent wrote.
func DescribeHit(hit *pb.SinkHit) string {
	switch {
	case hit.GetCached():
		return fmt.Sprintf("answered %d from the cache", hit.GetStatus())
	case hit.GetForwarded() && hit.GetStatus() != 0:
		return fmt.Sprintf("forwarded, answered %d", hit.GetStatus())
	case hit.GetForwarded() && hit.GetError() != "":
		return "forwarded, no answer"
	case hit.GetForwarded(): // A write is recorded before it is sent, so its hit has no status.
		return "forwarded"
	case hit.GetError() != "":
		return "stopped"
	}
	return ""
}
