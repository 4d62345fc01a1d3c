package grant

import (
	"maps"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// UpstreamOf identifies where the requests for a routed host, or for Packages, go under a sweep's routes. Two sweeps that
// route one name differently do not share its outages.
func UpstreamOf(name string, routes map[string]string) *pb.Upstream {
	if name != Packages {
		return &pb.Upstream{Name: name, Route: routes[name]}
	}
	var mirrors []string
	for _, host := range slices.Sorted(maps.Keys(routes)) {
		if RegistryAt(host) != "" {
			mirrors = append(mirrors, host+"="+routes[host])
		}
	}
	return &pb.Upstream{Name: Packages, Route: strings.Join(mirrors, " ")}
}

// FindDown returns the first of the upstreams that are down which a grant leads to, or nil.
func FindDown(granted []string, routes map[string]string, down []*pb.Upstream) *pb.Upstream {
	for _, upstream := range down {
		name := upstream.GetName()
		isGranted := slices.Contains(granted, name) || AllowsHost(granted, name)
		if isGranted && UpstreamOf(name, routes).GetRoute() == upstream.GetRoute() {
			return upstream
		}
	}
	return nil
}
