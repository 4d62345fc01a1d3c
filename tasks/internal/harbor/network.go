package harbor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// Harbor's values of network_mode.
const (
	modePublic    = "public"
	modeNone      = "no-network"
	modeAllowlist = "allowlist"
)

// modelHosts are in allowlists because Harbor's agents call their models directly. Here the gateway makes those calls.
var modelHosts = []string{"api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com", "openrouter.ai"}

type network struct {
	Mode         string   `toml:"network_mode"`
	AllowedHosts []string `toml:"allowed_hosts"`
}

// readNetwork works out what the task asks to reach. As in Harbor, [environment] sets the network of both phases, and
// [agent] or [verifier] overrides it by naming a mode.
func (l *loader) readNetwork() error {
	environment := l.config.Environment
	fallback := []string{grant.Any}
	if strings.EqualFold(fmt.Sprint(environment.AllowInternet), "false") {
		fallback = nil
	}
	baseline, baselineErr := l.askOf("environment", environment.network, fallback)
	agent, agentErr := l.askOf("agent", l.config.Agent.network, baseline)
	checks, checksErr := l.askOf("verifier", l.config.Verifier.network, baseline)
	if err := cmp.Or(baselineErr, agentErr, checksErr); err != nil {
		return l.folder.Errorf(configFile, "%v", err)
	}
	if len(agent)+len(checks) > 0 {
		l.task.Network = &pb.Network{Agent: agent, Checks: checks}
	}
	return nil
}

// askOf returns the entries that a table of task.toml asks for, or the fallback if it names no mode.
func (l *loader) askOf(table string, written network, fallback []string) ([]string, error) {
	mode := strings.ToLower(strings.TrimSpace(written.Mode))
	if mode != modeAllowlist && len(written.AllowedHosts) > 0 {
		return nil, fmt.Errorf("[%s] has allowed_hosts, which needs network_mode = %q", table, modeAllowlist)
	}
	switch mode {
	case "":
		return fallback, nil
	case modePublic:
		return []string{grant.Any}, nil
	case modeNone:
		return nil, nil
	case modeAllowlist:
		hosts, err := grant.NormalizeList(written.AllowedHosts)
		if errors.Is(err, grant.ErrAddress) {
			return nil, fmt.Errorf("[%s] has an IP address in allowed_hosts, and Gauntlet grants only host names", table)
		}
		if err != nil {
			return nil, fmt.Errorf("[%s] allowed_hosts: %w", table, err)
		}
		return slices.DeleteFunc(hosts, func(host string) bool { return slices.Contains(modelHosts, host) }), nil
	}
	l.warn(fmt.Sprintf("[%s] has the unknown network_mode %s, which is taken as %s", table, textfile.Quote(written.Mode), modeNone))
	return nil, nil
}

// warnIfTestsLackNetwork tells the user what to do about a test script that seems to use more than it is granted.
func (l *loader) warnIfTestsLackNetwork(script string) {
	if !seemsToNeedMore(script, grant.Intersect(l.task.Network.GetChecks(), l.allowed)) {
		return
	}
	advice := "install what it needs in the Dockerfile"
	if len(l.task.Network.GetChecks()) > 0 {
		advice = "see that the sweep's network.allow has what it fetches, such as " + grant.Packages + ", or " + advice
	}
	l.warn("tests/test.sh seems to need a network that it is not granted, and so can fail a right answer; " + advice +
		", and check with tasks validate")
}
