// Package firstk decides which repeats of a cell count towards a score: the first k valid ones, in order of repeat.
//
// With k = 2 and the repeats valid, invalid, valid, valid, repeats 0 and 2 count. The choice never depends on which
// attempt ended first, since short attempts would then be favoured.
package firstk

import pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"

// Place says whether a repeat is among the first k valid ones.
type Place uint8

const (
	// None is the place of a repeat that is not valid, or that earlier repeats may push out of the first k.
	None Place = iota
	// Unsettled is the place of a valid repeat that is sure to be among the first k, but follows one that has not ended.
	Unsettled
	// Counted is the place of one of the first k valid repeats, once every repeat before it has ended.
	Counted
)

// Counter walks the repeats of one cell. It allocates nothing.
type Counter struct {
	placesLeft int
	nextRepeat int
	unsettled  bool
}

// New returns a Counter that stands before repeat 0.
func New(k int) Counter { return Counter{placesLeft: k} }

// Next returns the place of a repeat. Calls must come in order of repeat. A repeat that has not ended, or that the calls
// skip, may yet turn out valid, so a place is kept for it.
func (c *Counter) Next(repeat int, status pb.Status) Place {
	open := repeat - c.nextRepeat
	c.nextRepeat = repeat + 1
	if status != pb.Status_STATUS_VALID && status != pb.Status_STATUS_INVALID {
		open++
	}
	c.placesLeft -= max(open, 0)
	c.unsettled = c.unsettled || open != 0
	if status != pb.Status_STATUS_VALID || c.placesLeft <= 0 {
		return None
	}
	c.placesLeft--
	if c.unsettled {
		return Unsettled
	}
	return Counted
}
