package repo

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// An unpacker expands a pack file, and checks each size before it allocates.
type unpacker struct {
	repo      *Repo
	scanner   *packfile.Scanner
	bytesLeft int64
	objects   map[Hash]*object
	byOffset  map[int64]*object
}

var errPackTooLarge = errors.New("the push is larger than the storage that is left")

// unpack returns a pack's objects. With an error it returns those that it had read.
func (r *Repo) unpack(pack io.Reader) (map[Hash]*object, error) {
	u := &unpacker{
		repo:      r,
		scanner:   packfile.NewScanner(pack),
		bytesLeft: int64(r.quota.Left()),
		objects:   map[Hash]*object{},
		byOffset:  map[int64]*object{},
	}
	_, count, err := u.scanner.Header()
	if err != nil {
		return nil, err
	}
	for range count {
		if err := u.readObject(); err != nil {
			return u.objects, err
		}
	}
	return u.objects, u.checkLinks()
}

func (u *unpacker) readObject() error {
	header, err := u.scanner.NextObjectHeader()
	if err != nil {
		return err
	}
	if header.Length < 0 || header.Length > u.bytesLeft {
		return errPackTooLarge
	}
	buffer := bytes.NewBuffer(make([]byte, 0, header.Length))
	if _, _, err := u.scanner.NextObject(buffer); err != nil {
		return err
	}
	kind := header.Type
	data := buffer.Bytes()
	if kind.IsDelta() {
		u.bytesLeft -= header.Length
		kind, data, err = u.applyDelta(header, data)
		if err != nil {
			return err
		}
	}
	hash, o, err := newObject(kind, data)
	if err != nil {
		return err
	}
	u.bytesLeft -= int64(o.size() + cap(data) - len(data))
	if u.bytesLeft < 0 {
		return errPackTooLarge
	}
	u.objects[hash] = o
	u.byOffset[header.Offset] = o
	return nil
}

func (u *unpacker) applyDelta(header *packfile.ObjectHeader, delta []byte) (plumbing.ObjectType, []byte, error) {
	base := u.byOffset[header.OffsetReference]
	if header.Type == plumbing.REFDeltaObject {
		base = u.find(header.Reference)
	}
	_, n := binary.Uvarint(delta) // The base's size comes before the result's.
	if base == nil || n <= 0 {
		return 0, nil, packfile.ErrInvalidDelta
	}
	size, m := binary.Uvarint(delta[n:])
	if m <= 0 || size > uint64(u.bytesLeft) {
		return 0, nil, errPackTooLarge
	}
	data, err := packfile.PatchDelta(base.data, delta)
	return base.kind, bytes.Clone(data), err
}

func (u *unpacker) find(hash Hash) *object { return cmp.Or(u.objects[hash], u.repo.objects[hash]) }

func (u *unpacker) checkLinks() error {
	for _, o := range u.objects {
		for _, l := range o.links {
			target := u.find(l.hash)
			if l.kind != plumbing.InvalidObject && (target == nil || target.kind != l.kind) {
				return fmt.Errorf("the %s %s is missing", l.kind, l.hash)
			}
		}
	}
	return nil
}

// writePack writes a pack file of version 2. It uses no deltas, since the client is on the same machine.
func writePack(out *bytes.Buffer, objects []*object) {
	start := out.Len()
	out.Write(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(objects))))
	compressor, _ := zlib.NewWriterLevel(out, zlib.BestSpeed) // The level is valid, and a buffer cannot fail.
	for _, o := range objects {
		// An object's header has its kind and the low four bits of its size, and then the rest of the size as a varint.
		first := byte(o.kind)<<4 | byte(len(o.data)&0xf)
		rest := uint64(len(o.data) >> 4)
		if rest == 0 {
			out.WriteByte(first)
		} else {
			out.Write(binary.AppendUvarint([]byte{first | 0x80}, rest))
		}
		compressor.Reset(out)
		_, _ = compressor.Write(o.data)
		_ = compressor.Close()
	}
	sum := sha1.Sum(out.Bytes()[start:])
	out.Write(sum[:])
}
