package state

// MIGRATE: everything in this file forwards an old name.

import (
	"iter"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
)

var must = disk.Must

func refuse(c codes.Code, f string, a ...any) error  { return Refuse(Code(c.String()), f, a...) }
func (k key) u64(int) uint64                         { return parseKey64(k) }
func wrap(raw *bolt.Bucket, _ string) bucket         { return bucket{disk.Bucket{Raw: raw}, raw} }
func openBucket(p disk.Parent, name []byte) bucket   { return wrap(disk.OpenBucket(p, name).Raw, "") }
func (b bucket) get(k key) []byte                    { return b.Get(k) }
func (b bucket) has(k key) bool                      { return b.Has(k) }
func (b bucket) put(k key, parts ...[]byte)          { b.Put(k, parts...) }
func (b bucket) remove(k key)                        { b.Delete(k) }
func (b bucket) clear(k key)                         { b.DeleteAll(k) }
func (b bucket) all(k key) iter.Seq2[[]byte, []byte] { return b.All(k) }

type bucket struct {
	disk.Bucket
	raw *bolt.Bucket
}

func (r *Refusal) GRPCStatus() *status.Status {
	for code := range codes.Unauthenticated {
		if code.String() == string(r.Code) {
			return status.New(code, r.Message)
		}
	}
	return status.New(codes.Unknown, r.Message)
}
