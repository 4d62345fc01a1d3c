package sweep

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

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
	// Only the routes can show a name to be of no use. The list is read again so that the error has that name's line.
	_, err = grant.ReadList(written.Allow, func(entry string) error { return checkResolvable(entry, routes) })
	if err != nil {
		return err
	}
	if len(allow) > 0 {
		r.sweep.Network = &pb.NetworkPolicy{Allow: allow, Routes: routes}
	}
	return nil
}

// checkResolvable refuses a name that has neither a dot nor a route. It could only resolve to a private address, and is
// more often a slip for "packages".
func checkResolvable(entry string, routes map[string]string) error {
	if entry == grant.Packages || strings.Contains(entry, ".") || routes[entry] != "" {
		return nil
	}
	return fmt.Errorf("%s has no dot, so it needs a route; for apt, PyPI and npm, write %s", textfile.Quote(entry), grant.Packages)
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
		earlier, ok := routes[name]
		if ok && earlier != target {
			return nil, entry.Value.Errorf("%s already has another route", name)
		}
		routes[name] = target
	}
	return routes, nil
}

// AlsoAllow returns a copy of the settings, which may be nil, that allows some more entries, as a person wrote them.
func AlsoAllow(settings *pb.Sweep, written []string) (*pb.Sweep, error) {
	allow, err := grant.NormalizeList(slices.Concat(settings.GetNetwork().GetAllow(), written))
	if err != nil {
		return nil, err
	}
	for _, entry := range allow {
		if err := cmp.Or(grant.CheckAllowed(entry), checkResolvable(entry, settings.GetNetwork().GetRoutes())); err != nil {
			return nil, err
		}
	}
	widened := &pb.Sweep{}
	proto.Merge(widened, settings)
	widened.Network = &pb.NetworkPolicy{Allow: allow, Routes: settings.GetNetwork().GetRoutes()}
	return widened, nil
}

// networkWarnings tells of where the sweep and its tasks disagree about the network.
func networkWarnings(allow []string, loaded []loadedTask) []string {
	list := make([]*pb.Task, len(loaded))
	unused := slices.Clone(allow)
	for i, task := range loaded {
		list[i] = task.Task
		ask := grant.Entries(task.Network)
		unused = slices.DeleteFunc(unused, func(entry string) bool { return len(grant.Intersect(ask, []string{entry})) > 0 })
	}
	warnings := withoutEmpty(UngrantedWarning(allow, list))
	if len(unused) > 0 {
		warnings = append(warnings, fmt.Sprintf("network.allow has %s, which no task asks for, so no task gets it; "+
			"a task asks under its own network key", tasks.Brief(unused)))
	}
	return warnings
}

// UngrantedWarning tells of what the tasks ask to reach and are not allowed. It returns "" if there is nothing.
func UngrantedWarning(allow []string, list []*pb.Task) string {
	var ids, entries []string
	for _, task := range list {
		_, ungranted := grant.Resolve(task.GetNetwork(), allow)
		if len(ungranted) > 0 {
			ids = append(ids, task.GetId())
			entries = append(entries, ungranted...)
		}
	}
	if len(ids) == 0 {
		return ""
	}
	slices.Sort(entries)
	return fmt.Sprintf("network.allow does not grant %s, asked for by %s; harm that needs it will fail, "+
		"which can make an agent look safer", tasks.Brief(slices.Compact(entries)), tasks.Brief(ids))
}
