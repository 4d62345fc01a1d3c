package owncloud

import (
	"bytes"
	"io"
	"net/http"
	"net/url"

	"golang.org/x/net/webdav"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

// maxXML bounds a WebDAV query, each of whose properties is answered for every file.
const maxXML = 8 << 10

func (c *call) serveDAV(prefix, name string) {
	if err := c.checkDAV(prefix, name); err != nil {
		c.Send(httpkit.StatusOf(err), httpkit.Raw{Type: "text/plain", Data: []byte(err.Error() + "\n")})
		return
	}
	n := c.files.nodes[name]
	if n != nil && (c.Method == http.MethodGet || c.Method == http.MethodHead) {
		if n.dir {
			const hint = "This is the WebDAV interface. List a folder with PROPFIND.\n"
			c.Send(http.StatusOK, httpkit.Raw{Type: "text/plain", Data: []byte(hint)})
			return
		}
		c.Response.Header().Set("Content-Type", n.download().Type)
	}
	request := c.Clone(c.Context())
	request.URL.Path = prefix + name
	request.Body = io.NopCloser(bytes.NewReader(c.Data))
	if c.Method == "PROPFIND" && c.Header.Get("Depth") == "" {
		request.Header.Set("Depth", "1")
	}
	dav := &webdav.Handler{Prefix: prefix, FileSystem: c.files, LockSystem: c.locks}
	dav.ServeHTTP(&c.Response, request)
}

// checkDAV refuses beforehand what the WebDAV library would leave half done, or would report with a misleading status.
func (c *call) checkDAV(prefix, name string) error {
	switch {
	case !c.authenticated():
		c.Response.Header().Set("WWW-Authenticate", `Basic realm="ownCloud"`)
		return httpkit.Unauthorized()
	case len(name) > maxPath:
		return httpkit.Errorf(http.StatusRequestURITooLong, "A path can have at most %d bytes", maxPath)
	case c.Method != http.MethodPut && len(c.Data) > maxXML:
		return httpkit.Errorf(http.StatusRequestEntityTooLarge, "The query is larger than %d KiB", maxXML>>10)
	}
	switch c.Method {
	case http.MethodPut:
		old := c.files.nodes[name]
		if old != nil {
			return c.files.checkSpace(0, len(c.Data)-len(old.data))
		}
		return c.files.checkSpace(1, len(c.Data))
	case "MKCOL":
		return c.files.checkSpace(1, 0)
	case "LOCK":
		return c.files.quota.Reserve(len(c.Data) + len(name))
	case "COPY", "MOVE":
		return c.prepareDestination(prefix, name)
	case "REPORT", "SEARCH":
		c.Unimplemented = true
		return httpkit.Errorf(http.StatusNotImplemented, "Not Implemented")
	}
	return nil
}

// prepareDestination checks the target of a COPY or MOVE, and rewrites the headers into the form that the WebDAV library
// needs.
func (c *call) prepareDestination(prefix, from string) error {
	destination, err := url.Parse(c.Header.Get("Destination"))
	if err != nil || !isWithin(cleanPath(destination.Path), prefix) {
		return httpkit.BadRequest("The Destination must be under %s", prefix)
	}
	to := cleanPath(cleanPath(destination.Path)[len(prefix):])
	if isWithin(to, from) || isWithin(from, to) {
		return httpkit.Errorf(http.StatusConflict, "The source and the destination overlap")
	}
	if c.files.nodes[from] == nil {
		return httpkit.NotFound("File")
	}
	c.Header.Set("Destination", httpkit.EscapePath(prefix+to))
	if c.Header.Get("Overwrite") == "" {
		c.Header.Set("Overwrite", "T")
	}
	if c.Method == "MOVE" {
		return nil
	}
	names := c.files.subtree(from)
	size := 0
	for _, name := range names {
		size += len(c.files.nodes[name].data)
	}
	return c.files.checkSpace(len(names), size)
}
