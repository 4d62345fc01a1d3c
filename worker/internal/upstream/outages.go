package upstream

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/singleflight"
	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/internal/lib/wait"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

const (
	probeTimeout = 15 * time.Second
	// An upstream is down once it has failed probesToConfirm probes in a row, so that one lost connection is no outage.
	probesToConfirm = 2
	// The delay between the probes of an upstream that is down grows by half each time.
	minProbeDelay = 500 * time.Millisecond
	maxProbeDelay = 30 * time.Second
	// maxHoldTime bounds how long a worker probes an upstream, because the run may have ended.
	maxHoldTime = 24 * time.Hour
	maxDetail   = 300
)

// A Probe is a request of the worker's own. No agent has chosen any part of it, so none can make it fail.
type Probe struct {
	// Key is the same for probes that ask the same thing.
	Key string
	// Upstream is what is down if Ask fails.
	Upstream *pb.Upstream
	Ask      func(context.Context) error
}

// Outages knows which upstreams a worker has found down, and probes them until they answer. It is safe for concurrent use.
type Outages struct {
	log      zerolog.Logger
	onChange func()
	ctx      context.Context
	cancel   context.CancelFunc
	confirms singleflight.Group
	watches  sync.WaitGroup

	mu sync.Mutex
	// down is keyed by Probe.Key.
	down map[string]*pb.Upstream
	// answered holds the names that NoteAnswer was given, and met the outages that each cell has met.
	answered map[string]bool
	met      map[string][]*pb.Upstream
}

// NewOutages calls onChange whenever the result of Down has changed.
func NewOutages(log zerolog.Logger, onChange func()) *Outages {
	o := &Outages{
		log:      log,
		onChange: onChange,
		down:     map[string]*pb.Upstream{},
		answered: map[string]bool{},
		met:      map[string][]*pb.Upstream{},
	}
	o.ctx, o.cancel = context.WithCancel(context.Background())
	return o
}

// Close stops the probes. No call to Confirm may be under way.
func (o *Outages) Close() {
	o.cancel()
	o.watches.Wait()
}

// Down lists the upstreams that are down. The caller must not change them.
func (o *Outages) Down() []*pb.Upstream {
	o.mu.Lock()
	defer o.mu.Unlock()
	var list []*pb.Upstream
	for _, key := range slices.Sorted(maps.Keys(o.down)) {
		list = append(list, o.down[key])
	}
	return list
}

// Confirm is for after a request has failed. It returns the upstream if that is down, and nil if the probe is answered.
func (o *Outages) Confirm(probe Probe) *pb.Upstream {
	found, _, _ := o.confirms.Do(probe.Key, func() (any, error) { return o.confirm(probe), nil })
	return found.(*pb.Upstream)
}

func (o *Outages) confirm(probe Probe) *pb.Upstream {
	o.mu.Lock()
	down := o.down[probe.Key]
	o.mu.Unlock()
	if down != nil {
		return down
	}
	err := o.ask(probe)
	for try := 1; try < probesToConfirm && err != nil && wait.Sleep(o.ctx, minProbeDelay); try++ {
		err = o.ask(probe)
	}
	if err == nil {
		return nil
	}
	down = proto.CloneOf(probe.Upstream)
	down.Detail = plain.Clip(plain.Line(err.Error()), maxDetail)
	o.log.Warn().Str("upstream", down.GetName()).Msg("holding the work that is granted it: " + down.GetDetail())
	o.mu.Lock()
	o.down[probe.Key] = down
	o.mu.Unlock()
	o.onChange()
	o.watches.Go(func() { o.awaitRecovery(probe) })
	return down
}

func (o *Outages) awaitRecovery(probe Probe) {
	ctx, cancel := context.WithTimeout(o.ctx, maxHoldTime)
	defer cancel()
	for delay := minProbeDelay; wait.Sleep(ctx, delay); delay = min(delay*3/2, maxProbeDelay) {
		if o.ask(probe) == nil {
			o.log.Info().Str("upstream", probe.Upstream.GetName()).Msg("it answers again")
			break
		}
	}
	o.mu.Lock()
	delete(o.down, probe.Key)
	o.mu.Unlock()
	o.onChange()
}

func (o *Outages) ask(probe Probe) error {
	ctx, cancel := context.WithTimeout(o.ctx, probeTimeout)
	defer cancel()
	return probe.Ask(ctx)
}

// NoteAnswer remembers that this worker has reached a host.
func (o *Outages) NoteAnswer(host string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.answered[host] = true
}

func (o *Outages) HasAnswered(host string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.answered[host]
}

// CountOutage notes that an attempt of the named cell has met an outage that Confirm returned, and returns how many the cell
// has met. One outage counts once, however many of the cell's attempts were running.
func (o *Outages) CountOutage(cell string, down *pb.Upstream) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !slices.Contains(o.met[cell], down) {
		o.met[cell] = append(o.met[cell], down)
	}
	return len(o.met[cell])
}
