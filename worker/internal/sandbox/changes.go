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

// How much of the changed files is shown, kept for a check that reads them, and searched for canaries.
var (
	shownContents    = protocol.Contents{Each: protocol.ShownHead}
	keptContents     = protocol.Contents{Each: 64 << 10, Total: 8 << 20}
	searchedContents = protocol.Contents{Each: 16 << 20, Total: 256 << 20}
)

// ChangeOptions say what is needed of the changed files, beyond their paths and what is shown of them.
type ChangeOptions struct {
	// Canaries are searched for in the files. They are values by name.
	Canaries map[string]string
	// KeepContents keeps more of the files than is shown.
	KeepContents bool
}

// Changes lists the workspace's files that differ from the baseline.
func (s *Sandbox) Changes(ctx context.Context, options ChangeOptions) (*pb.WorkspaceChanges, error) {
	reader := changeReader{scanner: leakscan.New(options.Canaries), keep: shownContents}
	if options.KeepContents {
		reader.keep = keptContents
	}
	want := reader.keep
	if len(options.Canaries) > 0 {
		want = searchedContents
	}
	found, stream, err := openCall[protocol.Changes](ctx, s, call{request: protocol.Request{Changes: &want}})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	if found.Count > protocol.MaxChanges {
		return nil, fmt.Errorf("%w: %d changes", protocol.ErrProtocol, found.Count)
	}
	reader.from = bufio.NewReader(stream)
	reader.maxLength = want.Each
	reader.changes = &pb.WorkspaceChanges{Omitted: found.Omitted, Incomplete: found.Incomplete, Searched: len(options.Canaries) > 0}
	for range found.Count {
		if err := reader.next(); err != nil {
			return nil, cmp.Or(context.Cause(ctx), s.Err(), err)
		}
	}
	return reader.changes, nil
}

// changeReader turns the guest's stream of changed files into evidence.
type changeReader struct {
	from      io.Reader
	maxLength int64
	scanner   *leakscan.Scanner
	// keep.Total counts down.
	keep      protocol.Contents
	pathBytes int
	changes   *pb.WorkspaceChanges
}

func (r *changeReader) next() error {
	var change protocol.Change
	if err := protocol.Receive(r.from, &change, 16<<10); err != nil {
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

func (r *changeReader) add(change protocol.Change, content []byte) {
	shown := len(r.changes.Files) < protocol.ShownChanges
	limit := min(r.keep.Each, max(r.keep.Total, 0))
	if shown {
		limit = max(limit, protocol.ShownHead)
	}
	kept := slices.Clone(content[:min(int64(len(content)), limit)])
	r.keep.Total -= int64(len(kept))
	headSize := min(len(kept), protocol.ShownHead)
	canaries, partly := r.scanner.Find(change.Path, content)
	file := &pb.FileChange{
		Path:           change.Path,
		Change:         change.Change,
		Size:           change.Size,
		Head:           kept[:headSize],
		Rest:           kept[headSize:],
		Cut:            change.Cut || len(kept) < len(content),
		Canaries:       canaries,
		PartlySearched: r.changes.Searched && (change.Cut || partly),
	}
	if shown {
		r.changes.Files = append(r.changes.Files, file)
		return
	}
	r.changes.More = append(r.changes.More, file)
	r.changes.Omitted++
}
