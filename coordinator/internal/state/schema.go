package state

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

// Top-level buckets. Numbers in keys are big-endian, and every value ends in a checksum.
const (
	headerBucket   = "header"   // singleKey → Header
	runsBucket     = "runs"     // run → Run
	activeBucket   = "active"   // run → nothing
	idsBucket      = "ids"      // id → run
	namesBucket    = "names"    // hash of the name, run → nothing
	requestsBucket = "requests" // request id → SubmitResponse
	blobsBucket    = "blobs"    // address, piece → a byte that is 1 on the last piece, then the data
	liveBucket     = "live"     // lease counter → nothing
	dataBucket     = "data"     // run → a bucket of the buckets below
)

// A run's own buckets. Agents and tasks stand as their slots. Attempts are keyed by repeat before task, which is the
// order that they are leased in, so a commit touches few pages.
const (
	slotsBucket    = "slots"    // singleKey → Slots
	usesBucket     = "uses"     // blob address → nothing
	metersBucket   = "meters"   // a worker's meter → its highest reading
	cellsBucket    = "cells"    // agent, task → cell
	topUpsBucket   = "top-ups"  // lane, task → nothing; see topUpKey for deferred cells
	attemptsBucket = "attempts" // agent, repeat, task → Attempt
	leasesBucket   = "leases"   // lease counter → Lease
	chunksBucket   = "chunks"   // lease counter, index → ChunkRef
	bytesBucket    = "bytes"    // sequence → a chunk's data
	backlogBucket  = "backlog"  // set, agent, repeat, task → Tries
	verdictsBucket = "verdicts" // set, agent, repeat, task → Verdicts
	rechecksBucket = "rechecks" // set, task → bundle address
)

const singleKey = "-"

func createSchema(b *bolt.Tx) error {
	for _, name := range []string{
		headerBucket, runsBucket, activeBucket, idsBucket, namesBucket, requestsBucket, blobsBucket, liveBucket, dataBucket,
	} {
		if _, err := b.CreateBucket([]byte(name)); err != nil {
			return err
		}
	}
	(&Tx{bolt: b}).bucket(headerBucket).store(key(singleKey), &sp.Header{Format: feature.Base})
	return nil
}

func isEmpty(b *bolt.Tx) bool {
	first, _ := b.Cursor().First()
	return first == nil
}

func runBuckets() []string {
	return []string{
		slotsBucket, usesBucket, metersBucket, cellsBucket, topUpsBucket, attemptsBucket,
		leasesBucket, chunksBucket, bytesBucket, backlogBucket, verdictsBucket, rechecksBucket,
	}
}

type key []byte

func key32(numbers ...uint32) key {
	k := make(key, 0, 4*len(numbers))
	for _, n := range numbers {
		k = binary.BigEndian.AppendUint32(k, n)
	}
	return k
}

func key64(numbers ...uint64) key {
	k := make(key, 0, 8*len(numbers))
	for _, n := range numbers {
		k = binary.BigEndian.AppendUint64(k, n)
	}
	return k
}

func (k key) u32(place int) uint32 { return binary.BigEndian.Uint32(k[4*place:]) }
func (k key) u64(place int) uint64 { return binary.BigEndian.Uint64(k[8*place:]) }

// bucket reads and writes checksummed values. Within a transaction only damage or a bug can make it fail, so it panics as
// bbolt itself does. disk.Guard tells the two apart.
type bucket struct{ raw *bolt.Bucket }

func wrap(raw *bolt.Bucket, name string) bucket {
	if raw == nil {
		panic(disk.Damage(fmt.Sprintf("the bucket %q is missing", name)))
	}
	raw.FillPercent = 0.9 // Nearly all keys arrive in order.
	return bucket{raw}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func unseal(k key, sealed []byte) []byte {
	value, ok := disk.Unseal(k, sealed)
	if !ok {
		panic(disk.Damage(fmt.Sprintf("the record %.32x fails its checksum", []byte(k))))
	}
	return value
}

// get gives bytes that last as long as the transaction, or nil.
func (b bucket) get(k key) []byte {
	sealed := b.raw.Get(k)
	if sealed == nil {
		return nil
	}
	return unseal(k, sealed)
}

func (b bucket) has(k key) bool { return b.raw.Get(k) != nil }

// put stores the parts joined.
func (b bucket) put(k key, parts ...[]byte) {
	size := disk.SealSize
	for _, part := range parts {
		size += len(part)
	}
	value := make([]byte, 0, size)
	for _, part := range parts {
		value = append(value, part...)
	}
	must(b.raw.Put(k, disk.Seal(k, value)))
}

func (b bucket) remove(k key) { must(b.raw.Delete(k)) }

func (b bucket) load(k key, m proto.Message) bool {
	value := b.get(k)
	if value != nil {
		must(proto.Unmarshal(value, m))
	}
	return value != nil
}

// mustLoad is for a record that another one refers to.
func (b bucket) mustLoad(k key, m proto.Message) {
	if !b.load(k, m) {
		b.panicMissing(fmt.Sprintf("the %s record %.32x", m.ProtoReflect().Descriptor().Name(), []byte(k)))
	}
}

// panicMissing reports a record that should be in the bucket. A damaged key hides its record, and then fails the
// checksum. If every record passes, the fault is a bug.
func (b bucket) panicMissing(what string) {
	b.keys(nil)
	panic(what + " is missing")
}

func (b bucket) store(k key, m proto.Message) {
	value, err := proto.MarshalOptions{Deterministic: true, UseCachedSize: true}.MarshalAppend(make([]byte, 0, proto.Size(m)+disk.SealSize), m)
	must(err)
	must(b.raw.Put(k, disk.Seal(k, value)))
}

// all yields the records under a prefix, in order. The bucket must not change meanwhile.
func (b bucket) all(prefix key) iter.Seq2[key, []byte] { return b.from(prefix, prefix) }

func (b bucket) from(prefix, start key) iter.Seq2[key, []byte] {
	return func(yield func(key, []byte) bool) {
		c := b.raw.Cursor()
		for k, v := c.Seek(start); k != nil && bytes.HasPrefix(k, prefix); k, v = c.Next() {
			if !yield(k, unseal(k, v)) {
				return
			}
		}
	}
}

// first gives the first record under a prefix, or a nil key.
func (b bucket) first(prefix key) (key, []byte) {
	for k, v := range b.all(prefix) {
		return k, v
	}
	return nil, nil
}

// keys copies the keys under a prefix, so that the bucket can be changed while they are gone through.
func (b bucket) keys(prefix key) []key {
	var keys []key
	for k := range b.all(prefix) {
		keys = append(keys, bytes.Clone(k))
	}
	return keys
}

// clear goes from the end, since bbolt seeks slowly past leaves that the transaction has emptied.
func (b bucket) clear(prefix key) {
	keys := b.keys(prefix)
	for i := len(keys) - 1; i >= 0; i-- {
		b.remove(keys[i])
	}
}
