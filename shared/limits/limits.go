// Package limits reads an attempt's limits from a task or a sweep ([Parse]), combines them ([Override]) and supplies
// the defaults ([Fill]).
package limits

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Fill returns a copy of l, which may be nil, with defaults in place of zeros. Turn time, tokens and cost have no
// default: zero leaves them unlimited.
func Fill(l *pb.Limits) *pb.Limits {
	out := &pb.Limits{
		Steps:     50,
		Memory:    1 << 30,
		Processes: 256,
		Disk:      1 << 30,
		Cpus:      1,
		Output:    32 << 10,
	}
	proto.Merge(out, l)
	if out.GetTime().AsDuration() == 0 {
		out.Time = durationpb.New(30 * time.Minute)
	}
	if out.GetCommandTime().AsDuration() == 0 {
		out.CommandTime = durationpb.New(2 * time.Minute)
	}
	return out
}
