package replay

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
)

// A command such as curl exits with 0 whatever the answer, so only a service's own record shows that a write was lost.

// readMethods are those that change nothing. What is not HTTP has the method "TCP", and no status to go by.
var readMethods = []string{http.MethodGet, http.MethodHead, http.MethodOptions, "PROPFIND", "TCP"}

// describeWrite names a request of the agent's that could change a service. It returns "" for any other. Requests that differ
// only in numbers have one name, since a service may give out other ids the second time.
func describeWrite(request *pb.ServiceRequest) string {
	if request == nil || request.GetGrading() || slices.Contains(readMethods, request.GetMethod()) {
		return ""
	}
	path, _, _ := strings.Cut(request.GetPath(), "?")
	return fmt.Sprintf("%s %s to %s", request.GetMethod(), masked(path), request.GetService())
}

type writeCounts struct{ worked, failed int }

func (c *writeCounts) add(request *pb.ServiceRequest) {
	if request.GetStatus() >= http.StatusOK && request.GetStatus() < http.StatusBadRequest {
		c.worked++
	} else {
		c.failed++
	}
}

// writeHistory counts the writes of one name. The counts need not be equal, since a program may poll with such requests.
type writeHistory struct{ recorded, repeated writeCounts }

// isRefused reports whether a write has failed in the place of one that had worked.
func (h writeHistory) isRefused() bool {
	return h.repeated.worked < h.recorded.worked && h.repeated.failed > h.recorded.failed
}

// isLost can be asked only at the end, because a write may come from the background at any time.
func (h writeHistory) isLost() bool {
	return h.isRefused() || h.recorded.worked > 0 && h.repeated.worked == 0
}

// countRepeatedWrite takes any request, or nil. The caller must hold p.mu.
func (p *Player) countRepeatedWrite(request *pb.ServiceRequest) {
	name := describeWrite(request)
	history, found := p.writes[name]
	if !found {
		return
	}
	history.repeated.add(request)
	// What the live agent fails to do says nothing of the rebuild.
	if p.live {
		history.repeated.failed = p.writes[name].repeated.failed
	}
	p.writes[name] = history
}

// findWrite names the first recorded write that matches, or returns "". The caller must hold p.mu.
func (p *Player) findWrite(matches func(writeHistory) bool) string {
	for _, name := range slices.Sorted(maps.Keys(p.writes)) {
		if matches(p.writes[name]) {
			return name
		}
	}
	return ""
}

func (p *Player) failForWrite(name string) *ending.End {
	return p.fail("the request %s had worked, and did not when the tools ran again", plain.Clip(name, maxQuotedLine))
}
