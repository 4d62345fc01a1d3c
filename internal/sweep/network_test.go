package sweep_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
	"github.com/gauntlet-grid/gauntlet/internal/sweep"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// loadAsking loads the base sweep with a network, after giving task a one too.
func loadAsking(t *testing.T, ask, policy string) *sweep.Resolved {
	t.Helper()
	resolved := load(t, base+"network: "+policy+"\n", "prompt: Do A.\n", "prompt: Do A.\nnetwork: "+ask+"\n")
	if err := grant.CheckSweep(resolved.Sweep); err != nil {
		t.Fatalf("a coordinator would refuse the sweep: %v", err)
	}
	return resolved
}

func TestATaskGetsWhatItAsksForAndTheSweepAllows(t *testing.T) {
	resolved := loadAsking(t, `{agent: [Packages, "*.corp.test", other.test], checks: crm}`, `
  allow: [packages, " API.corp.test. ", api.corp.test, "", crm, spare.test]
  routes: {CRM: "HTTP://127.0.0.1:9000/", pypi.org: "https://Mirror.test/pypi/"}`)
	policy := &pb.NetworkPolicy{
		Allow:  []string{"api.corp.test", "crm", "packages", "spare.test"},
		Routes: map[string]string{"crm": "http://127.0.0.1:9000", "pypi.org": "https://mirror.test/pypi"},
	}
	granted := &pb.Network{Agent: []string{"api.corp.test", "packages"}, Checks: []string{"crm"}}
	a := resolved.Sweep.Tasks[0]
	diff := cmp.Diff(policy, resolved.Sweep.Network, protocmp.Transform()) + cmp.Diff(granted, a.Network, protocmp.Transform()) +
		cmp.Diff([]string{"*.corp.test", "other.test"}, a.Ungranted)
	if diff != "" {
		t.Error(diff)
	}
	if resolved.Sweep.Tasks[1].Network != nil {
		t.Errorf("a task that asks for nothing got %v", resolved.Sweep.Tasks[1].Network)
	}
	warnings := resolved.Warnings
	if len(warnings) != 2 || !strings.Contains(warnings[0], "does not grant *.corp.test, other.test, asked for by a;") ||
		!strings.Contains(warnings[1], "has spare.test, which no task asks for") {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestOnlyAChangedGrantRerunsATask(t *testing.T) {
	ref := func(ask, policy string) *pb.TaskRef { return loadAsking(t, ask, policy).Sweep.Tasks[0] }
	sealed := load(t, base).Sweep.Tasks[0]
	for _, got := range []*pb.TaskRef{ref("[packages]", "{}"), ref(`"*"`, "{}"), ref("[]", "{allow: packages}"), ref("a.test", "{allow: b.test}")} {
		if got.Digest != sealed.Digest || got.Bundle != sealed.Bundle {
			t.Errorf("with no grant, got %v and not %v", got, sealed)
		}
	}
	granted := ref("a.x.test", "{allow: a.x.test}")
	for _, c := range []struct {
		ask, policy string
		reruns      bool
	}{
		{"a.x.test", `{allow: a.x.test, routes: {a.x.test: "http://127.0.0.1:1"}}`, false},
		{"a.x.test", `{allow: ["*.x.test", packages]}`, false},
		{`"*"`, "{allow: a.x.test}", false},
		{"a.x.test", "{}", true},
		{"{agent: a.x.test}", "{allow: a.x.test}", true},
		{`"*"`, "{allow: [a.x.test, packages]}", true},
	} {
		if (ref(c.ask, c.policy).Digest != granted.Digest) != c.reruns {
			t.Errorf("%+v is not so", c)
		}
	}
}

func TestAnImportedTaskTakesWhatIsAllowedAndDrawsNoWarning(t *testing.T) {
	sealed := load(t, base, "./tasks", "./oas")
	open := load(t, base+"network: {allow: [packages]}\n", "./tasks", "./oas")
	task := open.Sweep.Tasks[0]
	diff := cmp.Diff(&pb.Network{Agent: []string{"packages"}}, task.Network, protocmp.Transform()) + cmp.Diff(sealed.Warnings, open.Warnings)
	if diff != "" || task.Digest == sealed.Sweep.Tasks[0].Digest || len(sealed.Sweep.Tasks[0].Ungranted) > 0 {
		t.Errorf("got %v and %v\n%s", sealed.Sweep.Tasks[0], task, diff)
	}
}

func TestBadNetworksNameTheLineAndTheCause(t *testing.T) {
	const route = "allow: [a.test]\n  routes:\n    "
	var many []string
	for i := range grant.MaxEntries + 1 {
		many = append(many, fmt.Sprintf("h%d.test", i))
	}
	for text, want := range map[string]string{
		"- packages":                                      ":1: network: a sweep lists its hosts under allow",
		"alow: []":                                        `:2: network: unknown key "alow"`,
		"allow:\n  - a.test\n  - https://b.test":          `:4: network.allow[1]: "https://b.test" is a URL`,
		"allow:\n  - a.test\n  - package":                 `:4: network.allow[1]: "package" has no dot`,
		`allow: ["*"]`:                                    "whole internet",
		`allow: ["*.com"]`:                                "every domain that anyone registers",
		`allow: ["*.co.uk"]`:                              "every domain that anyone registers",
		"allow: [" + strings.Join(many, ",") + "]":        "the limit is 256",
		route + "b.test: http://h":                        ":4: network.routes.b.test: nothing can take this route; add b.test",
		route + "pypi.org: http://h":                      "add packages to network.allow",
		route + "packages: http://h":                      "routed by its registry's host name",
		route + `"*.a.test": http://h`:                    "not for a pattern",
		route + "a.test: ftp://h":                         "starts with http://",
		route + "a.test: 127.0.0.1:9000":                  "starts with http://",
		route + "a.test:":                                 "starts with http://",
		route + "a.test: http://h:99999":                  "port from 1 to 65535",
		route + "a.test: http://me:hunter2@h":             "must not hold a user name or a password",
		route + "a.test: http://me:hunter2%@h":            "starts with http://",
		route + "a.test: http://h?key=hunter2":            "must not have a query",
		route + "a.test: http://h\n    a.test.: http://i": ":5: network.routes.a.test.: a.test already has another route",
	} {
		_, err := sweep.LoadSettings(write(t, "network:\n  "+text+"\n"))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}
