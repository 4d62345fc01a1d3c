// Package inspect writes a run as logs in the .eval format of Inspect AI, for that package's viewer and for Scout.
//
// A log is a ZIP archive of JSON files. It holds one agent, with a sample for each task and an epoch for each counted
// repeat. Start with Export. log.go and header.go write a log, sample.go and transcript.go convert one attempt, and
// scores.go and results.go make the scores and their sums.
package inspect

import (
	"errors"
	"io"
	"iter"
	"os"
	"path/filepath"

	"github.com/gauntlet-grid/gauntlet/internal/export"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Options says what the logs are of, and where they go.
type Options struct {
	Dir        string
	Run        *pb.Run
	Sweep      *pb.Sweep
	VerdictSet string
	// Filters describes how the attempts were chosen, for the header.
	Filters map[string]string
	// SplitsCells is set if a filter may keep some attempts of a cell and drop others. No report can be made of those.
	SplitsCells bool
	// Uncounted writes the ended attempts that do not count, in place of those that do.
	Uncounted bool
	// TrustContent lets Inspect's viewer render text as Markdown, and show pictures and links.
	TrustContent bool
}

// Summary says what an export wrote.
type Summary struct {
	Logs, Attempts int
	LeftOut        LeftOut
}

// errNoSamples keeps a log from being written.
var errNoSamples = errors.New("the log has no samples")

// Export writes a log for each agent. The attempts must come in order of agent, task and repeat. Each log appears when
// it is complete, so after an error the folder has the logs of the earlier agents.
func Export(o Options, attempts export.Attempts, events export.Events) (Summary, error) {
	var summary Summary
	if err := os.MkdirAll(o.Dir, 0o777); err != nil {
		return summary, err
	}
	next, stop := iter.Pull2(attempts)
	defer stop()
	cells := &cellReader{next: next}
	if err := cells.advance(); err != nil {
		return summary, err
	}
	for cells.ahead != nil {
		agent := cells.ahead.GetKey().GetAgent()
		log := newLog(&o, agent, events)
		err := export.ToFile(filepath.Join(o.Dir, o.fileName(agent)), func(w io.Writer) error { return log.write(w, cells) })
		if err != nil && !errors.Is(err, errNoSamples) {
			return summary, err
		}
		if err == nil {
			summary.Logs++
		}
		summary.Attempts += log.samples
		summary.LeftOut.merge(log.leftOut)
	}
	return summary, nil
}

func (o *Options) fileName(agent string) string {
	if o.Uncounted {
		return export.NamePart(agent) + "__uncounted.eval"
	}
	return export.NamePart(agent) + ".eval"
}

// hasReport reports whether the logs hold all the counted attempts of their cells.
func (o *Options) hasReport() bool { return !o.SplitsCells && !o.Uncounted }

// cellReader groups a stream of attempts by cell.
type cellReader struct {
	next func() (*pb.Attempt, error, bool)
	// ahead is the first attempt of the next cell, or nil at the end of the stream.
	ahead *pb.Attempt
}

func (r *cellReader) advance() (err error) {
	r.ahead, err, _ = r.next()
	return err
}

func (r *cellReader) isAt(agent string) bool {
	return r.ahead != nil && r.ahead.GetKey().GetAgent() == agent
}

// read returns the attempts of the next cell.
func (r *cellReader) read() ([]*pb.Attempt, error) {
	var cell []*pb.Attempt
	first := r.ahead.GetKey()
	for r.isAt(first.GetAgent()) && r.ahead.GetKey().GetTask() == first.GetTask() {
		cell = append(cell, r.ahead)
		if err := r.advance(); err != nil {
			return nil, err
		}
	}
	return cell, nil
}
