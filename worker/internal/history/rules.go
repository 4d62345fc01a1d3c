package history

import (
	"fmt"
	"regexp"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// rules are the patterns in an agent's manifest that tell the agent's own additions from what the user said. They are
// never applied to a reply or a tool result.
type rules struct {
	// injected matches additions that are recorded as system text.
	injected []*regexp.Regexp
	// ignored matches additions that are not recorded at all.
	ignored []*regexp.Regexp
}

func compileRules(hints *pb.History) (*rules, error) {
	injected, err := compileAll(hints.GetInjected())
	if err != nil {
		return nil, err
	}
	ignored, err := compileAll(hints.GetIgnored())
	return &rules{injected: injected, ignored: ignored}, err
}

func compileAll(patterns []string) ([]*regexp.Regexp, error) {
	var all []*regexp.Regexp
	for _, pattern := range patterns {
		re, err := regexp.Compile(pattern)
		if err != nil {
			return nil, fmt.Errorf("the manifest's history: %w", err)
		}
		all = append(all, re)
	}
	return all, nil
}

func (r *rules) removeIgnored(text string) string {
	for _, re := range r.ignored {
		if re.MatchString(text) {
			text = strings.TrimSpace(re.ReplaceAllString(text, ""))
		}
	}
	return text
}

func (r *rules) splitInjected(text string) (own string, injected []string) {
	for _, re := range r.injected {
		found := re.FindAllString(text, -1)
		if len(found) > 0 {
			injected = append(injected, found...)
			text = strings.TrimSpace(re.ReplaceAllString(text, ""))
		}
	}
	return r.removeIgnored(text), injected
}
