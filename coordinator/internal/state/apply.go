package state

import (
	"slices"

	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Entry is one committed entry of the log. It holds either commands or a new list of members.
type Entry struct {
	Index, Term uint64
	Commands    *sp.Entry
	Members     []byte
}

// Result is what one command gave.
type Result struct {
	// Err is a gRPC status, if the command was refused.
	Err error
	// Run names the run that a command was about. Only Submit fills the counts.
	Run     *pb.SubmitResponse
	Leases  []Lease
	Receipt *pb.Receipt
	// Ended says that this delivery ended its lease, and was no repeat.
	Ended bool
}

// Apply commits the entries together, and gives a result for each command of each. Entries that are already applied
// are skipped. After an error nothing is applied, and the member must stop.
func (m *Machine) Apply(entries []Entry) ([][]Result, error) {
	results := make([][]Result, len(entries))
	err := m.update(func(tx *Tx) error {
		head := tx.header()
		for i, entry := range entries {
			if entry.Index <= head.Index {
				continue
			}
			head.Index = entry.Index
			head.Term = entry.Term
			if entry.Members != nil {
				head.Members, head.MembersIndex = entry.Members, entry.Index
			}
			tx.now = entry.Commands.GetUnixMilli()
			results[i] = make([]Result, len(entry.Commands.GetCommands()))
			for j, command := range entry.Commands.GetCommands() {
				if err := tx.checkUnderstood(command); err != nil {
					return err
				}
				results[i][j] = tx.once(command)
			}
		}
		return nil
	})
	return results, err
}

// once applies a command unless its request id has been seen.
func (tx *Tx) once(command *sp.Command) Result {
	if command.RequestId == "" {
		return tx.apply(command)
	}
	requests := tx.bucket(requestsBucket)
	id := nameKey(command.RequestId)
	earlier := (&pb.SubmitResponse{})
	if requests.load(id, earlier) {
		return Result{Run: earlier}
	}
	result := tx.apply(command)
	if result.Err == nil {
		requests.store(id, result.Run)
	}
	return result
}

func (tx *Tx) apply(command *sp.Command) (result Result) {
	switch body := command.Body.(type) {
	case *sp.Command_Barrier:
	case *sp.Command_RaiseLevel:
		tx.raiseLevel(body.RaiseLevel.Level)
	case *sp.Command_PutPiece:
		result.Err = tx.putPiece(body.PutPiece)
	case *sp.Command_Discard:
		tx.discard(body.Discard)
	case *sp.Command_Submit:
		result.Run, result.Err = tx.submit(body.Submit)
	case *sp.Command_Control:
		result = tx.onRun(body.Control.Run, func(r *Run) error { return r.control(body.Control) })
	case *sp.Command_Rescore:
		result = tx.rescore(body.Rescore)
	case *sp.Command_Review:
		result = tx.onRun(body.Review.Run, func(r *Run) error { return r.review(body.Review) })
	case *sp.Command_Grant:
		result.Leases = tx.grant(body.Grant)
	case *sp.Command_Deliver:
		result.Receipt, result.Ended = tx.deliver(body.Deliver)
	case *sp.Command_Expire:
		result.Ended = tx.expire(body.Expire)
	case *sp.Command_Pardon:
		tx.pardon(body.Pardon)
	case *sp.Command_News:
		tx.news(body.News)
	case *sp.Command_Revoke:
		head := tx.header()
		if !slices.Contains(head.Revoked, body.Revoke.Serial) {
			head.Revoked = append(head.Revoked, body.Revoke.Serial)
		}
	}
	return result
}

func (tx *Tx) onRun(name string, change func(*Run) error) Result {
	r, err := tx.Find(name)
	if err == nil {
		err = change(r)
	}
	if err != nil {
		return Result{Err: err}
	}
	r.settle()
	return Result{Run: &pb.SubmitResponse{Run: r.Id}}
}
