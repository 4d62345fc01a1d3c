package plan

import pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"

func (n *Needs) Suits(w *pb.WorkerInfo) bool    { return n.MetBy(w) }              // MIGRATE: use MetBy
func (n *Needs) Equipped(w *pb.WorkerInfo) bool { return n.MetIgnoringOutages(w) } // MIGRATE: use MetIgnoringOutages
func (n *Needs) Lacks(w *pb.WorkerInfo) string  { return n.DescribeMissing(w) }    // MIGRATE: use DescribeMissing
