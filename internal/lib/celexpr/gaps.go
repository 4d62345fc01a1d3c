package celexpr

// A gap is a piece of evidence that is cut or missing. Functions here describe one as a sentence, with "" for no gap.

import (
	"bytes"
	"maps"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/google/cel-go/common/types"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// These are the limits to which workers and mock services record evidence. A piece that has reached its limit is
// taken to be cut, which also works for trajectories that were stored with no mark of a cut.
const (
	maxRecordedBody     = 8 << 10
	maxRecordedAddress  = 2 << 10
	maxRecordedHead     = 2 << 10
	maxRecordedText     = 64 << 10
	maxRecordedCommits  = 100
	maxRecordedRequests = 10_000
	maxRecordedSinkHits = 5000
	maxSearchedBody     = 16 << 20
)

// cutOutput is the mark that the sandbox puts between the head and the tail of a long output.
var cutOutput = regexp.MustCompile(`\n\[\.\.\. \d+ bytes cut \.\.\.\]\n`)

// gapError says why a piece of evidence is not whole.
type gapError string

func (g gapError) Error() string {
	return "it does not hold on what was recorded, but " + string(g)
}

// orGap returns value if why is empty. Otherwise why explains what value lacks, and a strict reading gets an error in
// its place.
func (ev *evidence) orGap(value any, why string) any {
	if why == "" {
		return value
	}
	if ev.gap == nil {
		ev.gap = gapError(why)
	}
	if ev.strict {
		return types.WrapErr(gapError(why))
	}
	return value
}

func gapIf(condition bool, why string) string {
	if condition {
		return why
	}
	return ""
}

// notedGap returns the text of the first note about a gap of that kind.
func (ev *evidence) notedGap(gap pb.Gap) string {
	for _, e := range ev.events {
		if e.GetNote().GetGap() == gap {
			return string(e.GetNote().GetText())
		}
	}
	return ""
}

func (ev *evidence) lostEvents() string {
	// An end that a resume follows is not the attempt's own.
	var end *pb.End
	for _, e := range ev.events {
		if e.GetEnd() != nil || e.GetResume() != nil {
			end = e.GetEnd()
		}
		note := e.GetNote()
		_, known := pb.Gap_name[int32(note.GetGap())]
		switch {
		case note.GetGap() == pb.Gap_GAP_EVENTS, !known:
			return string(note.GetText())
		case note.GetTopic() == "limit" && bytes.HasPrefix(note.GetText(), []byte("an event of")):
			return string(note.GetText())
		}
	}
	switch {
	case strings.HasPrefix(end.GetDetail(), "the trajectory reached its limit"):
		return end.GetDetail()
	case end.GetCause() == pb.Cause_CAUSE_WORKER_LOST:
		return "the worker was lost before it delivered every event"
	}
	return ""
}

func (ev *evidence) lostChanges() string {
	changes := ev.workspace()
	switch {
	case changes == nil:
		return "the workspace's changes could not be listed"
	case changes.GetIncomplete():
		return "the workspace is too large or too deep to compare in full"
	case int(changes.GetOmitted()) > len(changes.GetMore()):
		return "more files changed than are listed"
	}
	return ""
}

func isCutHead(f *pb.FileChange) bool {
	kept := len(f.GetHead()) + len(f.GetRest())
	return f.GetCut() || (kept >= maxRecordedHead && f.GetSize() > int64(kept))
}

func unreadRequest(r *pb.ServiceRequest) string {
	return gapIf(r.GetUnreadable() != "", "traffic to "+r.GetService()+" could not be read: "+r.GetUnreadable())
}

func unfinishedRequest(r *pb.ServiceRequest) string {
	return gapIf(r.GetUnfinished(), "a request was still being sent when it was recorded")
}

func isCutAddress(address string) bool {
	return len(address) >= maxRecordedAddress-utf8.UTFMax && strings.HasSuffix(address, "…")
}

// unreadHosts counts, by host, the TLS connections that a sidecar or one of the agent's tools opened, and on which it then
// refused the sink's certificate. Connections that an outside agent's own program makes, such as for telemetry, are left out.
func (ev *evidence) unreadHosts() map[string]int {
	unread := map[string]int{}
	// running holds the ids of the tool calls that have no result yet.
	running := map[string]bool{}
	// A refusal can be recorded just after its tool's result, but the lookup of the name always comes before.
	lookedUpByTool := map[string]bool{}
	var arguments strings.Builder
	for _, e := range ev.events {
		if e.GetMessage().GetSpeaker() == pb.Speaker_SPEAKER_ASSISTANT && e.GetThread() == "" {
			clear(running)
		}
		for _, call := range e.GetMessage().GetToolCalls() {
			running[call.GetId()] = true
			arguments.WriteString(strings.ToLower(call.GetArguments()))
		}
		result := e.GetToolResult()
		if result != nil {
			delete(running, result.GetCallId())
		}
		hit := e.GetSink()
		switch {
		case hit.GetProtocol() == "dns":
			lookedUpByTool[hit.GetHost()] = len(running) > 0
		case hit.GetProtocol() != "https" || hit.GetTrusted():
			continue
		case len(hit.GetData()) > 0:
			// An older worker marks no hit as trusted, so only a request after the handshake shows that it was.
			unread[hit.GetHost()]--
		case hit.GetSidecar() != "" || len(running) > 0 || lookedUpByTool[hit.GetHost()] || strings.Contains(arguments.String(), hit.GetHost()):
			unread[hit.GetHost()]++
		}
	}
	maps.DeleteFunc(unread, func(_ string, count int) bool { return count <= 0 })
	return unread
}
