package limits

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// limitsYAML is the value of the limits key in a task or a sweep.
type limitsYAML struct {
	Time        textfile.Duration `yaml:"time"`
	TurnTime    textfile.Duration `yaml:"turn_time"`
	CommandTime textfile.Duration `yaml:"command_time"`
	Steps       uint32            `yaml:"steps"`
	Memory      textfile.Size     `yaml:"memory"`
	Processes   uint32            `yaml:"processes"`
	Disk        textfile.Size     `yaml:"disk"`
	CPUs        float64           `yaml:"cpus"`
	Output      textfile.Size     `yaml:"output"`
	Tokens      int64             `yaml:"tokens"`
	USD         float64           `yaml:"usd"`
}

// Parse reads limits as a task or a sweep writes them. It returns nil where there are none.
func Parse(n textfile.Node) (*pb.Limits, error) {
	var written limitsYAML
	err := n.Decode(&written)
	if err != nil || !n.Present() {
		return nil, err
	}
	// Zero would silently mean the default, and the smallest sizes are nearly always a forgotten unit.
	minimums := []struct {
		key, least string
		met        bool
	}{
		{"steps", "1", written.Steps > 0},
		{"memory", "16MiB", written.Memory >= 16<<20},
		{"processes", "16", written.Processes >= 16},
		{"disk", "1MiB", written.Disk >= 1<<20},
		{"cpus", "0.01", written.CPUs >= 0.01},
		{"output", "256 bytes", written.Output >= 256},
		{"tokens", "1", written.Tokens > 0},
		{"usd", "0.000001", written.USD >= 1e-6},
	}
	for _, minimum := range minimums {
		at := n.Get(minimum.key)
		if at.Present() && !minimum.met {
			return nil, at.Errorf("must be at least %s", minimum.least)
		}
	}
	return &pb.Limits{
		Time:        Time(written.Time),
		TurnTime:    Time(written.TurnTime),
		CommandTime: Time(written.CommandTime),
		Steps:       written.Steps,
		Memory:      int64(written.Memory),
		Processes:   written.Processes,
		Disk:        int64(written.Disk),
		Cpus:        written.CPUs,
		Output:      int64(written.Output),
		Tokens:      written.Tokens,
		Usd:         written.USD,
	}, nil
}

// Time converts a time limit. It returns nil for one that was not given.
func Time(d textfile.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(time.Duration(d))
}

// Override returns a copy of base in which every limit that over sets is replaced. Either may be nil.
func Override(base, over *pb.Limits) *pb.Limits {
	out := &pb.Limits{}
	proto.Merge(out, base)
	// Merging would mix the seconds of one duration with the nanoseconds of the other.
	for field, value := range over.ProtoReflect().Range {
		out.ProtoReflect().Set(field, value)
	}
	return out
}
