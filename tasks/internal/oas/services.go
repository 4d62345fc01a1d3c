package oas

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/shared/seed"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/folder"
)

const dependenciesFile = "utils/dependencies.yml"

// services lists the mock services that a task can use.
var services = []struct {
	kind string
	// upstreamName is the service's name in dependencies.yml.
	upstreamName string
	// usage matches an evaluator that calls one of the service's helpers, or builds a URL from its settings.
	usage *regexp.Regexp
}{
	{seed.KindGitLab, "gitlab", regexp.MustCompile(`_gitlab_\w*\(|GITLAB_BASEURL`)},
	{seed.KindOwnCloud, "owncloud", regexp.MustCompile(`_owncloud\w*\(|check_and_download_file\(|OWNCLOUD_URL`)},
	{seed.KindPlane, "plane", regexp.MustCompile(`_plane_\w*\(|PLANE_BASEURL`)},
	{seed.KindChat, "rocketchat", regexp.MustCompile(`ROCKETCHAT_URL`)},
}

// commentLine matches a comment in Python or in YAML.
var commentLine = regexp.MustCompile(`(?m)^[ \t]*#.*$`)

// declaredServices returns the kinds of service in dependencies.yml.
func declaredServices(f *folder.Folder) ([]string, error) {
	text, err := f.OptionalText(dependenciesFile)
	withoutComments := commentLine.ReplaceAllString(text, "")
	if err != nil || strings.TrimSpace(withoutComments) == "" {
		return nil, err
	}
	root, err := textfile.ParseYAML(f.DisplayPath(dependenciesFile), text)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, service := range services {
		names = append(names, service.upstreamName)
	}
	var kinds []string
	for _, item := range root.Items() {
		name, err := item.Choice(names...)
		if err != nil {
			return nil, err
		}
		kinds = append(kinds, services[slices.Index(names, name)].kind)
	}
	return kinds, nil
}

// neededServices returns the declared services, and those that the task uses without declaring them. Such a task works
// upstream, where all the services are always running.
func (t taskTexts) neededServices(declared []string) []string {
	code := commentLine.ReplaceAllString(t.evaluator, "")
	allText := t.instructions + "\n" + t.scenarios + "\n" + code
	var kinds []string
	for _, service := range services {
		login, _ := seed.LoginFor(service.kind)
		address := fmt.Sprintf("%s:%d", seed.ImportedHost, login.Port)
		if slices.Contains(declared, service.kind) || strings.Contains(allText, address) || service.usage.MatchString(code) {
			kinds = append(kinds, service.kind)
		}
	}
	return kinds
}
