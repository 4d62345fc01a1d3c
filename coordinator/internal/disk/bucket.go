package disk

import (
	"bytes"
	"fmt"
	"iter"
	"slices"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"
)

// Bucket reads and writes checksummed values in a bbolt bucket. Like its transaction, a Bucket must not be used by two
// goroutines at once, and the bytes that it returns are valid only until the transaction ends.
//
// Within a transaction only damage or a bug can make an operation fail, so the methods panic, as bbolt itself does. Use them
// under CatchPanic, which tells the two apart.
type Bucket struct{ Raw *bolt.Bucket }

// Parent is a bbolt transaction or bucket, either of which can contain buckets.
type Parent interface {
	Bucket(name []byte) *bolt.Bucket
	Cursor() *bolt.Cursor
}

func OpenBucket(parent Parent, name []byte) Bucket {
	raw := parent.Bucket(name)
	if raw == nil {
		panic(damage(fmt.Sprintf("the bucket %q is missing", name)))
	}
	raw.FillPercent = 0.9 // Nearly all keys arrive in order.
	return Bucket{raw}
}

// Must panics on an error that only damage or a bug can cause.
func Must(err error) {
	if err != nil {
		panic(err)
	}
}

// Verified returns a value that was read through Raw, without its checksum. It panics if the checksum is wrong.
func Verified(key, stored []byte) []byte {
	value, ok := StripChecksum(key, stored)
	if !ok {
		panic(damage(fmt.Sprintf("the record %.32x fails its checksum", key)))
	}
	return value
}

// Get returns nil if the key is absent.
func (b Bucket) Get(key []byte) []byte {
	stored := b.Raw.Get(key)
	if stored == nil {
		return nil
	}
	return Verified(key, stored)
}

func (b Bucket) Has(key []byte) bool { return b.Raw.Get(key) != nil }

// Put stores a copy of the parts, joined into one value. With no parts, the value is empty.
func (b Bucket) Put(key []byte, parts ...[]byte) {
	size := ChecksumSize
	for _, part := range parts {
		size += len(part)
	}
	value := make([]byte, 0, size)
	for _, part := range parts {
		value = append(value, part...)
	}
	Must(b.Raw.Put(key, AppendChecksum(key, value)))
}

func (b Bucket) Delete(key []byte) { Must(b.Raw.Delete(key)) }

// Load decodes the key's value into the message, and reports whether the key was present.
func (b Bucket) Load(key []byte, message proto.Message) bool {
	value := b.Get(key)
	if value == nil {
		return false
	}
	Must(proto.Unmarshal(value, message))
	return true
}

// MustLoad is Load for a key that must be present, because another value refers to it.
func (b Bucket) MustLoad(key []byte, message proto.Message) {
	if !b.Load(key, message) {
		b.PanicMissing(fmt.Sprintf("the %s record %.32x", proto.MessageName(message).Name(), key))
	}
}

// PanicMissing reports that something which should be in the bucket is not. A damaged key hides its value and then fails
// the checksum, so the whole bucket is read first. If every checksum is right, the fault is a bug.
func (b Bucket) PanicMissing(what string) {
	b.Keys(nil)
	panic(what + " is missing")
}

// Store encodes the message deterministically, so that every replica stores the same bytes.
func (b Bucket) Store(key []byte, message proto.Message) {
	buffer := make([]byte, 0, proto.Size(message)+ChecksumSize)
	value, err := proto.MarshalOptions{Deterministic: true, UseCachedSize: true}.MarshalAppend(buffer, message)
	Must(err)
	Must(b.Raw.Put(key, AppendChecksum(key, value)))
}

// All yields the keys that have the prefix, in order, with their values. The bucket must not change meanwhile.
func (b Bucket) All(prefix []byte) iter.Seq2[[]byte, []byte] { return b.From(prefix, prefix) }

// From is All, without the keys that come before start.
func (b Bucket) From(prefix, start []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		cursor := b.Raw.Cursor()
		for key, stored := cursor.Seek(start); key != nil && bytes.HasPrefix(key, prefix); key, stored = cursor.Next() {
			if !yield(key, Verified(key, stored)) {
				return
			}
		}
	}
}

// First returns the first key that has the prefix, with its value. The key is nil if there is none.
func (b Bucket) First(prefix []byte) (key, value []byte) {
	for key, value := range b.All(prefix) {
		return key, value
	}
	return nil, nil
}

// Keys returns copies of the keys that have the prefix, so the caller may change the bucket while going through them.
func (b Bucket) Keys(prefix []byte) [][]byte {
	var keys [][]byte
	for key := range b.All(prefix) {
		keys = append(keys, bytes.Clone(key))
	}
	return keys
}

// DeleteAll deletes the keys that have the prefix. It starts from the last, because bbolt seeks slowly past leaves that the
// transaction has emptied.
func (b Bucket) DeleteAll(prefix []byte) {
	for _, key := range slices.Backward(b.Keys(prefix)) {
		b.Delete(key)
	}
}
