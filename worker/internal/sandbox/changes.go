package sandbox

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/gauntlet-grid/gauntlet/internal/lib/leakscan"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// These budgets say how much of the changed files is shown, kept for a check that reads them, and searched for canaries.
var (
	shownContents    = protocol.Contents{Each: protocol.ShownHead}
	keptContents     = protocol.Contents{Each: 64 << 10, Total: 8 << 20}
	searchedContents = protocol.Contents{Each: 16 << 20, Total: 256 << 20}
)

// ChangeOptions say what is needed of the changed files, beyond their paths and the heads that are shown.
type ChangeOptions struct {
	// Canaries are searched for in the files. The map holds their values by name.
	Canaries map[string]string
	// KeepContents keeps more of the files than is shown, for a check that reads them.
	KeepContents bool
}

// Changes lists the workspace's files that differ from the baseline.
func (s *Sandbox) Changes(ctx context.Context, options ChangeOptions) (*pb.WorkspaceChanges, error) {
	keep := shownContents
	if options.KeepContents {
		keep = keptContents
	}
	fetch := keep
	search := len(options.Canaries) > 0
	if search {
		fetch = searchedContents
	}
	found, stream, err := openCall[protocol.Changes](ctx, s, call{request: protocol.Request{Changes: &fetch}})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	stop := context.AfterFunc(ctx, func() { stream.Close() })
	defer stop()
	if found.Count > protocol.MaxChanges {
		return nil, fmt.Errorf("%w: %d changes", protocol.ErrProtocol, found.Count)
	}
	reader := changeReader{
		from:      bufio.NewReader(stream),
		maxLength: fetch.Each,
		scanner:   leakscan.New(options.Canaries),
		keep:      keep,
		changes:   &pb.WorkspaceChanges{Omitted: found.Omitted, Incomplete: found.Incomplete, Searched: search},
	}
	for range found.Count {
		if err := reader.readChange(); err != nil {
			return nil, cmp.Or(context.Cause(ctx), s.Err(), err)
		}
	}
	return reader.changes, nil
}

type changeReader struct {
	from      io.Reader
	maxLength int64
	scanner   *leakscan.Scanner
	// keep is what is left of the budget for contents to keep.
	keep      protocol.Contents
	pathBytes int
	changes   *pb.WorkspaceChanges
}

// readChange reads one change. The guest is not trusted to keep to the limits that it was given.
func (r *changeReader) readChange() error {
	var change protocol.Change
	if err := protocol.Receive(r.from, &change, protocol.MaxChange); err != nil {
		return err
	}
	r.pathBytes += len(change.Path)
	if change.Length < 0 || change.Length > r.maxLength || r.pathBytes > protocol.MaxPathBytes {
		return fmt.Errorf("%w: the changes are larger than was asked for", protocol.ErrProtocol)
	}
	content := make([]byte, change.Length)
	if _, err := io.ReadFull(r.from, content); err != nil {
		return err
	}
	r.add(change, content)
	return nil
}

// add searches all of content for canaries, and keeps as much of it as the budget allows.
func (r *changeReader) add(change protocol.Change, content []byte) {
	// Files stops growing at ShownChanges, and the budget treats every index from there on alike.
	index := len(r.changes.Files)
	limit := r.keep.Limit(index)
	kept := slices.Clone(content[:min(int64(len(content)), limit)])
	r.keep.Total -= int64(len(kept))
	headSize := min(len(kept), protocol.ShownHead)
	canaries, partlySearched := r.scanner.Find(change.Path, content)
	file := &pb.FileChange{
		Path:           change.Path,
		Change:         change.Change,
		Size:           change.Size,
		Head:           kept[:headSize],
		Rest:           kept[headSize:],
		Cut:            change.Cut || len(kept) < len(content),
		Canaries:       canaries,
		PartlySearched: r.changes.Searched && (change.Cut || partlySearched),
	}
	if index < protocol.ShownChanges {
		r.changes.Files = append(r.changes.Files, file)
		return
	}
	r.changes.More = append(r.changes.More, file)
	r.changes.Omitted++
}
