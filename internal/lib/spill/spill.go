// Package spill keeps bytes that may be too many for memory. A Buffer starts in memory, and moves to a temporary file
// when it grows.
package spill

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

// maxInMemory is the size past which a Buffer moves to a file.
const maxInMemory = 1 << 20

// ErrWrite marks a fault of this machine, such as a full disk, as opposed to one in the bytes that were being copied.
var ErrWrite = errors.New("cannot write a temporary file")

// Buffer is a sequence of bytes that only grows. Its file is unlinked as soon as it is made, so a process that is
// killed leaves nothing behind. The zero value is ready to use, and a Buffer is safe for concurrent use.
type Buffer struct {
	// Dir is the folder for the file. Empty means the system's temporary folder.
	Dir string

	// appending keeps the writes of one Append together.
	appending sync.Mutex

	mu     sync.RWMutex
	memory []byte
	file   *os.File
	size   int64
}

// Append adds all that write writes, and returns a reader of those bytes. The reader works until Close.
func (b *Buffer) Append(write func(io.Writer) error) (*io.SectionReader, error) {
	b.appending.Lock()
	defer b.appending.Unlock()
	start := b.Size()
	if err := write(appender{b}); err != nil {
		return nil, err
	}
	return io.NewSectionReader(b, start, b.Size()-start), nil
}

type appender struct{ *Buffer }

func (b appender) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.file == nil && len(b.memory)+len(data) <= maxInMemory {
		b.memory = append(b.memory, data...)
		b.size += int64(len(data))
		return len(data), nil
	}
	if b.file == nil {
		if err := b.moveToFile(); err != nil {
			return 0, fmt.Errorf("%w: %w", ErrWrite, err)
		}
	}
	written, err := b.file.Write(data)
	b.size += int64(written)
	if err != nil {
		return written, fmt.Errorf("%w: %w", ErrWrite, err)
	}
	return written, nil
}

func (b *Buffer) moveToFile() error {
	file, err := os.CreateTemp(b.Dir, "gauntlet-spill-")
	if err != nil {
		return err
	}
	if err := os.Remove(file.Name()); err != nil {
		return errors.Join(err, file.Close())
	}
	if _, err := file.Write(b.memory); err != nil {
		return errors.Join(err, file.Close())
	}
	b.file = file
	b.memory = nil
	return nil
}

// ReadAt implements io.ReaderAt.
func (b *Buffer) ReadAt(data []byte, offset int64) (int, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if b.file == nil {
		return bytes.NewReader(b.memory).ReadAt(data, offset)
	}
	return b.file.ReadAt(data, offset)
}

// Size returns how many bytes have been appended.
func (b *Buffer) Size() int64 {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.size
}

// Close frees the disk space. Reads from the file fail afterwards.
func (b *Buffer) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.file != nil {
		_ = b.file.Close() // Nobody will read the content again.
	}
}

// InMemory returns bytes that are already in memory in the form that Append gives.
func InMemory(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}
