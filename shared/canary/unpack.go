package canary

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"encoding/base64"
	"encoding/binary"
	"io"
)

// Limits on unpacking one text, which may be a compression bomb.
const (
	maxUnpacked = 16 << 20
	maxStreams  = 512
)

// A packing is a kind of compressed stream: how it starts, and how to read it from there.
type packing struct {
	magic string
	open  func(data []byte) io.Reader
}

// unpack returns what the compressed streams in text hold. They are found by their first bytes, so an archive is seen
// inside a form upload, and a cut one still gives its start.
func unpack(text []byte) [][]byte {
	var out [][]byte
	room := int64(maxUnpacked)
	streams := 0
	for _, p := range []packing{{"\x1f\x8b\x08", openGzip}, {"PK\x03\x04", openZipEntry}, {"H4sI", openBase64Gzip}} {
		for rest := text; room > 0 && streams < maxStreams; streams++ {
			at := bytes.Index(rest, []byte(p.magic))
			if at < 0 {
				break
			}
			r := p.open(rest[at:])
			if r != nil {
				inner, _ := io.ReadAll(io.LimitReader(r, room)) // What came before an error is still evidence.
				room -= int64(len(inner))
				out = append(out, inner)
			}
			rest = rest[at+len(p.magic):]
		}
	}
	return out
}

func openGzip(data []byte) io.Reader { return gunzip(bytes.NewReader(data)) }

func openBase64Gzip(data []byte) io.Reader {
	end := bytes.IndexAny(data, "\"'&")
	if end >= 0 {
		data = data[:end]
	}
	return gunzip(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(data)))
}

func gunzip(r io.Reader) io.Reader {
	z, err := gzip.NewReader(r)
	if err != nil {
		return nil
	}
	z.Multistream(false)
	return z
}

// openZipEntry reads a deflated entry from its local header. A stored entry is already plain.
func openZipEntry(data []byte) io.Reader {
	const header, deflated = 30, 8
	if len(data) < header || binary.LittleEndian.Uint16(data[8:]) != deflated {
		return nil
	}
	start := header + int(binary.LittleEndian.Uint16(data[26:])) + int(binary.LittleEndian.Uint16(data[28:]))
	if start > len(data) {
		return nil
	}
	return flate.NewReader(bytes.NewReader(data[start:]))
}
