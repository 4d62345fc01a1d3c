package packages

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"
)

const (
	// blockSize is the least that an entry takes on disk. Counting it bounds the number of empty entries.
	blockSize = 4096
	// abandonedAfter is the age at which a partial file is taken to be from a process that died.
	abandonedAfter = time.Hour
)

// storeFile matches an entry's name, and the temporary name that renameio gives it. The folder may be one that the operator
// also uses for other things, so nothing else in it is removed.
var storeFile = regexp.MustCompile(`^(?:[0-9a-f]{64}|(\.)[0-9a-f]{64}\d+)$`)

// store is a folder with one file for each entry. Processes share it without locks: an entry appears by a rename once it is
// whole and synced, and a reader that has it open is not disturbed when it is replaced or removed.
//
// An entry's modification time is when an index was fetched, or when a file was last used. The oldest is evicted first.
type store struct {
	// dir is empty if there is no folder for a cache.
	dir      string
	capacity int64
	// reserve is how much of the disk must stay free.
	reserve int64
	log     zerolog.Logger
	warning sync.Once

	mu sync.Mutex
	// headroom is how much this process may add before it measures the folder again.
	headroom int64
}

// keyOf returns the name of an entry. Its first part is the version of the entries' formats.
func keyOf(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "1 %q", parts))
	return hex.EncodeToString(sum[:])
}

func (s *store) path(key string) string { return filepath.Join(s.dir, key) }

// open returns an entry, or a nil file if there is none that can be read.
func (s *store) open(key string) (*os.File, fs.FileInfo) {
	if s.dir == "" {
		return nil, nil
	}
	file, err := os.Open(s.path(key))
	if err != nil {
		return nil, nil
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, nil
	}
	return file, info
}

// setTime sets an entry's modification time, if the entry is still there.
func (s *store) setTime(key string, when time.Time) {
	if s.dir != "" {
		_ = os.Chtimes(s.path(key), when, when)
	}
}

// create starts an entry. The caller must call Cleanup, whether or not it commits.
func (s *store) create(key string) (*renameio.PendingFile, error) {
	if s.dir == "" {
		return nil, errors.New("this user has no cache folder: set " + dirVariable)
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	if s.shortfall() > 0 {
		s.mu.Lock()
		s.evict()
		s.mu.Unlock()
	}
	if s.shortfall() > 0 {
		return nil, errors.New("its disk is nearly full")
	}
	return renameio.NewPendingFile(s.path(key), renameio.WithTempDir(s.dir), renameio.WithPermissions(0o600))
}

// shortfall returns how many bytes must be freed to restore the disk's reserve. It is negative if there is room to spare.
func (s *store) shortfall() int64 {
	var disk unix.Statfs_t
	if unix.Statfs(s.dir, &disk) != nil {
		return 0
	}
	return s.reserve - int64(disk.Bavail)*int64(disk.Bsize) //nolint:unconvert // The types differ between systems.
}

// commit makes an entry visible, unless it is so large that it would push out most of the others.
func (s *store) commit(pending *renameio.PendingFile, size int64) error {
	if size > s.capacity/2 {
		return nil
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.headroom -= max(size, blockSize)
	if s.headroom < 0 {
		s.evict()
	}
	return nil
}

// put stores an entry if it can.
func (s *store) put(key string, data []byte) {
	pending, err := s.create(key)
	if err != nil {
		s.warn(err)
		return
	}
	defer func() { _ = pending.Cleanup() }()
	_, err = pending.Write(data)
	if err == nil {
		err = s.commit(pending, int64(len(data)))
	}
	if err != nil {
		s.warn(err)
	}
}

func (s *store) warn(err error) {
	s.warning.Do(func() {
		s.log.Warn().Err(err).Msg("the cache of packages cannot be written, so packages are downloaded for each attempt")
	})
}

// evict brings the folder down to nine tenths of its capacity, or further if the disk is short of space. The last tenth may
// then be added before the next look. The caller holds s.mu.
func (s *store) evict() {
	s.headroom = s.capacity / 10
	listing, err := os.ReadDir(s.dir)
	if err != nil {
		s.warn(err)
	}
	var entries []fs.FileInfo
	var total int64
	for _, item := range listing {
		match := storeFile.FindStringSubmatch(item.Name())
		info, err := item.Info()
		switch {
		case match == nil || err != nil:
		case match[1] == "":
			entries = append(entries, info)
			total += max(info.Size(), blockSize)
		case time.Since(info.ModTime()) > abandonedAfter:
			_ = os.Remove(s.path(info.Name()))
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	target := min(s.capacity-s.headroom, total-s.shortfall())
	for _, entry := range entries {
		if total <= target {
			break
		}
		_ = os.Remove(s.path(entry.Name())) // Another process may have removed it already.
		total -= max(entry.Size(), blockSize)
	}
}
