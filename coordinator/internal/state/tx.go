package state

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Tx is the state within one transaction. It decodes the header and each run once, and a write transaction stores
// them again at its end.
type Tx struct {
	machine *Machine
	bolt    *bolt.Tx
	now     int64 // from the entry being applied
	head    *sp.Header
	runs    map[uint64]*Run // nil for a run that does not exist
}

// Run is one run within a transaction.
type Run struct {
	*sp.Run
	tx      *Tx
	data    *bolt.Bucket
	buckets map[string]bucket
	planned *Plan
}

// refuse is the error of a request that was understood and not carried out. Its code is the one that the API gives.
func refuse(code codes.Code, format string, args ...any) error {
	return status.Errorf(code, format, args...)
}

func (tx *Tx) bucket(name string) bucket { return wrap(tx.bolt.Bucket([]byte(name)), name) }

func (tx *Tx) header() *sp.Header {
	if tx.head == nil {
		tx.head = &sp.Header{}
		tx.bucket(headerBucket).mustLoad(key(singleKey), tx.head)
	}
	return tx.head
}

// run is nil for a number that no run has.
func (tx *Tx) run(number uint64) *Run {
	r, known := tx.runs[number]
	if known {
		return r
	}
	record := (&sp.Run{})
	if tx.bucket(runsBucket).load(key64(number), record) {
		r = &Run{Run: record, tx: tx}
	}
	tx.remember(number, r)
	return r
}

func (tx *Tx) remember(number uint64, r *Run) {
	if tx.runs == nil {
		tx.runs = map[uint64]*Run{}
	}
	tx.runs[number] = r
}

// Find takes a run's id, or a sweep's name for its latest run.
func (tx *Tx) Find(name string) (*Run, error) {
	if name == "" {
		return nil, refuse(codes.InvalidArgument, "no run was named")
	}
	var number uint64
	value := tx.bucket(idsBucket).get(key(name))
	if value != nil {
		number = key(value).u64(0)
	} else {
		for k := range tx.bucket(namesBucket).all(nameKey(name)) {
			number = k[sha256.Size:].u64(0)
		}
	}
	r := tx.run(number)
	if r != nil {
		return r, nil
	}
	return nil, refuse(codes.NotFound, "no run has the id or name %.100q", name)
}

func nameKey(name string, number ...uint64) key {
	sum := sha256.Sum256([]byte(name))
	return append(sum[:], key64(number...)...)
}

// Runs lists every run, newest first.
func (tx *Tx) Runs() []*Run {
	var runs []*Run
	for _, k := range slices.Backward(tx.bucket(runsBucket).keys(nil)) {
		runs = append(runs, tx.run(k.u64(0)))
	}
	return runs
}

func (r *Run) bucket(name string) bucket {
	if b, ok := r.buckets[name]; ok {
		return b
	}
	if r.data == nil {
		r.data = wrap(r.tx.bucket(dataBucket).raw.Bucket(key64(r.Number)), fmt.Sprint("run ", r.Id)).raw
		r.buckets = map[string]bucket{}
	}
	r.buckets[name] = wrap(r.data.Bucket([]byte(name)), name)
	return r.buckets[name]
}

// flush stores what the transaction decoded, and gives the Live that follows before.
func (tx *Tx) flush(before *Live) *Live {
	live := &Live{Header: tx.header(), Active: maps.Clone(before.Active), Bytes: tx.bolt.Size()}
	tx.bucket(headerBucket).store(key(singleKey), live.Header)
	for _, number := range slices.Sorted(maps.Keys(tx.runs)) {
		r := tx.runs[number]
		if r != nil {
			tx.bucket(runsBucket).store(key64(number), r.Run)
		}
		switch {
		case r == nil || !r.active():
			tx.bucket(activeBucket).remove(key64(number))
			delete(live.Active, number)
		case live.Active[number] == nil:
			tx.bucket(activeBucket).put(key64(number))
			fallthrough
		default:
			live.Active[number] = r.Run
		}
	}
	return live
}

func (r *Run) active() bool { return !Ended(r.Run) || Leased(r.Run) > 0 }

// Ended reports whether the run is finished or cancelled.
func Ended(r *sp.Run) bool {
	return r.State == pb.RunState_RUN_STATE_FINISHED || r.State == pb.RunState_RUN_STATE_CANCELLED
}

// Leased counts the run's attempts and verdicts that workers are on.
func Leased(r *sp.Run) uint64 {
	n := r.Totals.Running
	for _, set := range r.Sets {
		n += set.Running
	}
	return n
}

// Judging counts the verdicts that are queued or being made.
func Judging(r *sp.Run) (n uint64) {
	for _, set := range r.Sets {
		n += set.Queued + set.Running
	}
	return n
}

// OverBudget reports whether the run has a budget and has spent it.
func OverBudget(r *sp.Run) bool { return r.BudgetUsd > 0 && r.SpentUsd >= r.BudgetUsd }

// settle works out the run's state. Every command that changes a run ends with it.
func (r *Run) settle() {
	if r.rescoringDone() {
		r.Rescoring = false
	}
	switch {
	case r.Cancelled && !r.Rescoring:
		r.State = pb.RunState_RUN_STATE_CANCELLED
	case r.Totals.Pending+r.Totals.Running+Judging(r.Run) == 0:
		r.State = pb.RunState_RUN_STATE_FINISHED
		r.Paused = false
	case r.Paused || OverBudget(r.Run):
		r.State = pb.RunState_RUN_STATE_PAUSED
	default:
		r.State = pb.RunState_RUN_STATE_RUNNING
	}
	if !Ended(r.Run) {
		r.EndedMilli = 0
		return
	}
	r.Holds = nil
	if r.EndedMilli == 0 {
		r.EndedMilli = r.tx.now
	}
}

func (r *Run) rescoringDone() bool {
	return r.Rescoring && !slices.ContainsFunc(r.Sets, func(s *sp.VerdictSet) bool { return s.Rescored && s.Queued+s.Running > 0 })
}
