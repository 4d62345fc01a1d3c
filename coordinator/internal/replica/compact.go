package replica

import (
	"time"

	"github.com/hashicorp/raft"

	"github.com/gauntlet-grid/gauntlet/internal/lib/wait"
)

// A span is spanEntries entries or spanBytes bytes of the log, whichever is reached first. The log is compacted each time that a
// span has been applied, and keeps just that span. So it holds between one and two spans, and a member may be a span behind
// without needing a snapshot.
const (
	spanEntries     = 8192
	spanBytes       = 64 << 20
	compactInterval = time.Second
)

func (n *Node) compactLoop() {
	// Half of what the log already holds counts as applied, or a member that restarts often would never compact.
	first, last, _ := n.folder.log.bounds() // An estimate of zero does no harm.
	n.fsm.entries.Add((last - first) / 2)
	n.fsm.bytes.Add(n.folder.log.bytesAtOpen / 2)

	for wait.Sleep(n.ctx, compactInterval) {
		spanApplied := n.fsm.entries.Load() >= spanEntries || n.fsm.bytes.Load() >= spanBytes
		if !spanApplied || n.snapshots.catchingUp() {
			continue
		}
		if err := n.compactLog(); err != nil {
			n.log.Debug().Err(err).Msg("cannot compact the log yet")
		}
	}
}

// compactLog asks Raft for a snapshot, which writes nothing, but makes Raft delete all entries except the trailing ones.
func (n *Node) compactLog() error {
	config := n.raft.ReloadableConfig()
	config.TrailingLogs = n.fsm.entries.Load()
	if err := n.raft.ReloadConfig(config); err != nil {
		return err
	}
	if err := n.await(n.ctx, func() raft.Future { return n.raft.Snapshot() }); err != nil {
		return err
	}
	n.fsm.entries.Store(0)
	n.fsm.bytes.Store(0)
	return nil
}
