package export

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"golang.org/x/sync/errgroup"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
	"github.com/gauntlet-grid/gauntlet/shared/version"
)

const (
	atifVersion = "ATIF-v1.7"
	atifWriters = 4
	maxNamePart = 80
)

// ATIF writes one file for each attempt that has started into dir, and pictures into dir/images. It returns how many.
func ATIF(dir, run string, attempts Attempts, events Events) (count int, err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return 0, err
	}
	writers, failed := errgroup.WithContext(context.Background())
	writers.SetLimit(atifWriters)
	for attempt, listErr := range attempts {
		err = listErr
		if err != nil || failed.Err() != nil {
			break
		}
		if attempt.GetStatus() == pb.Status_STATUS_PENDING {
			continue
		}
		count++
		writers.Go(func() error {
			return ToFile(filepath.Join(dir, fileName(attempt.GetKey())), func(w io.Writer) error {
				return writeATIF(w, dir, run, attempt, events)
			})
		})
	}
	return count, cmp.Or(writers.Wait(), err)
}

var (
	plainName  = regexp.MustCompile(`^[a-z0-9]+([._-][a-z0-9]+)*$`)
	unsafeRuns = regexp.MustCompile(`[^A-Za-z0-9]+`)
)

// fileName is AGENT__TASK__REPEAT.json. No two attempts share one, even where letter case is ignored.
func fileName(key *pb.AttemptKey) string {
	part := func(name string) string {
		if len(name) <= maxNamePart && plainName.MatchString(name) {
			return name
		}
		safe := bytes.Trim(unsafeRuns.ReplaceAll([]byte(name), []byte("-")), "-")
		return fmt.Sprintf("%s+%.6x", safe[:min(len(safe), maxNamePart)], sha256.Sum256([]byte(name)))
	}
	return fmt.Sprintf("%s__%s__%d.json", part(key.GetAgent()), part(key.GetTask()), key.GetRepeat())
}

// document is one attempt's file. The main conversation's steps go straight out; sub-agents and evidence, which the
// format wants elsewhere in the file, wait in a spool.
type document struct {
	dir      string
	head     atifHead
	spool    spool
	main     *conversation
	threads  map[string]*conversation
	order    []*conversation
	evidence *section
}

type atifHead struct {
	SchemaVersion string    `json:"schema_version"`
	SessionID     string    `json:"session_id"`
	TrajectoryID  string    `json:"trajectory_id"`
	Agent         atifAgent `json:"agent"`
}

type atifAgent struct {
	Name      string `json:"name"`
	Version   string `json:"version"`
	ModelName string `json:"model_name,omitempty"`
}

func writeATIF(w io.Writer, dir, run string, attempt *pb.Attempt, events Events) error {
	record := scorer.RecordOf(attempt)
	out := bufio.NewWriter(w)
	id := fmt.Sprintf("%s/%s/%s/%d", run, record.Agent, record.Task, record.Repeat)
	agent := atifAgent{record.Agent, cmp.Or(record.AgentVersion, version.String()), cmp.Or(record.ModelVersion, record.Model)}
	d := &document{dir: dir, head: atifHead{atifVersion, id, id, agent}, threads: map[string]*conversation{}}
	defer d.spool.close()
	d.main, d.evidence = &conversation{out: out, dir: dir}, d.spool.section()

	if err := d.main.begin(d.head); err != nil {
		return err
	}
	for event, err := range events(attempt.GetKey()) {
		if err == nil {
			err = d.add(event)
		}
		if err != nil {
			return fmt.Errorf("attempt %s: %w", id, err)
		}
	}
	if err := d.finish(out, record); err != nil {
		return fmt.Errorf("attempt %s: %w", id, err)
	}
	return out.Flush()
}

func (d *document) add(e *pb.Event) error {
	if e.GetMessage() == nil && e.GetToolResult() == nil {
		if d.evidence.size() > 0 {
			fmt.Fprint(d.evidence, ",")
		}
		_, err := fmt.Fprintf(d.evidence, "\n%s", trajectory.JSON(e))
		return err
	}
	c, err := d.conversation(e.GetThread())
	if err != nil {
		return err
	}
	return c.add(e)
}

func (d *document) conversation(thread string) (*conversation, error) {
	if thread == "" {
		return d.main, nil
	}
	if c := d.threads[thread]; c != nil {
		return c, nil
	}
	head := d.head
	head.TrajectoryID += "/" + thread
	c := &conversation{dir: d.dir, spooled: d.spool.section()}
	c.out = c.spooled
	d.threads[thread], d.order = c, append(d.order, c)
	d.main.delegate(head.TrajectoryID)
	return c, c.begin(head)
}

func (d *document) finish(out *bufio.Writer, record scorer.Record) error {
	// The format's total cost includes that of sub-agents; its token counts are over the trajectory's own steps.
	for _, c := range d.order {
		d.main.cost.add(c.cost)
	}
	if err := d.main.end(); err != nil {
		return err
	}
	separator := `,"subagent_trajectories":[`
	for _, c := range d.order {
		if err := c.end(); err != nil {
			return err
		}
		fmt.Fprint(out, separator)
		if err := c.spooled.copyTo(out); err != nil {
			return err
		}
		separator = "},"
	}
	if len(d.order) > 0 {
		fmt.Fprint(out, "}]")
	}
	attempt, err := withoutNulls(record)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, ",\n\"extra\":{\"attempt\":%s,\"evidence\":[", attempt)
	if err := d.evidence.copyTo(out); err != nil {
		return err
	}
	_, err = out.WriteString("]}}\n")
	return err
}

// withoutNulls leaves out what is unknown, as the format asks.
func withoutNulls(v any) ([]byte, error) {
	data, err := marshal(v)
	if err != nil {
		return nil, err
	}
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	dropNulls(tree)
	return marshal(tree)
}

func dropNulls(tree any) {
	switch node := tree.(type) {
	case []any:
		for _, item := range node {
			dropNulls(item)
		}
	case map[string]any:
		for key, item := range node {
			if item == nil {
				delete(node, key)
			}
			dropNulls(item)
		}
	}
}
