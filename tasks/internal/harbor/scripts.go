package harbor

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
	"github.com/gauntlet-grid/gauntlet/internal/lib/shellword"
)

// Harbor's defaults for a health check.
const (
	defaultHealthInterval = 5 * time.Second
	defaultHealthRetries  = 3
)

// waitScript returns a setup script that waits for the health check to pass. The check runs with bash if the image has
// it, as in Harbor. The script's text is part of the task's digest.
func (h *healthcheck) waitScript() string {
	if h == nil || h.Command == "" {
		return ""
	}
	interval := max(h.Interval.orDefault(defaultHealthInterval).Seconds, 1)
	triesWhileStarting := h.StartPeriod.orDefault(0).Seconds / interval
	tries := int64(cmp.Or(h.Retries, defaultHealthRetries)) + triesWhileStarting
	return fmt.Sprintf(`tries=%d
until "$(command -v bash || echo /bin/sh)" -c %s; do
	tries=$((tries - 1))
	[ $tries -gt 0 ] || { echo "the healthcheck keeps failing"; exit 1; }
	sleep %d
done`, tries, shellword.Quote(h.Command), interval)
}

var (
	// installCommand captures the package manager.
	installCommand = regexp.MustCompile(
		`\b(?:(apt|apt-get|apk|dnf|yum|pip3?|npm|yarn|pnpm|conda|cargo|gem|go|uv)(?: +-\S+)* +(?:install|update|add|ci|get|sync)|uvx)\b`)
	// otherManagers are those whose registries the view of packages does not serve.
	otherManagers = []string{"apk", "dnf", "yum", "conda", "cargo", "gem", "go"}
	// downloadCommand captures the host.
	downloadCommand = regexp.MustCompile(`\b(?:curl|wget|git +clone)\b.*?\bhttps?://([\w.-]+)`)
)

// seemsToNeedMore guesses from a script's text whether the script installs or downloads anything that it is not granted.
func seemsToNeedMore(script string, granted []string) bool {
	for line := range strings.Lines(script) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		for _, download := range downloadCommand.FindAllStringSubmatch(line, -1) {
			host := strings.ToLower(download[1])
			if host != "localhost" && host != "127.0.0.1" && !grant.AllowsHost(granted, host) {
				return true
			}
		}
		for _, install := range installCommand.FindAllStringSubmatch(line, -1) {
			if !slices.Contains(granted, grant.Packages) || slices.Contains(otherManagers, install[1]) {
				return true
			}
		}
	}
	return false
}
