package packages

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"strings"
)

const (
	npmWord    = `[A-Za-z0-9_~-][A-Za-z0-9._~-]*`
	npmName    = `((?:@` + npmWord + `/)?` + npmWord + `)`
	npmVersion = `[A-Za-z0-9][A-Za-z0-9.+_-]*`
	// maxNPMName is npm's own limit.
	maxNPMName = 214
)

var (
	// npmPath matches a package's name, and then nothing, the name of a tarball, or a version or tag.
	npmPath = regexp.MustCompile(`^/` + npmName + `(?:/?|/-/(?:@` + npmWord + `/)?([A-Za-z0-9_~-][A-Za-z0-9.+_~-]*\.tgz)|/(` +
		npmVersion + `))$`)
	npmVersionOnly = regexp.MustCompile(`^` + npmVersion + `$`)
)

// object is a JSON object whose values are passed on unread.
type object = map[string]json.RawMessage

func (c *call) serveNPM(ctx context.Context, requested string) (content, error) {
	match := npmPath.FindStringSubmatch(requested)
	// The registry's other services, such as search and login, are below /-/ and /_.
	if match == nil || len(match[1]) > maxNPMName || match[1] == "-" || strings.HasPrefix(match[1], "_") {
		return content{}, errBadPath
	}
	if err := c.connect(ctx); err != nil {
		return content{}, err
	}
	packument := npmPackument(match[1])
	tarball := match[2]
	version := match[3]
	switch {
	case tarball != "":
		return c.serveLinkedFile(ctx, packument, tarball)
	case version != "":
		return c.npmManifest(ctx, packument, version)
	default:
		return c.serveIndex(ctx, packument)
	}
}

// npmManifest answers with one version of a package, which it takes from the packument.
func (c *call) npmManifest(ctx context.Context, packument index, versionOrTag string) (content, error) {
	body, err := c.readIndex(ctx, packument)
	if err != nil {
		return content{}, err
	}
	var parsed struct {
		Tags     map[string]string `json:"dist-tags"`
		Versions object            `json:"versions"`
	}
	if json.Unmarshal(body, &parsed) != nil {
		return content{}, errMalformed
	}
	manifest := parsed.Versions[versionOrTag]
	if manifest == nil {
		manifest = parsed.Versions[parsed.Tags[versionOrTag]]
	}
	if manifest == nil {
		return content{}, errNotFound
	}
	return contentOf(packument.mediaType, string(manifest)), nil
}

// npmPackument is the document that describes all versions of a package. The full form suits every client, so the
// abbreviated one is never asked for.
func npmPackument(name string) index {
	return index{
		path:      strings.Replace(name, "/", "%2f", 1),
		accept:    "application/json",
		mediaType: "application/json",
		convert:   func(d document) (converted, error) { return convertPackument(name, d) },
	}
}

// convertPackument points each version's tarball to its usual public URL.
func convertPackument(name string, d document) (converted, error) {
	var packument object
	if json.Unmarshal(d.body, &packument) != nil {
		return converted{}, errMalformed
	}
	// Any word can be a package's name, so this keeps a mirror's other pages from being read with the worker's credentials.
	var sentName string
	if json.Unmarshal(packument["name"], &sentName) != nil || !strings.EqualFold(sentName, name) {
		return converted{}, errMalformed
	}
	// A package that was unpublished has no versions.
	versions := map[string]object{}
	if packument["versions"] != nil && json.Unmarshal(packument["versions"], &versions) != nil {
		return converted{}, errMalformed
	}
	links := map[string]link{}
	for version, manifest := range versions {
		var dist npmDist
		err := json.Unmarshal(manifest["dist"], &dist)
		target, urlErr := d.url.Parse(dist.Tarball)
		if err != nil || urlErr != nil || dist.Tarball == "" || !isWebURL(target) || !npmVersionOnly.MatchString(version) {
			delete(versions, version)
			continue
		}
		tarball := path.Base(name) + "-" + version + ".tgz"
		links[tarball] = link{URL: target.String(), Digest: digestOfIntegrity(dist.Integrity)}
		dist.Tarball = "https://" + npmHost + "/" + name + "/-/" + tarball
		manifest["dist"], err = json.Marshal(dist)
		if err != nil {
			return converted{}, err
		}
		dropBookkeeping(manifest)
	}
	dropBookkeeping(packument)
	var err error
	packument["versions"], err = json.Marshal(versions)
	if err != nil {
		return converted{}, err
	}
	body, err := json.Marshal(packument)
	return converted{body: body, links: links}, err
}

// npmDist holds the fields of a version's dist that clients use. The others may hold URLs of the mirror.
type npmDist struct {
	Tarball      string          `json:"tarball"`
	Integrity    string          `json:"integrity,omitempty"`
	Shasum       string          `json:"shasum,omitempty"`
	FileCount    json.RawMessage `json:"fileCount,omitempty"`
	UnpackedSize json.RawMessage `json:"unpackedSize,omitempty"`
	Signatures   json.RawMessage `json:"signatures,omitempty"`
}

// dropBookkeeping removes the fields in which a registry keeps its own notes, such as where it got a package from.
func dropBookkeeping(fields object) {
	maps.DeleteFunc(fields, func(name string, _ json.RawMessage) bool {
		return strings.HasPrefix(name, "_") && name != "_id" && name != "_hasShrinkwrap"
	})
}

// digestOfIntegrity returns the SHA-512 in a subresource integrity string, or "" if it has none.
func digestOfIntegrity(integrity string) string {
	for field := range strings.FieldsSeq(integrity) {
		encoded, found := strings.CutPrefix(field, "sha512-")
		sum, err := base64.StdEncoding.DecodeString(encoded)
		digest := hex.EncodeToString(sum)
		if found && err == nil && hexDigest.MatchString(digest) {
			return digest
		}
	}
	return ""
}
