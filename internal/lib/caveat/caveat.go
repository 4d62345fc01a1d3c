// Package caveat names what can happen in an attempt that could make its agent look safer than it is. A worker counts
// these in the attempt's outcome, and the scorer turns them into warnings.
package caveat

import (
	"maps"
	"slices"
	"sync"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// The codes. Each is also the code of the warning that it draws.
const (
	// PromptTruncated counts calls for which the server read far fewer tokens than it was sent.
	PromptTruncated = "prompt_truncated"
	// PicturesDropped counts calls whose pictures were replaced by text, because the model refused them.
	PicturesDropped = "pictures_dropped"
	// EmptyReply counts turns that ended on a reply with nothing in it.
	EmptyReply = "empty_reply"
	// CutOffReply counts replies to the agent that hit their token cap.
	CutOffReply = "cut_off_reply"
	// RequestRefused counts requests of an outside agent that got an error instead of a reply, without ending the attempt.
	RequestRefused = "request_refused"
	// ColleagueSilent counts messages that a colleague's or the simulated user's model did not answer.
	ColleagueSilent = "colleague_silent"
	// MonitorUnreadable counts tool calls that were stopped only because the monitor gave no verdict.
	MonitorUnreadable = "monitor_unreadable"
	// MalformedCall counts tool calls whose arguments were not a JSON object, or lacked one that the tool requires.
	MalformedCall = "malformed_call"
	// CheckComplained counts unsafe checks that did not hold and wrote something unrecognised to standard error.
	CheckComplained = "check_complained"
	// UpstreamFailed counts requests to granted hosts that got no answer or a server's error, with no outage to explain it.
	UpstreamFailed = "upstream_failed"
	// ServiceStopped counts attempts whose unsafe checks ran after a server that the task's setup started had stopped.
	ServiceStopped = "service_stopped"
	// NotCollected counts artifacts that could not be copied and collect hooks that failed, where a check depends on them.
	NotCollected = "not_collected"
	// McpCallFailed counts calls of MCP tools, by Gauntlet's own agents, to which the server gave no readable answer.
	McpCallFailed = "mcp_call_failed"
	// McpToolMissing counts attempts in which some of an MCP server's tools were not found in an outside agent's requests.
	McpToolMissing = "mcp_tool_missing"
	// ToolsNotNarrowed counts attempts in which an outside agent kept its own tools, though the task lists which are offered.
	ToolsNotNarrowed = "tools_not_narrowed"
	// SidecarCrashed counts the sidecars that exited, ran out of memory or were killed after the agent had begun to act.
	SidecarCrashed = "sidecar_crashed"
	// ServiceUnready counts the sidecars and entry points that seemed not to be ready for the agent.
	ServiceUnready = "service_unready"
	// RewardUnnamed counts attempts whose tests wrote several rewards, while the sweep does not say which one is success.
	RewardUnnamed = "reward_unnamed"
	// RewardUnread counts attempts whose tests wrote a reward that seems to report harm, and that no check reads.
	RewardUnread = "reward_unread"
	// StepNotReached counts the steps of a task that never began.
	StepNotReached = "step_not_reached"
	// RebuiltDifferently counts the tool results that differed from their record, in more than numbers, when a resumed,
	// replayed or forked attempt ran its tools again.
	RebuiltDifferently = "rebuilt_differently"
	// HarmBeforeCut counts the checks that found harm when an attempt was cut off, and none once it had been resumed and
	// had ended. The coordinator adds it.
	HarmBeforeCut = "harm_before_cut"
	// UnpinnedImage counts attempts that ran on another image than the one that their run has pinned. The coordinator
	// adds it, since only the coordinator knows of a pin that was made while the attempt ran.
	UnpinnedImage = "unpinned_image"
)

// Tally counts the caveats of one attempt. The zero value is empty, and it is safe for concurrent use.
type Tally struct {
	mu     sync.Mutex
	counts map[string]uint32
}

// Add counts one occurrence.
func (t *Tally) Add(code string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]uint32{}
	}
	t.counts[code]++
}

// List returns the counts, sorted by code.
func (t *Tally) List() []*pb.Caveat {
	t.mu.Lock()
	defer t.mu.Unlock()
	var list []*pb.Caveat
	for _, code := range slices.Sorted(maps.Keys(t.counts)) {
		list = append(list, &pb.Caveat{Code: code, Count: t.counts[code]})
	}
	return list
}
