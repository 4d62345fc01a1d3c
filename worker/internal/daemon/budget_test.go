package daemon

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/gauntlet-grid/gauntlet/internal/lib/wait"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

var mebibyteEvent = &pb.Event{Body: &pb.Event_Note{Note: &pb.Note{Text: make([]byte, 1<<20)}}}

// trajectoryOf repeats one event, so that a test of large trajectories takes little real memory.
func trajectoryOf(mebibytes int) []*pb.Event {
	events := make([]*pb.Event, mebibytes)
	for i := range events {
		events[i] = mebibyteEvent
	}
	return events
}

// judgeLease is a judge that keeps its trajectory until the test ends it.
type judgeLease struct {
	mebibytes int
	loaded    bool
	end       chan struct{}
}

func startJudge(t *testing.T, budget *trajectoryBudget, mebibytes int) *judgeLease {
	judge := &judgeLease{mebibytes: mebibytes, end: make(chan struct{})}
	go func() {
		_, release, err := budget.load(t.Context(), func() ([]*pb.Event, error) { return trajectoryOf(mebibytes), nil })
		if err != nil {
			return
		}
		defer release()
		judge.loaded = true
		wait.For(t.Context(), judge.end)
	}()
	synctest.Wait()
	return judge
}

func TestJudgesStayWithinTheBudgetAndAllRunInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const largest = trajectory.MaxBytes >> 20
		budget := newTrajectoryBudget(4 << 30)
		var judges []*judgeLease
		for i := range 200 {
			sizes := []int{1, 30, largest, 2, 100, largest, largest}
			judges = append(judges, startJudge(t, budget, sizes[i%len(sizes)]))
		}
		for i, oldest := range judges {
			if !oldest.loaded {
				t.Fatalf("judge %d, of %d MiB, still waits after all those before it have ended", i, oldest.mebibytes)
			}
			var inMemory int64
			for _, judge := range judges[i:] {
				if judge.loaded {
					inMemory += int64(judge.mebibytes) << 20
				}
			}
			limit := budget.share/2 + trajectory.MaxBytes
			if inMemory > limit {
				t.Fatalf("%d MiB of trajectories are in memory, and the limit is %d", inMemory>>20, limit>>20)
			}
			close(oldest.end)
			synctest.Wait()
		}
		if budget.loaded.Load() != 0 {
			t.Errorf("%d bytes are still counted", budget.loaded.Load())
		}
	})
}

func TestSmallTrajectoriesAreJudgedTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := newTrajectoryBudget(0)
		for i := range 50 {
			if !startJudge(t, budget, 1).loaded {
				t.Fatalf("judge %d has to wait", i)
			}
		}
		if budget.excess() != 0 {
			t.Errorf("they take %d bytes from attempts", budget.excess())
		}
	})
}

func TestLargeTrajectoryTakesMemoryFromAttemptsUntilItsJudgeEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := newTrajectoryBudget(0)
		judge := startJudge(t, budget, 200)
		if budget.excess() < 200<<20 {
			t.Errorf("the excess is %d MiB", budget.excess()>>20)
		}
		close(judge.end)
		synctest.Wait()
		if budget.excess() != 0 {
			t.Errorf("after the judge, the excess is %d bytes", budget.excess())
		}
	})
}

func TestLoadThatFailsOrIsCancelledKeepsNoMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := newTrajectoryBudget(0)
		_, _, err := budget.load(t.Context(), func() ([]*pb.Event, error) { return trajectoryOf(200), errFenced })
		if !errors.Is(err, errFenced) {
			t.Errorf("a failed fetch gave %v", err)
		}
		func() {
			defer func() { _ = recover() }()
			_, _, _ = budget.load(t.Context(), func() ([]*pb.Event, error) { panic("a bug") })
		}()

		large := startJudge(t, budget, 200)
		ctx, cancel := context.WithCancel(t.Context())
		var waiting sync.WaitGroup
		waiting.Go(func() { _, _, err = budget.load(ctx, nil) })
		synctest.Wait()
		cancel()
		waiting.Wait()
		if !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled load gave %v", err)
		}

		close(large.end)
		synctest.Wait()
		if !budget.available.TryAcquire(budget.share + maxReservation) {
			t.Error("part of the budget is lost")
		}
	})
}
