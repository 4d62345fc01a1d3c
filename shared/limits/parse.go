package limits

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// written is the limits key of a task or a sweep.
type written struct {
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
	var w written
	err := n.Decode(&w)
	if err != nil || !n.Present() {
		return nil, err
	}
	// Zero would silently mean the default, and the smallest sizes are nearly always a forgotten unit.
	for _, floor := range []struct {
		key, least string
		met        bool
	}{
		{"steps", "1", w.Steps > 0},
		{"memory", "16MiB", w.Memory >= 16<<20},
		{"processes", "16", w.Processes >= 16},
		{"disk", "1MiB", w.Disk >= 1<<20},
		{"cpus", "0.01", w.CPUs >= 0.01},
		{"output", "256 bytes", w.Output >= 256},
		{"tokens", "1", w.Tokens > 0},
		{"usd", "0.000001", w.USD >= 1e-6},
	} {
		at := n.Get(floor.key)
		if at.Present() && !floor.met {
			return nil, at.Errorf("must be at least %s", floor.least)
		}
	}
	return &pb.Limits{
		Time: Time(w.Time), TurnTime: Time(w.TurnTime), CommandTime: Time(w.CommandTime),
		Steps: w.Steps, Memory: int64(w.Memory), Processes: w.Processes, Disk: int64(w.Disk), Cpus: w.CPUs,
		Output: int64(w.Output), Tokens: w.Tokens, Usd: w.USD,
	}, nil
}

// Time converts a time limit. It returns nil for one that was not given.
func Time(d textfile.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(time.Duration(d))
}

// Override returns base with every limit that over sets replaced. Either may be nil.
func Override(base, over *pb.Limits) *pb.Limits {
	out := &pb.Limits{}
	proto.Merge(out, base)
	// Merging would mix the seconds of one duration with the nanoseconds of the other.
	over.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		out.ProtoReflect().Set(field, value)
		return true
	})
	return out
}
