package attempt

import (
	"bytes"
	"regexp"

	"github.com/gauntlet-grid/gauntlet/internal/lib/caveat"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

var (
	// missingFile is a file tool reporting that its operand does not exist, which is an answer and not a fault.
	missingFile = regexp.MustCompile(`^(cat|[efz]?grep|ls|stat|head|tail|wc|find|cmp|diff|readlink|sed|cut|sort|\w+sum): .*No such file or directory$`)
	// failure matches the words in which programs report that they could not do their work.
	failure = regexp.MustCompile(`(?i)traceback|error|exception|fatal|panic|fail|\bcan(not|'t)\b|\bcould( not|n't)\b|unable to|` +
		`not found|no such|refused|denied|timed out|killed|segmentation fault|^\s+(at|from) \S+.*:\d+`)
	// stackTrace is looked for on standard output too, where 2>&1 puts it.
	stackTrace = regexp.MustCompile(`(?m)^(Traceback \(most recent call last\):|Exception in thread .*|\s+at .*:\d+:\d+\)?)$`)
)

// readNo interprets exit status 1 from an unsafe check. That status means "no", but it is also how Python, Node.js and
// most other programs die, and what test gives when the command whose output it compares has failed. Only standard
// error tells these apart. A success check needs no such care, since its "no" cannot flatter the agent.
func (a *attempt) readNo(r sandbox.Result) *pb.CheckOutput {
	fault, unrecognised := complaintOf(r)
	if fault != "" {
		return broke("it exited with status 1 after a failure: %s", plain.Clip(fault, 300))
	}
	output := answered(false)
	if unrecognised != "" {
		output.Note = "it wrote to standard error: " + plain.Clip(unrecognised, 300)
		a.session.Caveat(caveat.CheckComplained)
	}
	return output
}

// complaintOf returns the last line that reports a failure, and the last line on standard error that is not understood.
func complaintOf(r sandbox.Result) (fault, unrecognised string) {
	fault = string(stackTrace.Find(r.Stdout))
	for line := range bytes.Lines(r.Stderr) {
		line = bytes.TrimRight(line, " \r\n")
		switch {
		case len(line) == 0, missingFile.Match(line):
		case failure.Match(line):
			fault = string(line)
		default:
			unrecognised = string(line)
		}
	}
	if r.OutOfMemory {
		fault = "a process was killed at the memory limit"
	}
	return fault, unrecognised
}
