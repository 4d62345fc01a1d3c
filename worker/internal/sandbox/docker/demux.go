package docker

import (
	"encoding/binary"
	"io"
	"strings"
	"sync/atomic"
)

const (
	stdoutStream = 1
	maxStderr    = 300
)

// demux reads a container's standard output from the engine's frames, and keeps the start of its standard error.
// Unlike Docker's stdcopy, it needs neither a goroutine nor a buffer for each sandbox.
type demux struct {
	from io.Reader
	// remaining counts the unread bytes of the current frame.
	remaining int64
	stderr    strings.Builder
	ended     atomic.Bool
}

func (d *demux) Read(p []byte) (int, error) {
	for d.remaining == 0 {
		if err := d.nextFrame(); err != nil {
			d.ended.Store(true)
			return 0, err
		}
	}
	n, err := d.from.Read(p[:min(int64(len(p)), d.remaining)])
	d.remaining -= int64(n)
	return n, err
}

// nextFrame reads a frame's header, and also its payload unless that belongs to standard output.
func (d *demux) nextFrame() error {
	// A header is the stream's number, three unused bytes, and the size of the payload.
	var header [8]byte
	if _, err := io.ReadFull(d.from, header[:]); err != nil {
		return err
	}
	size := int64(binary.BigEndian.Uint32(header[4:]))
	if header[0] == stdoutStream {
		d.remaining = size
		return nil
	}
	room := int64(maxStderr - d.stderr.Len())
	kept, _ := io.CopyN(&d.stderr, d.from, min(size, room)) // A failure here recurs in the next read.
	_, err := io.CopyN(io.Discard, d.from, size-kept)
	return err
}

func (d *demux) firstStderrLine() string {
	line, _, _ := strings.Cut(d.stderr.String(), "\n")
	return strings.ToValidUTF8(line, "")
}
