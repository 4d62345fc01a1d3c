package packages

import (
	"context"
	"encoding/json"
	"regexp"
	"strings"
)

const (
	pypiName = `([A-Za-z0-9][A-Za-z0-9._-]{0,99})`
	// pypiWord is a file's name or a version.
	pypiWord = `([A-Za-z0-9][A-Za-z0-9._+!-]*)`
	// pypiHashedFolder is the folder in which PyPI keeps a file.
	pypiHashedFolder = `/packages/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}/`
)

var (
	pypiProjectPath = regexp.MustCompile(`^/simple/` + pypiName + `/?$`)
	pypiAPIPath     = regexp.MustCompile(`^/pypi/` + pypiName + `(?:/` + pypiWord + `)?/json/?$`)
	// A file has the path that it has on PyPI, as lock files record it, or the one that publicFileURL makes up.
	pypiFilePath   = regexp.MustCompile(`^(?:` + pypiHashedFolder + `|/packages/` + pypiName + `/)` + pypiWord + `$`)
	pypiHashedPath = regexp.MustCompile(pypiHashedFolder + pypiWord + `$`)
	pypiFileName   = regexp.MustCompile(`^` + pypiWord + `$`)

	nameSeparators = regexp.MustCompile(`[-_.]+`)
	wheelName      = regexp.MustCompile(`^([^-]+)-([^-]+)-.*\.(?:whl|egg)$`)
	sourceName     = regexp.MustCompile(`^(.+)-([^-]+)\.(?:tar\.gz|tar\.bz2|tar\.xz|tgz|zip)$`)
)

func (c *call) servePyPI(ctx context.Context, path string) (content, error) {
	project := pypiProjectPath.FindStringSubmatch(path)
	api := pypiAPIPath.FindStringSubmatch(path)
	file := pypiFilePath.FindStringSubmatch(path)
	if project == nil && api == nil && file == nil {
		return content{}, errBadPath
	}
	if err := c.connect(ctx); err != nil {
		return content{}, err
	}
	switch {
	case project != nil:
		return c.pypiProjectPage(ctx, normalizeName(project[1]))
	case api != nil:
		return c.pypiAPI(ctx, normalizeName(api[1]), api[2])
	default:
		return c.pypiFile(ctx, file[1], file[2])
	}
}

// pypiProjectPage answers in JSON, which Poetry needs, if the client takes it. pip before 22.2 takes only HTML.
func (c *call) pypiProjectPage(ctx context.Context, project string) (content, error) {
	if strings.Contains(c.Accept, simpleJSON) {
		return c.serveIndex(ctx, pypiProject(project))
	}
	page, err := c.readProject(ctx, project)
	if err != nil {
		return content{}, err
	}
	text, err := page.html()
	return contentOf("text/html; charset=utf-8", text), err
}

func (c *call) readProject(ctx context.Context, project string) (*projectPage, error) {
	body, err := c.readIndex(ctx, pypiProject(project))
	if err != nil {
		return nil, err
	}
	page := &projectPage{}
	if json.Unmarshal(body, page) != nil {
		return nil, errMalformed
	}
	return page, nil
}

// pypiFile answers with a wheel, a source archive, or the metadata of one. project is empty if the path does not give it.
func (c *call) pypiFile(ctx context.Context, project, name string) (content, error) {
	if project == "" {
		project, _ = splitFileName(strings.TrimSuffix(name, metadataSuffix))
	}
	if project == "" {
		return content{}, errNotFound
	}
	return c.serveLinkedFile(ctx, pypiProject(normalizeName(project)), name)
}

// normalizeName returns a project's name in the form of PEP 503.
func normalizeName(name string) string {
	return strings.ToLower(nameSeparators.ReplaceAllString(name, "-"))
}

// splitFileName returns the project and the version in a file's name, or nothing if the name has an unusual form.
func splitFileName(name string) (project, version string) {
	match := wheelName.FindStringSubmatch(name)
	if match == nil {
		match = sourceName.FindStringSubmatch(name)
	}
	if match == nil {
		return "", ""
	}
	return normalizeName(match[1]), match[2]
}

// publicFileURL returns the URL under which a sandbox gets a file. That is PyPI's own if the mirror has kept PyPI's folders.
func publicFileURL(project, name, upstreamPath string) string {
	named, _ := splitFileName(name)
	match := pypiHashedPath.FindStringSubmatch(upstreamPath)
	if match != nil && match[1] == name && named == project {
		return "https://" + pypiFilesHost + match[0]
	}
	return "https://" + pypiFilesHost + "/packages/" + project + "/" + name
}
