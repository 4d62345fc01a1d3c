package coordinator

import (
	"errors"
	"fmt"
	"io"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/backup"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/replica"
)

// ErrBadBackup means that a file is not a backup, or is cut short or changed.
var ErrBadBackup = backup.ErrInvalid

// CheckBackup reads a whole backup, and returns an error if it is invalid or cannot be read.
func CheckBackup(r io.Reader) error {
	state, err := backup.Open(r)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, state)
	return err
}

// Restore fills an empty data folder from a backup. The next Start on it founds a new cluster, in which the attempts
// that were running are interrupted.
func Restore(data string, r io.Reader) error {
	state, err := backup.Open(r)
	if err != nil {
		return err
	}
	return asConfigError(replica.Restore(data, state))
}

// Position returns the term and index of the last entry in a stopped member's log. After a lost quorum, the member to recover
// is the one with the highest term, and among those the one with the highest index.
func Position(data string) (term, index uint64, err error) {
	term, index, err = replica.Position(data)
	return term, index, asConfigError(err)
}

// Recover is the way back from a lost quorum. It detaches a stopped member from its cluster, keeping every entry that it has
// received, so that the next Start founds a new cluster as after Restore. No other member of the old cluster may be
// started again on its old folder.
func Recover(data string) error { return asConfigError(replica.Recover(data)) }

// Compact gives the disk space of deleted runs back. It rewrites a stopped member's files, and needs room for a copy of
// what is kept. It returns their size in bytes before and after.
func Compact(data string) (before, after int64, err error) {
	before, after, err = replica.Compact(data)
	return before, after, asConfigError(err)
}

func asConfigError(err error) error {
	if wrong, ok := errors.AsType[replica.WrongFolderError](err); ok {
		return fmt.Errorf("%w: %w", ErrConfig, wrong)
	}
	return err
}
