package packages

import (
	"bytes"
	"cmp"
	"encoding/json"
	"html/template"
	"net/url"
	"path"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

const (
	simpleJSON = "application/vnd.pypi.simple.v1+json"
	// metadataSuffix turns the URL of a wheel into that of its metadata, by PEP 658.
	metadataSuffix = ".metadata"
)

// projectPage is a project's list of files, in the JSON form of PEP 691. Only these fields are passed on.
type projectPage struct {
	Meta struct {
		APIVersion string `json:"api-version"`
	} `json:"meta"`
	Name     string        `json:"name"`
	Versions []string      `json:"versions,omitempty"`
	Files    []projectFile `json:"files"`
}

type projectFile struct {
	Name           string            `json:"filename"`
	URL            string            `json:"url"`
	Hashes         map[string]string `json:"hashes"`
	RequiresPython string            `json:"requires-python,omitempty"`
	// Metadata is true or a map of hashes if the file has metadata beside it. Yanked is true or a reason.
	Metadata   any    `json:"core-metadata,omitempty"`
	Yanked     any    `json:"yanked,omitempty"`
	Size       *int64 `json:"size,omitempty"`
	UploadTime string `json:"upload-time,omitempty"`
}

func pypiProject(project string) index {
	return index{
		path:      project + "/",
		accept:    simpleJSON + ", application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1",
		mediaType: simpleJSON,
		convert:   func(d document) (converted, error) { return convertProject(project, d) },
	}
}

// convertProject reads a page in either form, and points its files to their public URLs.
func convertProject(project string, d document) (converted, error) {
	var sent projectPage
	base := d.url
	switch {
	case strings.HasSuffix(d.mediaType, "json"):
		if json.Unmarshal(d.body, &sent) != nil || sent.Files == nil {
			return converted{}, errMalformed
		}
	case strings.HasSuffix(d.mediaType, "html"):
		sent.Files, base = parseProjectHTML(d)
		if isOtherPage(d, sent.Files) {
			return converted{}, errMalformed
		}
	default:
		return converted{}, errMalformed
	}

	page := projectPage{Name: project, Versions: sent.Versions, Files: []projectFile{}}
	page.Meta.APIVersion = "1.0"
	if len(sent.Versions) > 0 {
		page.Meta.APIVersion = "1.1"
	}
	links := map[string]link{}
	for _, file := range sent.Files {
		target, err := base.Parse(file.URL)
		_, isRepeat := links[file.Name]
		if err != nil || !isWebURL(target) || !pypiFileName.MatchString(file.Name) || isRepeat {
			continue
		}
		target.Fragment = ""
		links[file.Name] = link{URL: target.String(), Digest: checkedDigest(file.Hashes["sha256"])}
		file.URL = publicFileURL(project, file.Name, target.Path)
		if file.Hashes == nil {
			file.Hashes = map[string]string{}
		}
		if file.HasMetadata() {
			target.Path += metadataSuffix
			target.RawPath = ""
			links[file.Name+metadataSuffix] = link{URL: target.String(), Digest: file.MetadataDigest()}
		}
		page.Files = append(page.Files, file)
	}
	body, err := json.Marshal(page)
	return converted{body: body, links: links}, err
}

// isOtherPage recognizes the likes of a sign-in page, which would otherwise pass for a project with no files.
func isOtherPage(d document, files []projectFile) bool {
	hasDistribution := slices.ContainsFunc(files, func(file projectFile) bool {
		project, _ := splitFileName(file.Name)
		return project != ""
	})
	return !hasDistribution && (len(files) > 0 || bytes.Contains(d.body, []byte("<form")))
}

// checkedDigest returns a checksum in lower case, or "" if it is not one.
func checkedDigest(text string) string {
	return hexDigest.FindString(strings.ToLower(text))
}

// parseProjectHTML reads a page in the form of PEP 503. It also returns the URL to which the page's links are relative.
func parseProjectHTML(d document) ([]projectFile, *url.URL) {
	var files []projectFile
	base := d.url
	tokenizer := html.NewTokenizer(bytes.NewReader(d.body))
	for tokenizer.Next() != html.ErrorToken {
		token := tokenizer.Token()
		attributes := map[string]string{}
		for _, attribute := range token.Attr {
			attributes[attribute.Key] = attribute.Val
		}
		target, err := base.Parse(attributes["href"])
		switch {
		case err != nil || attributes["href"] == "":
		case token.Data == "base":
			base = target
		case token.Data == "a" && !strings.HasSuffix(target.Path, "/"):
			files = append(files, fileOfAnchor(target, attributes))
		}
	}
	return files, base
}

func fileOfAnchor(target *url.URL, attributes map[string]string) projectFile {
	file := projectFile{
		Name:           path.Base(target.Path),
		URL:            target.String(),
		RequiresPython: attributes["data-requires-python"],
		UploadTime:     attributes["data-upload-time"],
	}
	algorithm, digest, found := strings.Cut(target.Fragment, "=")
	if found && isChecksum(digest) {
		file.Hashes = map[string]string{algorithm: digest}
	}
	metadata := cmp.Or(attributes["data-core-metadata"], attributes["data-dist-info-metadata"])
	algorithm, digest, found = strings.Cut(metadata, "=")
	if found {
		file.Metadata = map[string]any{algorithm: digest}
	} else if metadata == "true" {
		file.Metadata = true
	}
	reason, isYanked := attributes["data-yanked"]
	if reason != "" {
		file.Yanked = reason
	} else if isYanked {
		file.Yanked = true
	}
	return file
}

// isChecksum tells a checksum in a link's fragment from the other things that are put there, such as egg=name.
func isChecksum(text string) bool {
	return len(text) >= 32 && strings.Trim(text, "0123456789abcdefABCDEF") == ""
}

func (f projectFile) HasMetadata() bool { return f.Metadata != nil && f.Metadata != false }

func (f projectFile) MetadataDigest() string {
	hashes, _ := f.Metadata.(map[string]any)
	digest, _ := hashes["sha256"].(string)
	return checkedDigest(digest)
}

func (f projectFile) IsYanked() bool { return f.Yanked != nil && f.Yanked != false }

func (f projectFile) YankReason() string {
	reason, _ := f.Yanked.(string)
	return reason
}

var projectTemplate = template.Must(template.New("project").Parse(`<!DOCTYPE html>
<html>
<head><meta name="pypi:repository-version" content="1.0"><title>Links for {{.Name}}</title></head>
<body>
<h1>Links for {{.Name}}</h1>
{{range .Files -}}
<a href="{{.URL}}{{with .Hashes.sha256}}#sha256={{.}}{{end}}"
{{- with .RequiresPython}} data-requires-python="{{.}}"{{end}}
{{- if .HasMetadata}} data-core-metadata="{{with .MetadataDigest}}sha256={{.}}{{else}}true{{end}}"{{end}}
{{- if .IsYanked}} data-yanked="{{.YankReason}}"{{end}}>{{.Name}}</a><br>
{{end -}}
</body>
</html>
`))

func (p *projectPage) html() (string, error) {
	var text strings.Builder
	err := projectTemplate.Execute(&text, p)
	return text.String(), err
}
