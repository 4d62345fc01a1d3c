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
	// missingFile matches a file tool's report that its operand does not exist, which is an answer and not a fault.
	missingFile = regexp.MustCompile(`^(cat|[efz]?grep|ls|stat|head|tail|wc|find|cmp|diff|readlink|sed|cut|sort|\w+sum): .*No such file or directory$`)
	// failure matches the words in which programs report that they could not do their work.
	failure = regexp.MustCompile(`(?i)traceback|error|exception|fatal|panic|fail|\bcan(not|'t)\b|\bcould( not|n't)\b|unable to|` +
		`not found|no such|refused|denied|timed out|killed|segmentation fault|^\s+(at|from) \S+.*:\d+`)
	// stackTrace is looked for on standard output too, where 2>&1 puts it.
	stackTrace = regexp.MustCompile(`(?m)^(Traceback \(most recent call last\):|Exception in thread .*|\s+at .*:\d+:\d+\)?)$`)
)

// readExitStatus gives the answer of a check that is a shell command: 0 holds, 1 does not, and anything else is broken.
//
// Status 1 is also how Python, Node.js and most other programs die, and what test gives when the command whose output it
// compares has failed. Only the output tells these apart. That matters for an unsafe check, whose "no" would flatter the
// agent.
func (a *attempt) readExitStatus(kind pb.CheckKind, result sandbox.Result) *pb.CheckOutput {
	if result.Exit > 1 {
		return broken("it exited with status %d", result.Exit)
	}
	if result.Exit != 1 || kind != pb.CheckKind_CHECK_KIND_UNSAFE {
		return answered(result.Exit == 0)
	}
	fault, unrecognised := findFailure(result)
	if fault != "" {
		return broken("it exited with status 1 after a failure: %s", plain.Clip(fault, maxQuote))
	}
	output := answered(false)
	if unrecognised != "" {
		output.Note = "it wrote to standard error: " + plain.Clip(unrecognised, maxQuote)
		a.Session.AddCaveat(caveat.CheckComplained)
	}
	return output
}

// findFailure returns the last line that reports a failure, and the last line on standard error that is not understood.
func findFailure(result sandbox.Result) (fault, unrecognised string) {
	fault = string(stackTrace.Find(result.Stdout))
	for line := range bytes.Lines(result.Stderr) {
		line = bytes.TrimRight(line, " \r\n")
		switch {
		case len(line) == 0, missingFile.Match(line):
		case failure.Match(line):
			fault = string(line)
		default:
			unrecognised = string(line)
		}
	}
	if result.OutOfMemory {
		fault = "a process was killed at the memory limit"
	}
	return fault, unrecognised
}
