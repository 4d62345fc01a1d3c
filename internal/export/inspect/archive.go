package inspect

import (
	"archive/zip"
	"bufio"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/flate"

	"github.com/gauntlet-grid/gauntlet/internal/lib/spill"
)

// maxEntrySize is the most that Inspect's viewer reads from one entry. The archive itself may be larger.
const maxEntrySize = 2 << 30

// archive writes a ZIP file. Its memory grows only by the index, which has a few hundred bytes for each entry.
type archive struct {
	zip        *zip.Writer
	compressor *flate.Writer
}

func newArchive(w io.Writer) *archive {
	compressor, _ := flate.NewWriter(nil, flate.DefaultCompression) // Only an unknown level fails.
	return &archive{zip: zip.NewWriter(w), compressor: compressor}
}

func (a *archive) addJSON(name string, value any) error {
	return a.add(name, func(out *bufio.Writer) error { return writeJSON(out, value) })
}

// add compresses an entry before it writes the entry's header. Some versions of the viewer take the sizes from that header,
// where zip.Writer.Create leaves zeros.
func (a *archive) add(name string, write func(*bufio.Writer) error) error {
	var buffer spill.Buffer
	defer buffer.Close()
	checksum := crc32.NewIEEE()
	var size byteCounter
	compressed, err := buffer.Append(func(w io.Writer) error {
		a.compressor.Reset(w)
		out := bufio.NewWriter(io.MultiWriter(a.compressor, checksum, &size))
		if err := write(out); err != nil {
			return err
		}
		if err := out.Flush(); err != nil {
			return err
		}
		return a.compressor.Close()
	})
	if err != nil {
		return err
	}
	if size > maxEntrySize {
		return fmt.Errorf("%s would hold %d bytes, and Inspect's viewer reads at most 2 GiB; leave tasks out with --task or --label", name, size)
	}
	const (
		deflateVersion = 20
		// firstDate is 1 January 1980. A fixed date keeps two exports of the same attempts equal.
		firstDate = 1<<5 | 1
	)
	entry, err := a.zip.CreateRaw(&zip.FileHeader{
		Name:               name,
		Method:             zip.Deflate,
		CreatorVersion:     deflateVersion,
		ReaderVersion:      deflateVersion,
		ModifiedDate:       firstDate,
		CRC32:              checksum.Sum32(),
		CompressedSize64:   uint64(compressed.Size()),
		UncompressedSize64: uint64(size),
	})
	if err != nil {
		return err
	}
	_, err = io.Copy(entry, compressed)
	return err
}

type byteCounter int64

func (c *byteCounter) Write(data []byte) (int, error) {
	*c += byteCounter(len(data))
	return len(data), nil
}
