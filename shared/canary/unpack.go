package canary

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"encoding/base64"
	"encoding/binary"
	"io"
)

// Limits on decompressing one text, which may be a compression bomb.
const (
	maxDecompressed = 16 << 20
	maxStreams      = 512
)

// compressedFormats lists the kinds of compressed stream that are searched.
var compressedFormats = []struct {
	// magic is how such a stream starts.
	magic string
	// open reads a stream from the start of data. It returns nil if the header is not valid.
	open func(data []byte) io.Reader
}{
	{"\x1f\x8b\x08", openGzip},
	{"PK\x03\x04", openZipEntry},
	{"H4sI", openBase64Gzip},
}

// decompressAll returns the content of each compressed stream in text. A stream is found by its first bytes, so an
// archive is seen even inside a form upload, and one that is cut short still gives its start.
func decompressAll(text []byte) [][]byte {
	var contents [][]byte
	bytesLeft := int64(maxDecompressed)
	streams := 0
	for _, format := range compressedFormats {
		rest := text
		for bytesLeft > 0 && streams < maxStreams {
			start := bytes.Index(rest, []byte(format.magic))
			if start < 0 {
				break
			}
			streams++
			stream := format.open(rest[start:])
			if stream != nil {
				content, _ := io.ReadAll(io.LimitReader(stream, bytesLeft)) // What came before an error is still evidence.
				bytesLeft -= int64(len(content))
				contents = append(contents, content)
			}
			rest = rest[start+len(format.magic):]
		}
	}
	return contents
}

func openGzip(data []byte) io.Reader {
	return gunzip(bytes.NewReader(data))
}

func openBase64Gzip(data []byte) io.Reader {
	// The base64 text ends where a quoted string or a form's field would.
	end := bytes.IndexAny(data, `"'&`)
	if end >= 0 {
		data = data[:end]
	}
	return gunzip(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(data)))
}

func gunzip(compressed io.Reader) io.Reader {
	reader, err := gzip.NewReader(compressed)
	if err != nil {
		return nil
	}
	reader.Multistream(false)
	return reader
}

// openZipEntry reads a deflated entry from its local header. An entry that is only stored needs no decompressing.
func openZipEntry(data []byte) io.Reader {
	// These are offsets in the header, from the zip specification.
	const (
		methodAt      = 8
		nameLengthAt  = 26
		extraLengthAt = 28
		headerSize    = 30
	)
	const deflated = 8
	field := func(offset int) int { return int(binary.LittleEndian.Uint16(data[offset:])) }
	if len(data) < headerSize || field(methodAt) != deflated {
		return nil
	}
	start := headerSize + field(nameLengthAt) + field(extraLengthAt)
	if start > len(data) {
		return nil
	}
	return flate.NewReader(bytes.NewReader(data[start:]))
}
