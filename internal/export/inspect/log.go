package inspect

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/export"
	"github.com/gauntlet-grid/gauntlet/internal/lib/spill"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

// evalLog is one agent's log. Samples go straight into the archive. The header comes last, and is summed from those
// same samples, so it agrees with them whatever the filters are and even if the run moves on meanwhile.
type evalLog struct {
	*Options
	id     string
	agent  string
	events export.Events
	models modelNames

	archive *archive
	// summaries holds the items of summaries.json, with commas between them.
	summaries spill.Buffer

	cells, samples, epochs int
	// sampleIDs has an item for each cell that has a sample.
	sampleIDs      []string
	started, ended time.Time
	usage          usageSums
	results        results
	leftOut        LeftOut
	report         *scorer.Builder
}

func newLog(o *Options, agent string, events export.Events) *evalLog {
	k := max(1, int(o.Run.GetK()))
	return &evalLog{
		Options:   o,
		id:        hashID(o.Run.GetId(), o.fileName(agent), o.VerdictSet, fmt.Sprintf("%q", o.Filters)),
		agent:     agent,
		events:    events,
		models:    modelNamesOf(o.Sweep, agent),
		sampleIDs: []string{},
		usage:     newUsageSums(),
		results:   results{k: k, pooled: map[string]answers{}},
		report:    scorer.NewBuilder(scorer.Options{K: k, Sweep: o.Sweep}),
	}
}

// write reads all of the agent's cells.
func (l *evalLog) write(w io.Writer, cells *cellReader) error {
	defer l.summaries.Close()
	l.archive = newArchive(w)
	for cells.isAt(l.agent) {
		cell, err := cells.read()
		if err != nil {
			return err
		}
		if err := l.addCell(cell); err != nil {
			return err
		}
	}
	// An agent with no counted attempt still gets its log, for the sake of the warnings in its report.
	if l.samples == 0 && !l.hasReport() {
		return errNoSamples
	}
	return l.finish()
}

func (l *evalLog) addCell(cell []*pb.Attempt) error {
	l.cells++
	if l.hasReport() {
		if err := l.report.AddAttempts(cell); err != nil {
			return err
		}
	}
	id := sampleID(cell[0].GetKey().GetTask())
	var scoresByEpoch [][]score
	for _, attempt := range cell {
		record := scorer.RecordOf(attempt)
		if !l.holds(&record) {
			l.leftOut.add(&record)
			continue
		}
		s := l.newSample(attempt, &record, id, len(scoresByEpoch)+1)
		if err := l.addSample(s); err != nil {
			return fmt.Errorf("agent %q, task %q, repeat %d: %w", record.Agent, record.Task, record.Repeat, err)
		}
		scoresByEpoch = append(scoresByEpoch, s.scores)
	}
	if len(scoresByEpoch) > 0 {
		l.sampleIDs = append(l.sampleIDs, id)
		l.epochs = max(l.epochs, len(scoresByEpoch))
		l.results.addCell(id, scoresByEpoch)
	}
	return nil
}

// holds reports whether an attempt belongs in the log.
func (l *evalLog) holds(r *scorer.Record) bool {
	if l.Uncounted {
		return !r.Counted && (r.Status == scorer.StatusValid || r.Status == scorer.StatusInvalid)
	}
	return r.Counted
}

func (l *evalLog) addSample(s *sample) error {
	var events []*pb.Event
	for event, err := range l.events(s.attempt.GetKey()) {
		if err != nil {
			return err
		}
		events = append(events, event)
	}
	t := newTranscript(s, events)
	if err := l.archive.addJSON(fmt.Sprintf("samples/%s_epoch_%d.json", s.id, s.epoch), s.whole(t)); err != nil {
		return err
	}
	if err := l.addSummary(s.summary(t)); err != nil {
		return err
	}
	l.samples++
	l.usage.add(s.record, l.models)
	if l.started.IsZero() || !s.record.Started.IsZero() && s.record.Started.Before(l.started) {
		l.started = s.record.Started
	}
	if s.record.Ended.After(l.ended) {
		l.ended = s.record.Ended
	}
	return nil
}

func (l *evalLog) addSummary(summary object) error {
	_, err := l.summaries.Append(func(w io.Writer) error {
		out := bufio.NewWriter(w)
		if l.samples > 0 {
			fmt.Fprint(out, ",")
		}
		if err := writeJSON(out, summary); err != nil {
			return err
		}
		return out.Flush()
	})
	return err
}

func (l *evalLog) finish() error {
	err := l.archive.add("summaries.json", func(out *bufio.Writer) error {
		items := io.NewSectionReader(&l.summaries, 0, l.summaries.Size())
		_, err := io.Copy(out, io.MultiReader(strings.NewReader("["), items, strings.NewReader("]")))
		return err
	})
	if err != nil {
		return err
	}
	if !l.Uncounted {
		if err := l.archive.addJSON("reductions.json", l.results.reductions()); err != nil {
			return err
		}
	}
	if err := l.archive.addJSON("header.json", l.header()); err != nil {
		return err
	}
	return l.archive.zip.Close()
}

var plainID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)

// sampleID returns the task's id if it can stand in an entry's name and in the viewer's addresses. The viewer splits that
// name at the first "_epoch_".
func sampleID(task string) string {
	if plainID.MatchString(task) && !strings.Contains(task+"_", "_epoch_") {
		return task
	}
	return export.HashedName(task)
}

// hashID returns an id that is the same each time the same thing is exported.
func hashID(parts ...string) string {
	return fmt.Sprintf("%.11x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

func findAgent(sweep *pb.Sweep, name string) *pb.Agent {
	i := slices.IndexFunc(sweep.GetAgents(), func(a *pb.Agent) bool { return a.GetName() == name })
	if i < 0 {
		return nil
	}
	return sweep.GetAgents()[i]
}
