package repo

import (
	"bytes"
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
	repo     *Repo
	scanner  *packfile.Scanner
	room     int64
	objects  map[Hash]*object
	byOffset map[int64]*object
}

var errPackTooLarge = errors.New("the push is larger than the storage that is left")

// unpack returns a pack's objects. With an error it returns those that it had read.
func (r *Repo) unpack(pack io.Reader) (map[Hash]*object, error) {
	u := &unpacker{r, packfile.NewScanner(pack), int64(r.quota.Left()), map[Hash]*object{}, map[int64]*object{}}
	_, count, err := u.scanner.Header()
	for ; err == nil && count > 0; count-- {
		err = u.next()
	}
	if err == nil {
		err = u.checkLinks()
	}
	return u.objects, err
}

func (u *unpacker) next() error {
	header, err := u.scanner.NextObjectHeader()
	if err != nil {
		return err
	}
	if header.Length < 0 || header.Length > u.room {
		return errPackTooLarge
	}
	buffer := bytes.NewBuffer(make([]byte, 0, header.Length))
	if _, _, err := u.scanner.NextObject(buffer); err != nil {
		return err
	}
	kind := header.Type
	data := buffer.Bytes()
	if kind.IsDelta() {
		u.room -= header.Length
		kind, data, err = u.patch(header, data)
		if err != nil {
			return err
		}
	}
	hash, o, err := newObject(kind, data)
	if err != nil {
		return err
	}
	u.room -= int64(o.size() + cap(data) - len(data))
	if u.room < 0 {
		return errPackTooLarge
	}
	u.objects[hash] = o
	u.byOffset[header.Offset] = o
	return nil
}

func (u *unpacker) patch(header *packfile.ObjectHeader, delta []byte) (plumbing.ObjectType, []byte, error) {
	base := u.byOffset[header.OffsetReference]
	if header.Type == plumbing.REFDeltaObject {
		base = u.find(header.Reference)
	}
	_, n := binary.Uvarint(delta) // The base's size comes before the result's.
	if base == nil || n <= 0 {
		return 0, nil, packfile.ErrInvalidDelta
	}
	size, m := binary.Uvarint(delta[n:])
	if m <= 0 || size > uint64(u.room) {
		return 0, nil, errPackTooLarge
	}
	data, err := packfile.PatchDelta(base.data, delta)
	return base.kind, bytes.Clone(data), err
}

func (u *unpacker) find(hash Hash) *object {
	o := u.objects[hash]
	if o != nil {
		return o
	}
	return u.repo.objects[hash]
}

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

// writePack uses no deltas: the other end is on the same machine.
func writePack(out *bytes.Buffer, objects []*object) {
	start := out.Len()
	out.Write(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(objects))))
	z, _ := zlib.NewWriterLevel(out, zlib.BestSpeed) // The level is valid, and a buffer cannot fail.
	for _, o := range objects {
		first := byte(o.kind)<<4 | byte(len(o.data)&0xf)
		rest := uint64(len(o.data) >> 4)
		if rest == 0 {
			out.WriteByte(first)
		} else {
			out.Write(binary.AppendUvarint([]byte{first | 0x80}, rest))
		}
		z.Reset(out)
		_, _ = z.Write(o.data)
		_ = z.Close()
	}
	sum := sha1.Sum(out.Bytes()[start:])
	out.Write(sum[:])
}
