package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

const (
	// attemptLabel comes before the word of the system prompt that identifies an attempt.
	attemptLabel = "Attempt: "

	minLatency = 500 * time.Millisecond
	maxLatency = 3 * time.Second
	// After minSteps, each reply is the last with a chance of one in endOdds.
	minSteps = 3
	endOdds  = 4
)

// randomModel never gives the same reply twice, and keeps a list of the calls that it has received.
type randomModel struct {
	mu    sync.Mutex
	rand  *rand.Rand
	calls []modelCall
}

// modelCall is a call that was paid for, whether or not its caller lived to get the reply.
type modelCall struct {
	// serial is the call's number, and the text of its reply.
	serial  string
	attempt string
	step    int
	key     string
}

func (m *randomModel) answer(r mocksvc.ModelRequest) mocksvc.ModelReply {
	if r.IsProbe() {
		return mocksvc.ModelReply{Text: "OK"}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	_, rest, _ := strings.Cut(r.Last(llm.System), attemptLabel)
	attempt, _, _ := strings.Cut(rest, "\n")
	call := modelCall{serial: fmt.Sprint(len(m.calls)), attempt: attempt, step: r.Step() + 1, key: r.Key}
	m.calls = append(m.calls, call)

	var reply mocksvc.ModelReply
	if call.step <= minSteps || m.rand.IntN(endOdds) > 0 {
		reply = r.Shell("echo " + call.serial + " >> log; cat log")
	}
	reply.Text = call.serial
	reply.Usage = &llm.Usage{Input: 2000 + m.rand.Int64N(1000), Output: 1 + m.rand.Int64N(100)}
	reply.Delay = minLatency + time.Duration(m.rand.Int64N(int64(maxLatency-minLatency)))
	return reply
}

func (m *randomModel) received() []modelCall {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.calls)
}

// countLeases counts the pairs of an attempt and a worker's process that made calls for it.
func countLeases(calls []modelCall) int {
	leases := map[[2]string]bool{}
	for _, call := range calls {
		leases[[2]string{call.attempt, call.key}] = true
	}
	return len(leases)
}
