// Package progress describes how far a run has come: as JSON, as a line, and as a live bar.
package progress

import (
	"fmt"
	"strings"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// Status is the JSON form of a run's progress. What is unknown is null.
type Status struct {
	ID          string            `json:"id"`
	Name        string            `json:"name"`
	State       string            `json:"state"`
	Scratch     bool              `json:"scratch"`
	Created     time.Time         `json:"created"`
	Ended       *time.Time        `json:"ended"`
	K           uint32            `json:"k"`
	Repeats     uint32            `json:"repeats"`
	Agents      []string          `json:"agents"`
	Tasks       uint32            `json:"tasks"`
	Cells       uint64            `json:"cells"`
	GivenUp     uint64            `json:"given_up"`
	Done        uint64            `json:"done"`
	Total       uint64            `json:"total"`
	Pending     uint64            `json:"pending"`
	Running     uint64            `json:"running"`
	Judging     uint64            `json:"judging"`
	Valid       uint64            `json:"valid"`
	Invalid     uint64            `json:"invalid"`
	Causes      map[string]uint64 `json:"causes"`
	SpentUSD    *float64          `json:"spent_usd"`
	BudgetUSD   *float64          `json:"budget_usd"`
	SecondsLeft *float64          `json:"seconds_left"`
	Waiting     []string          `json:"waiting"`
	Holds       []Hold            `json:"holds"`
	Limits      []Limit           `json:"limits"`
	Approvals   []Approval        `json:"approvals"`
	VerdictSets []string          `json:"verdict_sets"`
	LastError   string            `json:"last_error,omitempty"`
}

// Hold is a model whose cells wait.
type Hold struct {
	Model  string `json:"model"`
	Kind   string `json:"kind"`
	Detail string `json:"detail"`
}

// Limit is what the cluster keeps to in calling a model.
type Limit struct {
	Model             string `json:"model"`
	MaxConcurrent     uint32 `json:"max_concurrent,omitempty"`
	RequestsPerMinute uint32 `json:"requests_per_minute,omitempty"`
}

// String gives such as "main: 600 requests a minute, 8 calls at once".
func (l Limit) String() string {
	var parts []string
	if l.RequestsPerMinute > 0 {
		parts = append(parts, Count(l.RequestsPerMinute, "request")+" a minute")
	}
	if l.MaxConcurrent > 0 {
		parts = append(parts, Count(l.MaxConcurrent, "call")+" at once")
	}
	return l.Model + ": " + strings.Join(parts, ", ")
}

// Approval is a tool call that waits for a person.
type Approval struct {
	ID        string `json:"id"`
	Run       string `json:"run"`
	Agent     string `json:"agent"`
	Task      string `json:"task"`
	Repeat    uint32 `json:"repeat"`
	Tool      string `json:"tool"`
	Arguments string `json:"arguments"`
	Reason    string `json:"reason"`
}

func StatusOf(run *pb.Run) Status {
	s := Status{
		ID: run.GetId(), Name: run.GetName(), State: stateOf(run), Scratch: run.GetScratch(), Created: run.GetCreated().AsTime(),
		K: run.GetK(), Repeats: run.GetRepeats(), Agents: run.GetAgents(), Tasks: run.GetTasks(),
		Cells: run.GetCells(), GivenUp: run.GetGivenUp(), Done: run.GetDone(), Total: total(run),
		Pending: run.GetPending(), Running: run.GetRunning(), Judging: run.GetJudging(),
		Valid: run.GetValid(), Invalid: run.GetInvalid(), Causes: run.GetCauses(),
		Waiting: append([]string{}, run.GetWaiting()...), Holds: []Hold{}, Limits: []Limit{}, Approvals: []Approval{},
		VerdictSets: append([]string{}, run.GetVerdictSets()...), LastError: run.GetLastError(),
	}
	if s.Causes == nil {
		s.Causes = map[string]uint64{}
	}
	if run.GetEnded() != nil {
		s.Ended = new(run.GetEnded().AsTime())
	}
	// Only priced calls are metered, so with no budget to count against, zero would pass an unknown cost off as none.
	if Spend(run) != "" {
		s.SpentUSD = new(run.GetSpentUsd())
	}
	if run.GetBudgetUsd() > 0 {
		s.BudgetUSD = new(run.GetBudgetUsd())
	}
	if run.GetTimeLeft() != nil && !Ended(run) {
		s.SecondsLeft = new(run.GetTimeLeft().AsDuration().Seconds())
	}
	for _, h := range run.GetHolds() {
		kind := strings.ToLower(strings.TrimPrefix(h.GetKind().String(), "HOLD_KIND_"))
		s.Holds = append(s.Holds, Hold{h.GetModel(), kind, h.GetDetail()})
	}
	for _, limit := range run.GetLimits() {
		s.Limits = append(s.Limits, Limit{Model: limit.GetModel(), MaxConcurrent: limit.GetMaxConcurrent(), RequestsPerMinute: limit.GetRequestsPerMinute()})
	}
	for _, a := range run.GetApprovals() {
		key := a.GetAttempt()
		call := a.GetCall()
		s.Approvals = append(s.Approvals, Approval{
			a.GetId(), run.GetId(), key.GetAgent(), key.GetTask(), key.GetRepeat(), call.GetName(), call.GetArguments(), a.GetReason(),
		})
	}
	return s
}

// stateOf is "running", "paused", "finished" or "cancelled".
func stateOf(run *pb.Run) string {
	return strings.ToLower(strings.TrimPrefix(run.GetState().String(), "RUN_STATE_"))
}

// Ended reports whether a run has finished or was cancelled.
func Ended(run *pb.Run) bool {
	return run.GetState() == pb.RunState_RUN_STATE_FINISHED || run.GetState() == pb.RunState_RUN_STATE_CANCELLED
}

func total(run *pb.Run) uint64 {
	return run.GetCells() * uint64(run.GetRepeats())
}

// Line sums a run up, such as "12/48 attempts, 4 running, 1 invalid, $0.42, 2m10s left".
func Line(run *pb.Run) string {
	parts := []string{fmt.Sprintf("%d/%d attempts", run.GetDone(), total(run))}
	if run.GetState() != pb.RunState_RUN_STATE_RUNNING {
		parts = append(parts, stateOf(run))
	} else if left := run.GetTimeLeft().AsDuration(); left >= time.Second {
		parts = append(parts, Duration(left)+" left")
	}
	count := func(n uint64, what string) {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, what))
		}
	}
	count(run.GetRunning(), "running")
	count(run.GetJudging(), "to judge")
	count(run.GetInvalid(), "invalid")
	if run.GetGivenUp() > 0 {
		parts = append(parts, Count(run.GetGivenUp(), "cell")+" given up")
	}
	spend := Spend(run)
	if spend != "" {
		parts = append(parts, spend)
	}
	return strings.Join(parts, ", ")
}

// Spend is empty for a run with no cost and no budget.
func Spend(run *pb.Run) string {
	switch {
	case run.GetBudgetUsd() > 0:
		return plain.Dollars(run.GetSpentUsd()) + " of " + plain.Dollars(run.GetBudgetUsd())
	case run.GetSpentUsd() > 0:
		return plain.Dollars(run.GetSpentUsd())
	}
	return ""
}

// Duration gives at most two units, such as "45s", "2m10s" or "3h05m".
func Duration(d time.Duration) string {
	seconds := int64(d.Round(time.Second).Seconds())
	switch {
	case seconds < 60:
		return fmt.Sprintf("%ds", seconds)
	case seconds < 3600:
		return fmt.Sprintf("%dm%02ds", seconds/60, seconds%60)
	}
	return fmt.Sprintf("%dh%02dm", seconds/3600, seconds/60%60)
}

// Count puts a number before a noun with a regular plural.
func Count[N int | uint32 | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
