package worker

import (
	"context"

	"github.com/rs/zerolog"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/standalone"
)

// PinStatus says how a run's pin stands on the Docker engine of this machine.
type PinStatus struct {
	// Available means that the engine has the pinned image, under any name or none.
	Available bool
	// Moved means that the pin's name refers to another image.
	Moved bool
}

// CheckPins returns the status of each pin of a named image. It pulls a pinned image that the engine lacks, if it can.
func CheckPins(ctx context.Context, pins []*pb.ImagePin, log zerolog.Logger) ([]PinStatus, error) {
	host, err := standalone.OpenHost(ctx, log)
	if err != nil {
		return nil, err
	}
	defer host.Close()
	statuses := make([]PinStatus, len(pins))
	for i, pin := range pins {
		moved, err := host.HasMoved(ctx, pin)
		if err != nil {
			return nil, err
		}
		id, err := host.FindPinned(ctx, pin.GetName(), pin)
		if err != nil {
			return nil, err
		}
		statuses[i] = PinStatus{Available: id != "", Moved: moved}
	}
	return statuses, nil
}
