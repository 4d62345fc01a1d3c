// Package backup writes and reads backup files. A backup is a header line, the state file, and a SHA-256 of both.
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
	// headerFormat takes the size of the state file. The header's length is fixed.
	headerFormat = "gauntlet backup 1 %020d\n"
	// bufferSize is also the size of the writes that the destination sees.
	bufferSize = 256 << 10
)

var ErrInvalid = errors.New("not a usable backup")

var errTruncated = fmt.Errorf("%w: it is cut short", ErrInvalid)

func Write(destination io.Writer, size int64, state io.WriterTo) error {
	buffered := bufio.NewWriterSize(destination, bufferSize)
	checksum := sha256.New()
	checksummed := io.MultiWriter(buffered, checksum)
	if _, err := fmt.Fprintf(checksummed, headerFormat, size); err != nil {
		return err
	}
	if _, err := state.WriteTo(checksummed); err != nil {
		return err
	}
	if _, err := buffered.Write(checksum.Sum(nil)); err != nil {
		return err
	}
	return buffered.Flush()
}

// Open returns a reader of the state file in a backup. The reader ends with io.EOF only if the backup is whole and unchanged.
func Open(source io.Reader) (io.Reader, error) {
	header := fmt.Appendf(nil, headerFormat, 0) // A placeholder of the right length.
	size, err := io.ReadFull(source, header)
	if err != nil && !isEOF(err) {
		return nil, err
	}
	r := &reader{source: source, checksum: sha256.New()}
	r.checksum.Write(header)
	_, err = fmt.Sscanf(string(header[:size]), headerFormat, &r.remaining)
	if err != nil || r.remaining <= 0 {
		return nil, fmt.Errorf("%w: it does not begin as those from `gauntlet cluster backup` do", ErrInvalid)
	}
	return r, nil
}

func isEOF(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

type reader struct {
	source    io.Reader
	checksum  hash.Hash
	remaining int64
	// finalErr is what every read past the end of the state file returns.
	finalErr error
}

func (r *reader) Read(p []byte) (int, error) {
	if r.remaining == 0 {
		if r.finalErr == nil {
			r.finalErr = r.verifyChecksum()
		}
		return 0, r.finalErr
	}
	n, err := io.LimitReader(r.source, r.remaining).Read(p)
	r.checksum.Write(p[:n])
	r.remaining -= int64(n)
	if isEOF(err) {
		return n, errTruncated
	}
	return n, err
}

// verifyChecksum returns io.EOF if the rest of the backup is exactly the right checksum.
func (r *reader) verifyChecksum() error {
	stored, err := io.ReadAll(io.LimitReader(r.source, sha256.Size+1)) // The extra byte shows up trailing data.
	switch {
	case err != nil:
		return err
	case len(stored) < sha256.Size:
		return errTruncated
	case !bytes.Equal(stored, r.checksum.Sum(nil)):
		return fmt.Errorf("%w: it fails its checksum", ErrInvalid)
	}
	return io.EOF
}
