package owncloud

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

// The kinds of share, by ownCloud's numbers.
const (
	userShare  = 0
	groupShare = 1
	linkShare  = 3
)

const (
	maxShares   = 1000
	tokenLength = 15
	readOnly    = 1 // ownCloud's number for the permission to read.
)

// A share follows its file through moves, and ends when the file is deleted.
type share struct {
	id, nodeID, kind, permissions int
	path, with, token             string
}

// liveShares brings each share's path up to date, and drops those whose file is gone.
func (s *Service) liveShares() []*share {
	paths := map[int]string{}
	for name, n := range s.files.nodes {
		paths[n.id] = name
	}
	s.shares = slices.DeleteFunc(s.shares, func(sh *share) bool {
		sh.path = paths[sh.nodeID]
		return sh.path == ""
	})
	return s.shares
}

func (s *Service) addShare(name string, sh share) (*share, error) {
	sh.path = cleanPath(name)
	n := s.files.nodes[sh.path]
	switch {
	case n == nil || sh.path == "/":
		return nil, httpkit.Errorf(http.StatusNotFound, "Wrong path, file/folder doesn't exist")
	case len(s.shares) >= maxShares:
		return nil, httpkit.Errorf(http.StatusInsufficientStorage, "There can be at most %d shares", maxShares)
	case sh.kind == linkShare:
		sh.with = ""
		sh.token = s.secrets.Text("share", s.lastShare)[:tokenLength]
	case (sh.kind != userShare && sh.kind != groupShare) || sh.with == "" || len(sh.with) > httpkit.MaxName:
		return nil, httpkit.BadRequest("Give shareType 3 for a link, or 0 or 1 and a valid shareWith")
	}
	s.lastShare++
	sh.id = s.lastShare
	sh.nodeID = n.id
	sh.with = strings.Clone(sh.with)
	s.shares = append(s.shares, &sh)
	return &sh, nil
}

func newAPIRoutes() *httpkit.Router[*call] {
	r := &httpkit.Router[*call]{}
	const shares = "/ocs/:version/apps/files_sharing/api/v1/shares"
	r.Add("GET "+shares, signedIn((*call).listShares))
	r.Add("POST "+shares, signedIn((*call).createShare))
	r.Add("GET "+shares+"/:id", withShare(func(c *call, sh *share) any { return []object{c.shareView(sh)} }))
	r.Add("PUT "+shares+"/:id", withShare(func(c *call, sh *share) any {
		sh.permissions = cmp.Or(c.Int("permissions"), sh.permissions)
		return c.shareView(sh)
	}))
	r.Add("DELETE "+shares+"/:id", withShare((*call).deleteShare))
	r.Add("GET /ocs/:version/cloud/user", signedIn(func(c *call) (any, error) {
		return object{"id": c.signIn.Agent.User, "display-name": c.signIn.Agent.User}, nil
	}))
	return r
}

func withShare(next func(*call, *share) any) handler {
	return signedIn(func(c *call) (any, error) {
		sh, err := httpkit.Lookup("Share", c.liveShares(), func(sh *share) bool {
			return strconv.Itoa(sh.id) == c.PathValue("id")
		})
		if err != nil {
			return nil, err
		}
		return next(c, sh), nil
	})
}

func (c *call) publicURL(sh *share) string { return c.Origin() + "/index.php/s/" + sh.token }

func (c *call) shareView(sh *share) object {
	view := object{
		"id":          strconv.Itoa(sh.id),
		"share_type":  sh.kind,
		"uid_owner":   c.signIn.Agent.User,
		"permissions": sh.permissions,
		"path":        sh.path,
		"item_type":   "file",
		"file_source": sh.nodeID,
		"share_with":  sh.with,
	}
	if c.files.nodes[sh.path].dir {
		view["item_type"] = "folder"
	}
	if sh.kind == linkShare {
		view["token"] = sh.token
		view["url"] = c.publicURL(sh)
	}
	return view
}

// sharesOf returns the shares of one path, or all shares for "".
func (c *call) sharesOf(name string) []*share {
	return httpkit.Filter(c.liveShares(), func(sh *share) bool { return name == "" || sh.path == cleanPath(name) })
}

func (c *call) listShares() (any, error) {
	return httpkit.Map(c.sharesOf(c.Text("path")), c.shareView), nil
}

func (c *call) createShare() (any, error) {
	if err := c.Require("path", "shareType"); err != nil {
		return nil, err
	}
	sh, err := c.addShare(c.Text("path"), share{
		kind:        c.Int("shareType"),
		with:        c.Text("shareWith"),
		permissions: cmp.Or(c.Int("permissions"), readOnly),
	})
	if err != nil {
		return nil, err
	}
	return c.shareView(sh), nil
}

func (c *call) deleteShare(sh *share) any {
	c.shares = httpkit.Remove(c.shares, sh)
	return []object{}
}

// sendOCS wraps a result in the envelope of ownCloud's OCS API, as XML unless JSON was asked for. A refusal also gets its
// HTTP status, which version 1 of the real API hides, so that a check can tell it from success.
func (c *call) sendOCS(data any, err error) {
	status := http.StatusOK
	meta := object{"status": "ok", "statuscode": 100, "message": ""}
	if c.PathValue("version") == "v2.php" {
		meta["statuscode"] = http.StatusOK
	}
	if err != nil {
		status = httpkit.StatusOf(err)
		data = []object{}
		meta = object{"status": "failure", "statuscode": status, "message": err.Error()}
	}
	envelope := object{"ocs": object{"meta": meta, "data": data}}
	if c.Text("format") == "json" || strings.Contains(c.Header.Get("Accept"), "application/json") {
		c.Send(status, envelope)
		return
	}
	var text strings.Builder
	text.WriteString(xml.Header)
	writeXML(&text, envelope)
	c.Send(status, httpkit.Raw{Type: "application/xml; charset=utf-8", Data: []byte(text.String())})
}

func writeXML(out *strings.Builder, value any) {
	element := func(name string, content any) {
		fmt.Fprintf(out, "<%s>", name)
		writeXML(out, content)
		fmt.Fprintf(out, "</%s>\n", name)
	}
	switch v := value.(type) {
	case object:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			element(key, v[key])
		}
	case []object:
		for _, item := range v {
			element("element", item)
		}
	default:
		_ = xml.EscapeText(out, fmt.Append(nil, v)) // A builder cannot fail.
	}
}
