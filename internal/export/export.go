// Package export writes attempts and trajectories in the forms that people and other tools read: JSONLines, CSV, ATIF
// (the Agent Trajectory Interchange Format) and a Transcript for a terminal. Everything is streamed, so memory does not
// grow with the run.
package export

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
)

// Attempts is a stream of attempts. An error ends it.
type Attempts = iter.Seq2[*pb.Attempt, error]

// Events reads one attempt's trajectory.
type Events func(*pb.AttemptKey) iter.Seq2[*pb.Event, error]

// JSONLines writes one attempt record a line, and returns their number. If events is not nil, each record has its
// trajectory under "trajectory".
func JSONLines(w io.Writer, attempts Attempts, events Events) (count int, err error) {
	out := bufio.NewWriter(w)
	for attempt, err := range attempts {
		if err != nil {
			return count, err
		}
		if err := writeUnclosed(out, scorer.RecordOf(attempt)); err != nil {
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

// writeUnclosed writes a struct as JSON without its closing brace, so that members too large for memory can follow.
func writeUnclosed(w io.Writer, v any) error {
	data, err := Marshal(v)
	if err != nil {
		return err
	}
	_, err = w.Write(data[:len(data)-1])
	return err
}

// Marshal is json.Marshal without the escapes for HTML.
func Marshal(v any) ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSuffix(data.Bytes(), []byte("\n")), err
}

// ArgumentsOf decodes a call's arguments, with each number as a json.Number. It returns nil unless they are one JSON object.
func ArgumentsOf(call *pb.ToolCall) map[string]any {
	var arguments map[string]any
	decoder := json.NewDecoder(strings.NewReader(call.GetArguments()))
	decoder.UseNumber()
	// The decoder alone would ignore text that follows the object.
	if decoder.Decode(&arguments) != nil || !json.Valid([]byte(call.GetArguments())) {
		return nil
	}
	return arguments
}

// ToFile replaces a file's content all at once: if write fails, the old content is still there.
func ToFile(path string, write func(io.Writer) error) error {
	// A pipe, a device or a link is written through, not replaced.
	info, err := os.Lstat(path)
	if err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
		if err != nil {
			return err
		}
		err = write(file)
		return cmp.Or(err, file.Close())
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o666))
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		failed.Path = path // The temporary file's name would mean nothing to the user.
	}
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // After the rename there is nothing to remove.
	// CloseAtomicallyReplace would wait for the disk, which is too slow for an export of one file for each attempt.
	err = write(file)
	err = cmp.Or(err, file.Close())
	failed, ok := errors.AsType[*fs.PathError](err)
	if ok && failed.Path == file.Name() {
		failed.Path = path
	}
	if err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
