package dockerfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

const (
	// maxLine is just below the length of the longest line that an engine reads.
	maxLine = 63 << 10
	// maxLowered bounds all the lowered instructions together.
	maxLowered = 8 << 20
)

// write adds an instruction to the stage.
func (s *stage) write(words ...string) {
	s.output = append(s.output, strings.Join(words, " "))
}

// lineBreak continues an instruction on the next line.
func (l *lowering) lineBreak() string {
	return " " + string(l.escape) + "\n"
}

// list returns the JSON form of an instruction's arguments. Each has a line of its own, since a line's length is limited.
func (l *lowering) list(items ...string) string {
	encoded := make([]string, len(items))
	for i, item := range items {
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(item) // A string always encodes.
		encoded[i] = strings.TrimSuffix(text.String(), "\n")
	}
	return "[" + strings.Join(encoded, ","+l.lineBreak()) + "]"
}

// lineFeedMark stands for a line break in a value, which no Dockerfile can spell. Unicode keeps it out of all text.
const lineFeedMark = "\uffff"

// literal quotes a value, so that the engine finds no variable or escape in it.
func literal(value string) string {
	return "'" + strings.NewReplacer("'", `'"'"'`, "\n", lineFeedMark, "\r", lineFeedMark).Replace(value) + "'"
}

func literals(values []string) []string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = literal(value)
	}
	return quoted
}

// checkWritten refuses lowered instructions that an engine would misread or could not read.
func (l *lowering) checkWritten(output []string) error {
	for _, instruction := range output {
		if strings.Contains(instruction, lineFeedMark) {
			return errors.New("a variable puts a line break in it, which is not supported")
		}
		for line := range strings.Lines(instruction) {
			if len(line) > maxLine {
				return fmt.Errorf("it is longer than the limit of %s; put its text in a file", textfile.Size(maxLine))
			}
		}
		l.size += len(instruction)
	}
	if l.size > maxLowered {
		return fmt.Errorf("variables take the instructions past the limit of %s", textfile.Size(maxLowered))
	}
	return nil
}

// runScript adds a step that runs a script of ours. Whatever comes from the task is among its arguments, and never in its text.
func (s *stage) runScript(script string, arguments ...string) {
	s.write("RUN", s.list(scriptCommand(script, arguments...)...))
}

func scriptCommand(script string, arguments ...string) []string {
	return append([]string{"/bin/sh", "-ec", script, "sh"}, arguments...)
}

// runAsRoot is like runScript for a stage of the task's own, which may have any user and any PATH.
func (s *stage) runAsRoot(script string, arguments ...string) {
	if !s.isRoot() {
		s.write("USER 0")
		defer s.write("USER", literal(s.user))
	}
	s.runScript("PATH="+defaultPath+":$PATH; "+script, arguments...)
}
