package trajstore

import (
	"slices"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

// CountIdleChunks returns how many chunks at the start of a trajectory do not show the agent saying or doing anything. The
// incoming chunks are taken to follow the stored ones, except for repeats and those after a gap.
//
// Apply calls this function at feature level 1, so its results must never change.
func (s Store) CountIdleChunks(lease uint64, incoming ...*pb.Chunk) uint64 {
	var counter idleCounter
	for chunk := range s.Chunks(lease, 0, 0) {
		if counter.add(chunk) {
			return counter.idle
		}
	}
	for _, chunk := range incoming {
		if chunk.Index == counter.idle && counter.add(chunk) {
			break
		}
	}
	return counter.idle
}

type idleCounter struct {
	unpacker trajectory.Unpacker
	idle     uint64
	// unreadable is set once a chunk fails to decode. Readers of the trajectory stop there, so no later chunk shows anything.
	unreadable bool
}

// add reports whether the next chunk shows the agent acting, and otherwise counts the chunk as idle.
func (c *idleCounter) add(chunk *pb.Chunk) (acted bool) {
	if !c.unreadable {
		events, err := c.unpacker.Add(chunk)
		if slices.ContainsFunc(events, isAgentAction) {
			return true
		}
		c.unreadable = err != nil
	}
	c.idle++
	return false
}

// isAgentAction also counts a recorded model call, which has been paid for and is worth resuming from. No worker records one
// below feature level 2.
func isAgentAction(event *pb.Event) bool {
	return event.GetMessage().GetSpeaker() == pb.Speaker_SPEAKER_ASSISTANT || event.GetToolResult() != nil || event.GetModelCall() != nil
}
