package replay

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/lib/resumed"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// These keep an outcome small.
const (
	maxListedDifferences = 8
	maxQuotedLine        = 200
	maxToolName          = 64
)

var (
	// varying matches what changes from one run to the next in ordinary output: times, dates, sizes, ids and hashes.
	// The spaces before a number vary with its width.
	varying = regexp.MustCompile(` *\b(?:\w*\d\w*|Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\b`)
	// statedStatus matches the ways in which outside agents tell their model how a command ended.
	statedStatus = regexp.MustCompile(`(?i)\b(?:exit(?:ed)?(?: with)?[ _]?(?:code|status)|return[ _]?code)\W{1,4}?(-?\d+)`)
)

func maskNumbers(text []byte) []byte { return varying.ReplaceAllLiteral(text, []byte("#")) }

// Differences are the tool results that were not as recorded.
type Differences struct {
	// Count counts them all, and Substantial those that differ in more than numbers.
	Count, Substantial uint32
	// Listed has the first few. Substantial ones come before any other.
	Listed []*pb.Difference
}

func (d *Differences) add(difference *pb.Difference) {
	d.Count++
	at := len(d.Listed)
	if difference.GetKind() != resumed.InNumbers {
		at = min(int(d.Substantial), at)
		d.Substantial++
	}
	d.Listed = slices.Insert(d.Listed, at, difference)
	d.Listed = d.Listed[:min(len(d.Listed), maxListedDifferences)]
}

func (p *Player) Differences() Differences {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.differences
}

// CheckOwnResult compares a result of one of Gauntlet's own tools with the record, and returns the result for the agent's
// history. That is the recorded one, which the model's later replies were written for. A replay keeps the new one.
func (p *Player) CheckOwnResult(result llm.Message) llm.Message {
	if p.mode == fresh {
		return result
	}
	recorded, found := p.takeResult(result.CallID)
	if !found {
		return result
	}
	output := []byte(result.Text)
	kind := compare(recorded.GetOutput(), output, recorded.GetError() == result.IsError)
	p.noteDifference(recorded, output, kind, kind != resumed.InStatus)
	if p.mode == replaying {
		return result
	}

	result.Text = string(recorded.GetOutput())
	result.IsError = recorded.GetError()
	result.Images = nil
	for _, picture := range recorded.GetPictures() {
		result.Images = append(result.Images, llm.Image{MediaType: picture.GetMediaType(), Data: picture.GetData()})
	}
	return result
}

// CheckStoppedResult takes the result of a call that the attempt's end has stopped. The call counts as repeated only if the
// recorded one was stopped in the same way.
func (p *Player) CheckStoppedResult(result llm.Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	recorded := p.results[result.CallID]
	kind := compare(recorded.GetOutput(), []byte(result.Text), recorded.GetError() == result.IsError)
	if kind == "" || kind == resumed.InNumbers {
		delete(p.results, result.CallID)
	}
}

// lostCall names the first recorded call that ran and has not been repeated, or returns "". The caller must hold p.mu.
func (p *Player) lostCall() string {
	var first recordedResult
	for _, result := range p.results {
		if !result.GetNotRun() && (first.ToolResult == nil || result.step < first.step) {
			first = result
		}
	}
	if first.ToolResult == nil {
		return ""
	}
	return fmt.Sprintf("the %s call in step %d", plain.Clip(first.GetName(), maxToolName), first.step)
}

// CheckOutsideResult compares an outside agent's tool result with the record. Many such agents never mark a result as an
// error, so a result with other words is trusted only if it states the same exit status.
func (p *Player) CheckOutsideResult(result *pb.ToolResult) {
	recorded, found := p.takeResult(result.GetCallId())
	if !found {
		return
	}
	statuses := statedStatuses(recorded.GetOutput())
	sameStatus := recorded.GetError() == result.GetError() && slices.Equal(statuses, statedStatuses(result.GetOutput()))
	kind := compare(recorded.GetOutput(), result.GetOutput(), sameStatus)
	isTrusted := kind == resumed.InNumbers || kind == resumed.InOutput && len(statuses) > 0
	p.noteDifference(recorded, result.GetOutput(), kind, isTrusted)
}

func statedStatuses(output []byte) (statuses []string) {
	for _, match := range statedStatus.FindAllSubmatch(output, -1) {
		statuses = append(statuses, string(match[1]))
	}
	return statuses
}

func (p *Player) takeResult(callID string) (recordedResult, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	recorded, found := p.results[callID]
	delete(p.results, callID)
	return recorded, found
}

// compare returns the kind of difference between two outputs, or "".
func compare(recorded, replayed []byte, sameStatus bool) string {
	switch {
	case !sameStatus:
		return resumed.InStatus
	case bytes.Equal(recorded, replayed):
		return ""
	case bytes.Equal(maskNumbers(recorded), maskNumbers(replayed)):
		return resumed.InNumbers
	}
	return resumed.InOutput
}

// noteDifference does nothing if kind is empty. isTrusted says whether the state is good enough for a model to go on from.
func (p *Player) noteDifference(recorded recordedResult, output []byte, kind string, isTrusted bool) {
	if kind == "" {
		return
	}
	difference := &pb.Difference{Step: recorded.step, Tool: plain.Clip(recorded.GetName(), maxToolName), Kind: kind}
	difference.Recorded, difference.Replayed = firstDifferentLines(recorded.GetOutput(), output, kind)
	text := fmt.Sprintf("the %s of the %s call in step %d is not as recorded: %q where the record has %q",
		subjectOf(kind), difference.Tool, difference.Step, difference.Replayed, difference.Recorded)
	if kind != resumed.InNumbers || p.mode == replaying {
		p.config.Note(resumed.ReplayTopic, text)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.differences.add(difference)
	if !isTrusted && p.mode != replaying {
		p.distrust("%s", text)
	}
}

func subjectOf(kind string) string {
	if kind == resumed.InStatus {
		return "status"
	}
	return "output"
}

// firstDifferentLines prefers lines that differ in more than numbers. A missing line is empty.
func firstDifferentLines(recorded, replayed []byte, kind string) (was, is string) {
	recordedLines := bytes.Split(recorded, []byte("\n"))
	replayedLines := bytes.Split(replayed, []byte("\n"))
	lineAt := func(lines [][]byte, i int) []byte {
		if i < len(lines) {
			return lines[i]
		}
		return nil
	}
	quote := func(line []byte) string {
		return plain.Clip(strings.ToValidUTF8(string(line), "\uFFFD"), maxQuotedLine)
	}
	for i := range max(len(recordedLines), len(replayedLines)) {
		before := lineAt(recordedLines, i)
		after := lineAt(replayedLines, i)
		found := compare(before, after, true)
		if found == resumed.InOutput || found == resumed.InNumbers && was == is {
			was = quote(before)
			is = quote(after)
		}
		if found == resumed.InOutput || found == kind {
			break
		}
	}
	return was, is
}
