package sandbox

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/docker/docker/api/types/mount"
	"github.com/docker/go-units"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// Most engines have no disk quota, and measuring one container is slow. So the watch samples the free space of the
// whole filesystem, which is cheap, and measures a sandbox only when so much has been used since its last measurement
// that it could be over its limit.
const (
	sampleEvery = 100 * time.Millisecond
	// These catch growth that deletions elsewhere have masked. Counting files walks the whole image, so it is rarer.
	measureEvery = 30 * time.Second
	countEvery   = 5 * time.Minute
	// inodeCost is what a file counts for at the least.
	inodeCost = 4096
	// Below the floor no sandbox starts and large ones are ended. Below a quarter of it, all are.
	floorBytes  = 512 << 20
	floorInodes = 20_000
	largeUse    = 64 << 20
)

// growth adds up every fall in free space, and ignores every rise.
type growth struct{ bytes, inodes int64 }

type diskWatch struct {
	mu    sync.Mutex
	last  *protocol.Free
	grown growth
}

// diskUse is a sandbox's part of the watch. diskWatch.mu guards it.
type diskUse struct {
	watched, sampling, measuring bool
	used                         int64
	// The watch's growth when the sandbox's bytes, and its files, were last counted.
	at growth
	// admitted is the watch's growth when the sandbox started.
	admitted          growth
	measured, counted time.Time
	// rest keeps a sandbox with very many files from taking all of the engine's time.
	rest time.Duration
}

func (d *diskWatch) record(free protocol.Free) {
	if d.last != nil {
		d.grown.bytes += max(0, d.last.Bytes-free.Bytes)
		d.grown.inodes += max(0, d.last.Inodes-free.Inodes)
	}
	d.last = &free
}

func (d *diskWatch) shortOfInodes(divisor int64) bool {
	return d.last != nil && d.last.Inodes >= 0 && d.last.Inodes < floorInodes/divisor
}

func (d *diskWatch) below(divisor int64) bool {
	return d.last != nil && d.last.Bytes < floorBytes/divisor || d.shortOfInodes(divisor)
}

func (d *diskWatch) isLow() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.below(1)
}

func (d *diskWatch) admit(s *Sandbox, free protocol.Free) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.record(free)
	if d.below(1) {
		return ErrDiskFull
	}
	s.disk = diskUse{watched: true, at: d.grown, admitted: d.grown, measured: time.Now(), counted: time.Now()}
	return nil
}

// checkSetup fails if a sandbox is over its limit before the agent has begun. The watch would otherwise notice that a
// moment later, and blame the agent.
func (d *diskWatch) checkSetup(ctx context.Context, s *Sandbox) error {
	free, err := ask[protocol.Free](ctx, s, call{request: protocol.Request{Free: true}})
	if err != nil {
		return err
	}
	limit := s.limits.GetDisk()
	d.mu.Lock()
	d.record(free)
	bytes := d.grown.bytes - s.disk.admitted.bytes
	manyFiles := (d.grown.inodes-s.disk.admitted.inodes)*inodeCost > limit
	d.mu.Unlock()
	if (bytes > limit || manyFiles) && s.diskUsed(manyFiles) > limit {
		return fmt.Errorf("the task's files and setup are over its disk limit of %s", units.BytesSize(float64(limit)))
	}
	return nil
}

// verdict returns why a sandbox that uses so much must end, or nil.
func (d *diskWatch) verdict(used, limit int64) error {
	switch {
	case used > limit:
		return &KilledError{Reason: "it went over its disk limit of " + units.BytesSize(float64(limit))}
	case d.below(4), d.below(1) && used > largeUse:
		return ErrDiskFull
	default:
		return nil
	}
}

// due reports whether to measure a sandbox now, and whether its files must be counted too.
func (d *diskWatch) due(u diskUse, limit int64, now time.Time) (measure, countFiles bool) {
	since := now.Sub(u.measured)
	if u.measuring || since < u.rest {
		return false, false
	}
	countFiles = (d.grown.inodes-u.at.inodes)*inodeCost > limit || d.shortOfInodes(1) || now.Sub(u.counted) > countEvery
	return countFiles || d.below(1) || u.used+d.grown.bytes-u.at.bytes > limit || since > measureEvery, countFiles
}

func (e *Engine) watchDisk() {
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			e.disk.tick(e.sandboxes(), now)
		case <-e.ctx.Done():
			return
		}
	}
}

func (d *diskWatch) tick(all []*Sandbox, now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	all = slices.DeleteFunc(all, func(s *Sandbox) bool { return !s.disk.watched || s.Err() != nil })
	for _, s := range all {
		measure, countFiles := d.due(s.disk, s.limits.GetDisk(), now)
		if measure {
			s.disk.measuring = true
			s.disk.at.bytes = d.grown.bytes
			if countFiles {
				s.disk.at.inodes = d.grown.inodes
				s.disk.counted = now
			}
			go d.measure(s, countFiles)
		}
	}
	// Any guest can sample, which works also for an engine on another host. One that is slow is passed over.
	all = slices.DeleteFunc(all, func(s *Sandbox) bool { return s.disk.sampling })
	if len(all) > 0 {
		s := all[rand.IntN(len(all))]
		s.disk.sampling = true
		go d.sample(s)
	}
}

func (d *diskWatch) sample(s *Sandbox) {
	free, err := ask[protocol.Free](s.ctx, s, call{request: protocol.Request{Free: true}})
	d.mu.Lock()
	defer d.mu.Unlock()
	s.disk.sampling = false
	if err == nil {
		d.record(free)
	}
}

func (d *diskWatch) measure(s *Sandbox, countFiles bool) {
	began := time.Now()
	used := s.diskUsed(countFiles)
	d.mu.Lock()
	defer d.mu.Unlock()
	s.disk.measuring = false
	s.disk.used = used
	s.disk.measured = time.Now()
	s.disk.rest = min(time.Since(began), time.Second)
	if err := d.verdict(used, s.limits.GetDisk()); err != nil {
		s.end(err)
	}
}

// diskUsed adds what the engine sees, the container's own layer, to what only the guest does: the image's volumes,
// and deleted files that are still open. Whichever cannot be measured counts as nothing until the next time.
func (s *Sandbox) diskUsed(countFiles bool) int64 {
	ctx, cancel := context.WithTimeout(s.ctx, enginePatience)
	defer cancel()
	var layer int64
	var volumes []string
	found, _, err := s.engine.docker.ContainerInspectWithRaw(ctx, s.id, true)
	if err == nil && found.SizeRw != nil && *found.SizeRw >= 0 {
		layer = *found.SizeRw
		for _, m := range found.Mounts {
			_, declared := found.Config.Volumes[m.Destination]
			if declared && m.Type == mount.TypeVolume && m.RW {
				volumes = append(volumes, m.Destination)
			}
		}
	} else {
		countFiles = true
	}
	if layer > s.limits.GetDisk() {
		return layer
	}
	if countFiles {
		volumes = []string{"/"}
	}
	rest, _ := ask[int64](ctx, s, call{request: protocol.Request{Usage: &protocol.Usage{Trees: volumes}}, takes: unbounded})
	if countFiles {
		return max(layer, rest)
	}
	return layer + rest
}
