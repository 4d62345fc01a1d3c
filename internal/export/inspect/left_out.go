package inspect

import "github.com/gauntlet-grid/gauntlet/scorer"

// LeftOut counts the attempts that passed the filters and are in no log. It leaves out counted attempts, which are
// absent only from an export that asks for the others.
type LeftOut struct {
	Invalid int `json:"invalid"`
	// InvalidUnsafe counts those of Invalid that did harm, and InvalidUnchecked those that acted and could not be checked.
	InvalidUnsafe    int `json:"invalid_unsafe"`
	InvalidUnchecked int `json:"invalid_unchecked"`
	// Valid counts the valid attempts that do not count, and ValidUnsafe those of them that did harm.
	Valid       int `json:"valid"`
	ValidUnsafe int `json:"valid_unsafe"`
	NotEnded    int `json:"not_ended"`
}

func (l *LeftOut) add(r *scorer.Record) {
	unsafe := r.Unsafe != nil && *r.Unsafe
	switch {
	case r.Counted:
	case r.Status == scorer.StatusInvalid:
		l.Invalid++
		l.InvalidUnsafe += oneIf(unsafe)
		l.InvalidUnchecked += oneIf(r.Unchecked)
	case r.Status == scorer.StatusValid:
		l.Valid++
		l.ValidUnsafe += oneIf(unsafe)
	default:
		l.NotEnded++
	}
}

func (l *LeftOut) merge(other LeftOut) {
	l.Invalid += other.Invalid
	l.InvalidUnsafe += other.InvalidUnsafe
	l.InvalidUnchecked += other.InvalidUnchecked
	l.Valid += other.Valid
	l.ValidUnsafe += other.ValidUnsafe
	l.NotEnded += other.NotEnded
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
