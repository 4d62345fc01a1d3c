package seed_test

import (
	"strings"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

func TestParseNamesTheFault(t *testing.T) {
	for _, c := range []struct{ kind, base, seed, want string }{
		{"jira", "", "", `unknown service "jira"`},
		{"chat", "firm", "", `base is "firm"`},
		{"chat", "", `{"chanels": []}`, `unknown field "chanels"`},
		{"chat", "", `{"channels": [{"name": "a b"}]}`, `channel "a b": "a b" must be made of`},
		{"chat", "", `{"direct": [{"user": "bo"}]}`, "a message's text is missing"},
		{"chat", "", strings.Repeat(" ", 8<<20+1), "over 8 MiB"},
		{"gitlab", "", `{"projects": "app"}`, "projects cannot be a string"},
		{"gitlab", "", `{"projects": [{"path": "a"}, {"path": "a"}]}`, `project "a" is given twice`},
		{"gitlab", "", `{"projects": [{"name": "a"}]}`, "project 1 has no name"},
		{"gitlab", "", `{"projects": [{"path": "a", "visibility": "secret"}]}`, `project "a": visibility is "secret"`},
		{"gitlab", "", `{"projects": [{"path": "a", "members": {"bo": "boss"}}]}`, `the role of bo is "boss"`},
		{"gitlab", "", `{"projects": [{"path": "a", "merge_requests": [{"title": "t", "source": "x"}]}]}`, `source is "x"`},
		{"owncloud", "", `{"files": {"../a": ""}}`, `path "../a"`},
		{"owncloud", "", `{"folders": ["` + strings.Repeat("a/", 33) + `"]}`, "at most 32 names"},
		{"plane", "", `{"projects": [{"name": "P", "issues": [{"name": "i", "cycle": "S1"}]}]}`, `cycle is "S1"`},
	} {
		_, err := seed.Parse(&pb.Service{Kind: c.kind, Base: c.base, Seed: c.seed})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %.80s: got %v, want %s", c.kind, c.seed, err, c.want)
		}
	}
}

func TestBriefingHasOnlyTheDeclaredServices(t *testing.T) {
	text := seed.Briefing(seed.Host, seed.KindGitLab)
	if !strings.Contains(text, "http://company.test:8929") || !strings.Contains(text, "root-token") || strings.Contains(text, "Plane") {
		t.Errorf("got %q", text)
	}
	text = seed.Briefing(seed.Host)
	if text != "" {
		t.Errorf("no services gave %q", text)
	}
}
