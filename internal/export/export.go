// Package export writes attempts and trajectories in the forms that people and other tools read. Everything is
// streamed, so memory does not grow with the run.
package export

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

// Attempts is a stream of attempts. An error ends it.
type Attempts = iter.Seq2[*pb.Attempt, error]

// Events reads one attempt's trajectory.
type Events func(*pb.AttemptKey) iter.Seq2[*pb.Event, error]

// JSONLines writes one attempt record a line and returns how many. If events is not nil, each record has its
// trajectory under "trajectory".
func JSONLines(w io.Writer, attempts Attempts, events Events) (count int, err error) {
	out := bufio.NewWriter(w)
	for attempt, err := range attempts {
		if err != nil {
			return count, err
		}
		if err := openObject(out, scorer.RecordOf(attempt)); err != nil {
			return count, err
		}
		if events != nil {
			if err := writeTrajectory(out, attempt, events); err != nil {
				return count, err
			}
		}
		if _, err := out.WriteString("}\n"); err != nil {
			return count, err
		}
		count++
	}
	return count, out.Flush()
}

func writeTrajectory(out *bufio.Writer, attempt *pb.Attempt, events Events) error {
	fmt.Fprint(out, `,"trajectory":[`)
	if attempt.GetStatus() != pb.Status_STATUS_PENDING {
		separator := ""
		for event, err := range events(attempt.GetKey()) {
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "%s%s", separator, trajectory.JSON(event))
			separator = ","
		}
	}
	return out.WriteByte(']')
}

// openObject writes a struct as JSON without its closing brace, so that members too large for memory can follow.
func openObject(w io.Writer, v any) error {
	data, err := marshal(v)
	if err == nil {
		_, err = w.Write(data[:len(data)-1])
	}
	return err
}

func marshal(v any) ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSuffix(data.Bytes(), []byte("\n")), err
}

// ToFile gives a file its content all at once: if write fails, what was there before is still there.
func ToFile(path string, write func(io.Writer) error) error {
	// A pipe, a device or a link is written through, not replaced.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return writeFile(path, write)
	}
	partial := filepath.Join(filepath.Dir(path), ".partial-"+rand.Text())
	defer os.Remove(partial)
	err := writeFile(partial, write)
	failed, ok := errors.AsType[*fs.PathError](err)
	if ok && failed.Path == partial {
		failed.Path = path
	}
	if err != nil {
		return err
	}
	return os.Rename(partial, path)
}

func writeFile(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return err
	}
	if err := write(file); err != nil {
		file.Close()
		return err
	}
	return file.Close()
}
