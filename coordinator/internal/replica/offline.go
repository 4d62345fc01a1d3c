package replica

import (
	"errors"
	"io"
	"os"

	"github.com/hashicorp/raft"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
)

// WrongFolderError means that an operation needs an empty folder and got a used one, or the other way round.
type WrongFolderError string

func (e WrongFolderError) Error() string { return string(e) }

// Restore fills an empty folder with a state file, detached from its cluster. A failure leaves the folder empty.
func Restore(dir string, stateBytes io.Reader) error {
	lock, err := disk.LockFolder(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	f := &Folder{dir: dir}
	if f.hasData(stateFile) || f.hasData(logFile) {
		return WrongFolderError(dir + " already holds a coordinator's data; restore into an empty folder")
	}
	incoming := f.path(incomingFile)
	defer os.Remove(incoming)
	file, err := os.OpenFile(incoming, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, stateBytes)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := state.Verify(incoming); err != nil {
		return err
	}
	machine, err := state.Open(incoming)
	if err != nil {
		return err
	}
	if err := errors.Join(machine.Detach(), machine.Close()); err != nil {
		return err
	}
	return disk.Replace(incoming, f.path(stateFile))
}

func openExisting(dir string) (*Folder, error) {
	f := &Folder{dir: dir}
	if !f.hasData(stateFile) {
		return nil, WrongFolderError(dir + " holds no coordinator's data")
	}
	return OpenFolder(dir)
}

// Position returns the term and index of the last entry in a stopped member's log.
func Position(dir string) (term, index uint64, err error) {
	f, err := openExisting(dir)
	if err != nil {
		return 0, 0, err
	}
	term = f.Machine.Live().Term
	index = f.Machine.Live().Index
	err = f.forEachUnapplied(func(log *raft.Log) error {
		term = log.Term
		index = log.Index
		return nil
	})
	return term, index, errors.Join(err, f.Close())
}

// Recover applies every entry in a stopped member's log, since any of them may have been acknowledged, and detaches the
// state from its cluster.
func Recover(dir string) (err error) {
	f, err := openExisting(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	err = f.forEachUnapplied(func(log *raft.Log) error {
		if log.Type != raft.LogCommand {
			return nil
		}
		_, err := f.apply([]*raft.Log{log})
		return err
	})
	if err != nil {
		return err
	}
	return f.Machine.Detach()
}

// Compact rewrites a stopped member's files without their free pages and applied entries, and returns their size before
// and after.
func Compact(dir string) (before, after int64, err error) {
	f, err := openExisting(dir)
	if err != nil {
		return 0, 0, err
	}
	defer f.lock.Close()
	before = f.size()
	// The last applied entry stays, because the leader's next message is checked against it.
	lastToDelete := max(f.Machine.Live().Index, 1) - 1
	if err := errors.Join(f.log.DeleteRange(0, lastToDelete), f.closeFiles()); err != nil {
		return 0, 0, err
	}
	for _, name := range []string{logFile, stateFile} {
		if err := disk.Compact(f.path(name)); err != nil {
			return 0, 0, err
		}
	}
	return before, f.size(), nil
}

func (f *Folder) size() (bytes int64) {
	for _, name := range []string{stateFile, logFile} {
		info, err := os.Stat(f.path(name))
		if err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}
