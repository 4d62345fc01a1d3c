package upstream

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestAnUpstreamIsDownFromItsSecondFailedProbeUntilItAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failuresLeft, changes atomic.Int32
		outages := NewOutages(zerolog.Nop(), func() { changes.Add(1) })
		defer outages.Close()
		probe := Probe{Key: "k", Upstream: &pb.Upstream{Name: "api.test"}, Ask: func(context.Context) error {
			if failuresLeft.Add(-1) >= 0 {
				return errors.New("refused")
			}
			return nil
		}}

		failuresLeft.Store(1)
		if outages.Confirm(probe) != nil || changes.Load() != 0 {
			t.Error("one failed probe made an outage")
		}
		failuresLeft.Store(1000)
		down := outages.Confirm(probe)
		time.Sleep(time.Hour)
		if down.GetDetail() != "refused" || len(outages.Down()) != 1 || changes.Load() != 1 {
			t.Errorf("got %v, and %v after an hour", down, outages.Down())
		}
		outages.CountOutage("cell", down)
		if outages.CountOutage("cell", outages.Confirm(probe)) != 1 {
			t.Error("two attempts that met one outage made it count twice")
		}
		failuresLeft.Store(0)
		time.Sleep(maxProbeDelay + time.Second)
		if len(outages.Down()) != 0 || changes.Load() != 2 {
			t.Errorf("%v is still down", outages.Down())
		}
	})
}
