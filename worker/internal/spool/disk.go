package spool

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

// The file has three buckets. meta holds the format and the secret. leases maps a token to a header and, once there is
// one, the result. chunks maps a token and an index to a chunk.
var (
	metaBucket   = []byte("meta")
	leasesBucket = []byte("leases")
	chunksBucket = []byte("chunks")
)

const (
	format      = "1"
	lockTimeout = time.Second
)

// header is the fixed-size start of a value in the leases bucket.
type header struct {
	Kind                  pb.LeaseKind
	Events, Chunks, Acked uint64
}

// key is a token in a form that sorts.
type key [16]byte

func keyOf(token *pb.Token) (k key) {
	binary.BigEndian.PutUint64(k[:], token.GetEpoch())
	binary.BigEndian.PutUint64(k[8:], token.GetCounter())
	return k
}

func (k key) token() *pb.Token {
	return &pb.Token{Epoch: binary.BigEndian.Uint64(k[:]), Counter: binary.BigEndian.Uint64(k[8:])}
}

func (k key) chunk(index uint64) []byte { return binary.BigEndian.AppendUint64(k[:], index) }

// write is a lease's state at the start of a commit.
type write struct {
	lease  *Lease
	packer trajectory.Packer
	acked  uint64
	chunks []*pb.Chunk
	result *pb.Delivery
}

func (s *Spool) load(path string) error {
	err := catchDamage(func() (err error) {
		s.db, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: lockTimeout, FreelistType: bolt.FreelistMapType})
		if err != nil {
			return err
		}
		return s.db.Update(s.readLeases)
	})
	if err == nil {
		return nil
	}
	if s.db != nil {
		_ = s.db.Close() // The first error is the one to report.
	}
	if errors.Is(err, bolterrors.ErrTimeout) {
		return fmt.Errorf("%s is in use by another worker; give each worker its own data folder", path)
	}
	return fmt.Errorf("cannot open the spool %s: %w; if it is damaged, move it away, and the attempts in it will be run again",
		path, err)
}

// catchDamage runs f, and returns an error if it panics or faults. bbolt does either when it reads a damaged file.
func catchDamage(f func() error) (err error) {
	previous := debug.SetPanicOnFault(true)
	defer debug.SetPanicOnFault(previous)
	defer func() {
		r := recover()
		if r != nil {
			err = fmt.Errorf("damaged file: %v", r)
		}
	}()
	return f()
}

func (s *Spool) readLeases(tx *bolt.Tx) error {
	if tx.Bucket(metaBucket) == nil {
		if err := initialise(tx); err != nil {
			return err
		}
	}
	meta := tx.Bucket(metaBucket)
	found := string(meta.Get([]byte("format")))
	if found != format {
		return fmt.Errorf("it has format %q, and this version reads format %s", found, format)
	}
	s.secret = string(meta.Get([]byte("secret")))
	return tx.Bucket(leasesBucket).ForEach(func(k, value []byte) error {
		var h header
		n, err := binary.Decode(value, binary.BigEndian, &h)
		if err != nil {
			return err
		}
		l := &Lease{spool: s, key: key(k), kind: h.Kind, acked: h.Acked, saved: h.Chunks}
		l.packer = trajectory.Packer{Events: h.Events, Chunks: h.Chunks}
		s.leases[l.key] = l
		if n == len(value) {
			return nil
		}
		l.result = &pb.Delivery{}
		l.resultReady = true
		return proto.Unmarshal(value[n:], l.result)
	})
}

func initialise(tx *bolt.Tx) error {
	for _, name := range [][]byte{metaBucket, leasesBucket, chunksBucket} {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	meta := tx.Bucket(metaBucket)
	return errors.Join(meta.Put([]byte("format"), []byte(format)), meta.Put([]byte("secret"), []byte(rand.Text())))
}

// write is the group commit. A crash before it loses only events that were never delivered. A crash before a
// retirement is stored delivers that lease again, which is harmless.
func (s *Spool) write(writes []write, retired []key) error {
	return catchDamage(func() error {
		return s.db.Update(func(tx *bolt.Tx) error {
			leases := tx.Bucket(leasesBucket)
			chunks := tx.Bucket(chunksBucket)
			for _, k := range retired {
				err := errors.Join(leases.Delete(k[:]), deleteChunks(chunks, k, math.MaxUint64))
				if err != nil {
					return err
				}
			}
			for _, w := range writes {
				if err := w.put(leases, chunks); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func (w write) put(leases, chunks *bolt.Bucket) error {
	k := w.lease.key
	for _, c := range w.chunks {
		data, err := proto.Marshal(c)
		if err != nil {
			return err
		}
		if err := chunks.Put(k.chunk(c.GetIndex()), data); err != nil {
			return err
		}
	}
	value, err := binary.Append(nil, binary.BigEndian, header{w.lease.kind, w.packer.Events, w.packer.Chunks, w.acked})
	if err != nil {
		return err
	}
	value, err = proto.MarshalOptions{}.MarshalAppend(value, w.result)
	if err != nil {
		return err
	}
	return errors.Join(leases.Put(k[:], value), deleteChunks(chunks, k, w.acked))
}

// deleteChunks collects the keys first, because deleting under a bbolt cursor can make the cursor skip a key.
func deleteChunks(chunks *bolt.Bucket, k key, below uint64) error {
	var keys [][]byte
	end := k.chunk(below)
	c := chunks.Cursor()
	for found, _ := c.Seek(k[:]); found != nil && bytes.Compare(found, end) < 0; found, _ = c.Next() {
		keys = append(keys, bytes.Clone(found))
	}
	for _, found := range keys {
		if err := chunks.Delete(found); err != nil {
			return err
		}
	}
	return nil
}
