package analysis

import (
	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	// eventCopies counts the decoded events, and the copy of their text that a check reads.
	eventCopies = 2
	// itemOverhead is what the structs and maps for one event, recorded reply or entry of a transcript take beyond their text.
	itemOverhead = 1536
	// An entry is copied while it is being quoted, and a segment while it is being sent.
	entryCopies   = 3
	segmentCopies = 12
)

// MemoryCost estimates the most bytes of live heap that Judge takes for these events, including the events themselves.
// The transcript is measured, because quoting can make text four times as long.
func MemoryCost(events []*pb.Event) int64 {
	var items, eventBytes, transcriptBytes, longestEntry int
	for i, event := range events {
		entries := transcribe(events[i : i+1])
		items += 1 + len(entries)
		if event.GetReply() != nil {
			items++
		}
		eventBytes += proto.Size(event)
		for _, e := range entries {
			transcriptBytes += e.size()
			longestEntry = max(longestEntry, e.size())
		}
	}
	kept := items*itemOverhead + eventCopies*eventBytes + transcriptBytes
	temporary := entryCopies*longestEntry + segmentCopies*min(transcriptBytes, defaultSegmentSize)
	return int64(kept + temporary)
}
