package state

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

// Pieces cuts a blob into the commands that store it, in the order in which they must be applied.
func Pieces(address string, data []byte) []*sp.Command {
	pieces := slices.Collect(slices.Chunk(data, trajectory.MaxChunk))
	var commands []*sp.Command
	for i, piece := range slices.Backward(pieces) {
		commands = append(commands, &sp.Command{Body: &sp.Command_PutPiece{
			PutPiece: &sp.PutPiece{Address: address, Index: uint32(i), Last: i == len(pieces)-1, Data: piece},
		}})
	}
	return commands
}

// Pack makes a blob of a request that may be too large for one entry of the log.
func Pack(m proto.Message) (address string, data []byte, err error) {
	raw, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if err != nil {
		return "", nil, err
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithZeroFrames(true))
	if err != nil {
		return "", nil, err
	}
	data = encoder.EncodeAll(raw, nil)
	return bundle.Address(data), data, nil
}

func (tx *Tx) unpack(address string, m proto.Message) error {
	var packed bytes.Buffer
	for index, more := uint32(0), true; more; index++ {
		var piece []byte
		piece, more = tx.Piece(address, index)
		if piece == nil {
			return errMissingBlob(address)
		}
		packed.Write(piece)
	}
	decoder, err := zstd.NewReader(&packed, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer decoder.Close()
	raw, err := io.ReadAll(decoder)
	if err != nil {
		return fmt.Errorf("blob %s: %w", address, err)
	}
	return proto.Unmarshal(raw, m)
}

func errMissingBlob(address string) error {
	return refuse(codes.FailedPrecondition, "the bundle %.70q is not stored; submit again", address)
}

// blobKey is nil for text that is no address.
func blobKey(address string, piece ...uint32) key {
	k, err := hex.DecodeString(address)
	if err != nil || len(k) != sha256.Size {
		return nil
	}
	return append(k, key32(piece...)...)
}

// HasBlob reports whether the whole blob is stored.
func (tx *Tx) HasBlob(address string) bool {
	k := blobKey(address, 0)
	return k != nil && tx.bucket(blobsBucket).has(k)
}

// Piece gives a copy of one piece of a blob, or nil.
func (tx *Tx) Piece(address string, index uint32) (data []byte, more bool) {
	k := blobKey(address, index)
	if k == nil {
		return nil, false
	}
	value := tx.bucket(blobsBucket).get(k)
	if value == nil {
		return nil, false
	}
	return bytes.Clone(value[1:]), value[0] == 0
}

func (tx *Tx) putPiece(p *sp.PutPiece) error {
	blobs := tx.bucket(blobsBucket)
	k := blobKey(p.Address, p.Index)
	switch {
	case k == nil:
		return refuse(codes.InvalidArgument, "%.70q is not a SHA-256 in hex", p.Address)
	case blobs.has(k):
	case p.Last:
		blobs.put(k, []byte{1}, p.Data)
	case blobs.has(blobKey(p.Address, p.Index+1)):
		blobs.put(k, []byte{0}, p.Data)
	default: // Its later pieces were discarded meanwhile, or deleted with a run.
		return errMissingBlob(p.Address)
	}
	return nil
}

// requireBlobs checks that all are stored, and gives their keys in order, which is how bbolt takes many keys fastest.
func (tx *Tx) requireBlobs(addresses []string) ([]key, error) {
	slices.Sort(addresses)
	var keys []key
	for _, address := range slices.Compact(addresses) {
		if !tx.HasBlob(address) {
			return nil, errMissingBlob(address)
		}
		keys = append(keys, blobKey(address))
	}
	return keys, nil
}

func (r *Run) use(blobs []key) {
	uses := r.bucket(usesBucket)
	for _, k := range blobs {
		if !uses.has(k) {
			uses.put(k)
		}
	}
}

// users holds some runs' lists of the blobs that they use.
type users []bucket

func (u users) need(blob key) bool {
	return slices.ContainsFunc(u, func(uses bucket) bool { return uses.has(blob) })
}

// usersBeside leaves out one run. No run has the number 0.
func (tx *Tx) usersBeside(run uint64) (u users) {
	data := tx.bucket(dataBucket).raw
	must(data.ForEachBucket(func(number []byte) error {
		if key(number).u64(0) != run {
			u = append(u, wrap(data.Bucket(number).Bucket([]byte(usesBucket)), usesBucket))
		}
		return nil
	}))
	return u
}

// releaseBlobs deletes the blobs that no other run uses.
func (r *Run) releaseBlobs() {
	others := r.tx.usersBeside(r.Number)
	blobs := r.tx.bucket(blobsBucket)
	for k := range r.bucket(usesBucket).all(nil) {
		if others.need(k) {
			continue
		}
		for index := uint32(0); blobs.has(slices.Concat(k, key32(index))); index++ {
			blobs.remove(slices.Concat(k, key32(index)))
		}
	}
}

// UnusedBlobs lists the blobs, whole or not, that no run uses. It reads none of their data.
func (tx *Tx) UnusedBlobs() (addresses []string) {
	seen := map[[sha256.Size]byte]bool{}
	for _, uses := range tx.usersBeside(0) {
		for k := range uses.all(nil) {
			seen[[sha256.Size]byte(k)] = true
		}
	}
	pieces := tx.bucket(blobsBucket).raw.Cursor()
	for k, _ := pieces.First(); k != nil; k, _ = pieces.Next() {
		blob := [sha256.Size]byte(k)
		if !seen[blob] {
			seen[blob] = true
			addresses = append(addresses, hex.EncodeToString(blob[:]))
		}
	}
	return addresses
}

func (tx *Tx) discard(c *sp.Discard) {
	runs := tx.usersBeside(0)
	blobs := tx.bucket(blobsBucket)
	for _, address := range c.Addresses {
		k := blobKey(address)
		if k != nil && !runs.need(k) {
			blobs.clear(k)
		}
	}
}
