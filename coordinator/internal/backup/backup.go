// Package backup is the form of a backup file: a line that names it, the state file, and a SHA-256 of both.
package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
)

const (
	header = "gauntlet backup 1 %020d\n" // the size of the state file
	// bufferSize is also the size of the writes that a stream sees.
	bufferSize = 256 << 10
)

// ErrInvalid means that a file is not a whole backup.
var ErrInvalid = errors.New("not a usable backup")

// Write writes a state file of this size as a backup.
func Write(w io.Writer, size int64, state io.WriterTo) error {
	out := bufio.NewWriterSize(w, bufferSize)
	sum := sha256.New()
	both := io.MultiWriter(out, sum)
	if _, err := fmt.Fprintf(both, header, size); err != nil {
		return err
	}
	if _, err := state.WriteTo(both); err != nil {
		return err
	}
	if _, err := out.Write(sum.Sum(nil)); err != nil {
		return err
	}
	return out.Flush()
}

// Open gives the state file in a backup. Reading it ends in io.EOF only if it is whole and unchanged.
func Open(r io.Reader) (io.Reader, error) {
	b := &reader{source: r, sum: sha256.New()}
	line := make([]byte, len(fmt.Sprintf(header, 0)))
	if _, err := io.ReadFull(io.TeeReader(r, b.sum), line); err != nil && !cutShort(err) {
		return nil, err
	}
	_, err := fmt.Sscanf(string(line), header, &b.left)
	if err != nil || b.left <= 0 {
		return nil, fmt.Errorf("%w: it does not begin as those from `gauntlet cluster backup` do", ErrInvalid)
	}
	return b, nil
}

func cutShort(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

type reader struct {
	source io.Reader
	sum    hash.Hash
	left   int64
	end    error
}

func (r *reader) Read(p []byte) (int, error) {
	if r.left == 0 {
		if r.end == nil {
			r.end = r.check()
		}
		return 0, r.end
	}
	n, err := r.source.Read(p[:min(int64(len(p)), r.left)])
	r.sum.Write(p[:n])
	r.left -= int64(n)
	if cutShort(err) {
		return n, fmt.Errorf("%w: it is cut short", ErrInvalid)
	}
	return n, err
}

func (r *reader) check() error {
	stored, err := io.ReadAll(io.LimitReader(r.source, sha256.Size+1))
	switch {
	case err != nil:
		return err
	case len(stored) < sha256.Size:
		return fmt.Errorf("%w: it is cut short", ErrInvalid)
	case !bytes.Equal(stored, r.sum.Sum(nil)):
		return fmt.Errorf("%w: it fails its checksum", ErrInvalid)
	}
	return io.EOF
}
