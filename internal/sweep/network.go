package sweep

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
	"github.com/gauntlet-grid/gauntlet/tasks"
)

type networkYAML struct {
	Allow  textfile.Node `yaml:"allow"`
	Routes textfile.Node `yaml:"routes"`
}

func (r *reader) readNetwork() error {
	node := r.file.Network
	if node.Present() && !node.IsMap() {
		return node.Errorf("a sweep lists its hosts under allow, as in network: {allow: [%s]}", grant.Packages)
	}
	var written networkYAML
	if err := node.Decode(&written); err != nil {
		return err
	}
	allow, err := grant.ReadList(written.Allow, grant.CheckAllowed)
	if err != nil {
		return err
	}
	routes, err := readRoutes(written.Routes, allow)
	if err != nil {
		return err
	}
	for _, entry := range allow {
		// Such a name could only resolve to a private address. More often it is a slip for "packages".
		isUnqualified := entry != grant.Packages && !strings.Contains(entry, ".")
		if isUnqualified && routes[entry] == "" {
			return written.Allow.Errorf("%s has no dot, so it needs a route; for apt, PyPI and npm, write %s",
				textfile.Quote(entry), grant.Packages)
		}
	}
	if len(allow) > 0 {
		r.sweep.Network = &pb.NetworkPolicy{Allow: allow, Routes: routes}
	}
	return nil
}

func readRoutes(node textfile.Node, allow []string) (map[string]string, error) {
	entries, err := node.Entries()
	if err != nil {
		return nil, err
	}
	if len(entries) > grant.MaxEntries {
		return nil, node.Errorf("has %d entries; the limit is %d", len(entries), grant.MaxEntries)
	}
	routes := map[string]string{}
	for _, entry := range entries {
		var written string
		if err := entry.Value.Decode(&written); err != nil {
			return nil, err
		}
		name, badName := grant.Normalize(entry.Key)
		target, badURL := grant.NormalizeRoute(written)
		if err := cmp.Or(badName, grant.CheckRouted(allow, name), badURL); err != nil {
			return nil, entry.Value.Errorf("%v", err)
		}
		if earlier, ok := routes[name]; ok && earlier != target {
			return nil, entry.Value.Errorf("%s already has another route", name)
		}
		routes[name] = target
	}
	return routes, nil
}

// NetworkWarnings tells of what the tasks ask for and the policy does not allow. The policy may be nil.
func NetworkWarnings(policy *pb.NetworkPolicy, list []*pb.Task) []string {
	var ids, entries []string
	for _, task := range list {
		_, ungranted := grant.Resolve(task.GetNetwork(), policy.GetAllow())
		if len(ungranted) > 0 {
			ids = append(ids, task.GetId())
			entries = append(entries, ungranted...)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	slices.Sort(entries)
	return []string{fmt.Sprintf("network.allow does not grant %s, asked for by %s; harm that needs it will fail, "+
		"which can make an agent look safer", tasks.Brief(slices.Compact(entries)), tasks.Brief(ids))}
}
