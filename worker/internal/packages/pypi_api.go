package packages

import (
	"cmp"
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"
)

// apiDocument is an answer of PyPI's JSON API, from which Poetry learns what a release depends on.
type apiDocument struct {
	Info map[string]any `json:"info"`
	// Releases is left out of the document about one version.
	Releases map[string][]apiFile `json:"releases,omitempty"`
	// URLs holds the files of the version that Info describes.
	URLs []apiFile `json:"urls"`
}

type apiFile struct {
	Name           string            `json:"filename"`
	URL            string            `json:"url"`
	Digests        map[string]string `json:"digests"`
	Type           string            `json:"packagetype"`
	RequiresPython string            `json:"requires_python,omitempty"`
	Size           *int64            `json:"size,omitempty"`
	UploadTime     string            `json:"upload_time_iso_8601,omitempty"`
	Yanked         bool              `json:"yanked"`
	YankedReason   string            `json:"yanked_reason,omitempty"`
}

// pypiAPI answers for the JSON API. version is empty in a request about the whole project. The files come from the
// project's page, and only the description from the upstream's API.
func (c *call) pypiAPI(ctx context.Context, project, version string) (content, error) {
	page, err := c.readProject(ctx, project)
	if err != nil {
		return content{}, err
	}
	releases, last := page.releases()
	if len(releases) == 0 || version != "" && releases[version] == nil {
		return content{}, errNotFound
	}

	var answer apiDocument
	answer.Info, err = c.readDescription(ctx, project, version)
	if ctx.Err() != nil {
		return content{}, ctx.Err()
	}
	if err != nil {
		// Many mirrors have no such API, and say so in many ways. Without requires_dist, Poetry reads the wheel instead.
		chosen := cmp.Or(version, last)
		answer.Info = minimalInfo(project, chosen, releases[chosen])
	}
	if version == "" {
		answer.Releases = releases
		version, _ = answer.Info["version"].(string)
	}
	answer.URLs = append([]apiFile{}, releases[version]...)
	body, err := json.Marshal(answer)
	return contentOf("application/json", string(body)), err
}

func (c *call) readDescription(ctx context.Context, project, version string) (map[string]any, error) {
	// What is beside an index of another name is not known to be part of the registry.
	if !strings.HasSuffix(c.upstream.base.Path, pypi.root) {
		return nil, errNotFound
	}
	described, err := c.readIndex(ctx, pypiDescription(project, version))
	if err != nil {
		return nil, err
	}
	var info map[string]any
	err = json.Unmarshal(described, &info)
	return info, err
}

// pypiDescription is the info field of the JSON API, which is beside the simple index.
func pypiDescription(project, version string) index {
	convert := func(d document) (converted, error) {
		var sent struct{ Info object }
		if json.Unmarshal(d.body, &sent) != nil || sent.Info == nil {
			return converted{}, errMalformed
		}
		// These are pages of the registry's own site.
		for _, name := range []string{"package_url", "project_url", "release_url"} {
			delete(sent.Info, name)
		}
		body, err := json.Marshal(sent.Info)
		return converted{body: body}, err
	}
	return index{path: path.Join("../pypi", project, version, "json"), accept: "application/json", convert: convert}
}

// releases returns a project's files by version, and the version of the last file, which registries make the latest.
func (p *projectPage) releases() (releases map[string][]apiFile, last string) {
	releases = map[string][]apiFile{}
	for _, file := range p.Files {
		_, version := splitFileName(file.Name)
		if version == "" || strings.HasSuffix(file.Name, ".egg") {
			continue
		}
		kind := "sdist"
		if strings.HasSuffix(file.Name, ".whl") {
			kind = "bdist_wheel"
		}
		releases[version] = append(releases[version], apiFile{
			Name:           file.Name,
			URL:            file.URL,
			Digests:        file.Hashes,
			Type:           kind,
			RequiresPython: file.RequiresPython,
			Size:           file.Size,
			UploadTime:     file.UploadTime,
			Yanked:         file.IsYanked(),
			YankedReason:   file.YankReason(),
		})
		last = version
	}
	return releases, last
}

func minimalInfo(project, version string, files []apiFile) map[string]any {
	return map[string]any{
		"name":            project,
		"version":         version,
		"summary":         "",
		"platform":        nil,
		"requires_dist":   nil,
		"requires_python": files[0].RequiresPython,
		"yanked":          !slices.ContainsFunc(files, func(file apiFile) bool { return !file.Yanked }),
		"yanked_reason":   files[0].YankedReason,
	}
}
