package state

import (
	"crypto/sha256"
	"encoding/binary"

	bolt "go.etcd.io/bbolt"

	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

// These are the top-level buckets, as key → value. A run stands as its number, and every value ends in a checksum.
const (
	headerBucket   = "header"   // soleKey → Header
	runsBucket     = "runs"     // run → Run
	activeBucket   = "active"   // run → nothing
	idsBucket      = "ids"      // id → run
	namesBucket    = "names"    // hash of the sweep's name, run → nothing
	requestsBucket = "requests" // hash of a request id → SubmitResponse
	blobsBucket    = "blobs"    // address, piece → a byte that is 1 on the last piece, then the data
	liveBucket     = "live"     // lease counter → nothing
	dataBucket     = "data"     // run → a bucket of the buckets below
)

// These are the buckets that each run has. Agents and tasks stand as their ordinals (see RunPlan).
const (
	ordinalsBucket = "slots"    // soleKey → Slots
	usesBucket     = "uses"     // blob address → nothing
	metersBucket   = "meters"   // hash of a worker's meter → its highest reading
	cellsBucket    = "cells"    // agent, task → cell
	topUpsBucket   = "top-ups"  // lane, task → nothing; see topUpKey for deferred cells
	attemptsBucket = "attempts" // agent, repeat, task → Attempt
	leasesBucket   = "leases"   // lease counter → Lease
	chunksBucket   = "chunks"   // see package trajstore
	bytesBucket    = "bytes"    // see package trajstore
	backlogBucket  = "backlog"  // set, agent, repeat, task → Tries
	verdictsBucket = "verdicts" // set, agent, repeat, task → Verdicts
	rechecksBucket = "rechecks" // set, task → bundle address
	// These are made at their first use, so they are not among runBuckets.
	pinsBucket        = "pins"         // see pinKey → ImagePin
	cutVerdictsBucket = "cut-verdicts" // as verdictsBucket, for verdicts from before an attempt's latest resume
	chosenBucket      = "chosen"       // set, agent, repeat, task → nothing; the attempts that a scan asks about
	parentsBucket     = "parents"      // agent, task → see parentCell
	strataBucket      = "strata"       // agent, repeat, task → the name of the attempt's stratum for review
	drawnBucket       = "drawn"        // agent, repeat, task → nothing
)

var (
	topBuckets = []string{
		headerBucket, runsBucket, activeBucket, idsBucket, namesBucket, requestsBucket, blobsBucket, liveBucket, dataBucket,
	}
	runBuckets = []string{
		ordinalsBucket, usesBucket, metersBucket, cellsBucket, topUpsBucket, attemptsBucket,
		leasesBucket, chunksBucket, bytesBucket, backlogBucket, verdictsBucket, rechecksBucket,
	}
)

// soleKey is the key in a bucket that has only one value.
const soleKey = "-"

func createSchema(raw *bolt.Tx) error {
	for _, name := range topBuckets {
		if _, err := raw.CreateBucket([]byte(name)); err != nil {
			return err
		}
	}
	tx := &Tx{raw: raw}
	tx.bucket(headerBucket).Store(key(soleKey), &sp.Header{Format: feature.Base})
	return nil
}

func isEmpty(raw *bolt.Tx) bool {
	first, _ := raw.Cursor().First()
	return first == nil
}

// key is a key in a bucket. Numbers in it are big-endian, so that keys sort in numeric order.
type key []byte

func key32(numbers ...uint32) key {
	k := make(key, 0, 4*len(numbers))
	for _, n := range numbers {
		k = binary.BigEndian.AppendUint32(k, n)
	}
	return k
}

func key64(number uint64) key { return binary.BigEndian.AppendUint64(nil, number) }

// uint32At returns one of the numbers that key32 was given.
func uint32At(k key, index int) uint32 { return binary.BigEndian.Uint32(k[4*index:]) }

func parseKey64(k key) uint64 { return binary.BigEndian.Uint64(k) }

// hashKey makes a key of fixed length from text of any length.
func hashKey(text string) key {
	sum := sha256.Sum256([]byte(text))
	return sum[:]
}

// CellID names one agent on one task by their ordinals, which stay the same when the run's sweep changes.
type CellID struct{ Agent, Task uint32 }

func (id CellID) key() key { return key32(id.Agent, id.Task) }

func parseCellKey(k key) CellID { return CellID{Agent: uint32At(k, 0), Task: uint32At(k, 1)} }

type AttemptID struct {
	CellID
	Repeat uint32
}

// key puts the repeat before the task. Attempts are leased in that order, so a commit touches few pages.
func (id AttemptID) key() key { return key32(id.Agent, id.Repeat, id.Task) }

func parseAttemptKey(k key) AttemptID {
	return AttemptID{CellID{Agent: uint32At(k, 0), Task: uint32At(k, 2)}, uint32At(k, 1)}
}

func verdictKey(set uint32, id AttemptID) key { return key32(set, id.Agent, id.Repeat, id.Task) }

func parseVerdictKey(k key) AttemptID {
	const setSize = 4
	return parseAttemptKey(k[setSize:])
}
