package state

import (
	"bytes"
	"sync"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const (
	// blockRows is roughly how many attempts one goroutine decodes at a time.
	blockRows = 1024
	// maxBlocks bounds the memory that decoded rows take.
	maxBlocks = 8
)

// block is consecutive cells, each as all of its rows.
type block struct {
	cells [][]*pb.Attempt
	err   error
	done  chan struct{}
}

// EachCell visits every cell of the sweep in order, with its rows as Cell.Attempt gives them. Decoding is most of the
// cost, so a few blocks are read ahead on other cores. That is safe in a read transaction, whose pages never change.
func (r *Run) EachCell(set uint32, visit func(rows []*pb.Attempt) error) error {
	p := r.Plan()
	for _, name := range runBuckets() {
		r.bucket(name) // From here on the run is only read.
	}
	for _, name := range []string{cellsBucket, attemptsBucket, verdictsBucket} {
		defer disk.ReadAhead(r.tx.machine.path, r.bucket(name).raw)()
	}
	cells := len(p.Agents) * len(p.Tasks)
	size := max(1, blockRows/int(r.Repeats))
	var readers sync.WaitGroup
	defer readers.Wait()
	var ahead []*block
	for next := 0; next < cells || len(ahead) > 0; ahead = ahead[1:] {
		for ; next < cells && len(ahead) < maxBlocks; next += size {
			b := &block{done: make(chan struct{})}
			from := next
			to := min(next+size, cells)
			readers.Go(func() { r.readBlock(b, set, from, to) })
			ahead = append(ahead, b)
		}
		if err := ahead[0].visit(visit); err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) readBlock(b *block, set uint32, from, to int) {
	defer close(b.done)
	b.err = disk.Guard(r.tx.machine.path, func() error {
		load := r.attemptsInOrder()
		for tasks, i := len(r.Plan().Tasks), from; i < to; i++ {
			cell := r.Cell(i/tasks, i%tasks)
			rows := make([]*pb.Attempt, cell.Rows())
			for repeat := range rows {
				rows[repeat] = cell.row(repeat, set, load)
			}
			b.cells = append(b.cells, rows)
		}
		return nil
	})
}

// attemptsInOrder is Run.attempt for a caller that goes from task to task. The same repeat of the next task is usually
// the next record, so a cursor for each repeat saves a search that deepens as the run grows.
func (r *Run) attemptsInOrder() func(attemptID) *sp.Attempt {
	cursors := map[uint32]*bolt.Cursor{}
	return func(id attemptID) *sp.Attempt {
		var found, sealed []byte
		want := id.key()
		c := cursors[id.repeat]
		if c == nil {
			c = r.bucket(attemptsBucket).raw.Cursor()
			cursors[id.repeat] = c
		} else {
			found, sealed = c.Next()
		}
		if !bytes.Equal(found, want) {
			found, sealed = c.Seek(want)
		}
		if !bytes.Equal(found, want) {
			return r.attempt(id) // It reports the damage.
		}
		attempt := &sp.Attempt{}
		must(proto.Unmarshal(unseal(want, sealed), attempt))
		return attempt
	}
}

func (b *block) visit(visit func([]*pb.Attempt) error) error {
	<-b.done
	for i := 0; b.err == nil && i < len(b.cells); i++ {
		b.err = visit(b.cells[i])
	}
	return b.err
}
