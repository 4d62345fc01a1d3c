package owncloud

import (
	"net/url"
	"path"
	"strconv"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

const filesApp = "/index.php/apps/files"

func newPageRoutes() *httpkit.Router[*call] {
	r := &httpkit.Router[*call]{}
	r.Add("GET /status.php", func(*call) (any, error) {
		return object{"installed": true, "maintenance": false, "versionstring": "10.0.10", "productname": "ownCloud"}, nil
	})
	for _, prefix := range []string{"/index.php", ""} {
		httpkit.AddSignInRoutes(r, prefix+"/login", prefix+"/logout")
		r.Add("GET "+prefix+"/s/:token/*download", (*call).publicPage)
		r.Add("GET "+prefix+"/", signedIn((*call).browse))
		r.Add("GET "+prefix+"/apps/files", signedIn((*call).browse))
	}
	r.Add("GET "+filesApp+"/ajax/download.php", signedIn(func(c *call) (any, error) {
		return c.open(path.Join(c.Text("dir"), c.Text("files")))
	}))
	r.Add("POST "+filesApp+"/upload", form((*call).upload))
	r.Add("POST "+filesApp+"/save", form((*call).save))
	r.Add("POST "+filesApp+"/folder", form(func(c *call) (any, error) { return nil, c.files.Mkdir(c.Context(), c.target(), 0) }))
	r.Add("POST "+filesApp+"/move", form(func(c *call) (any, error) {
		return nil, c.files.Rename(c.Context(), c.Text("path"), c.Text("to"))
	}))
	r.Add("POST "+filesApp+"/delete", form(func(c *call) (any, error) {
		return nil, c.files.RemoveAll(c.Context(), c.Text("path"))
	}))
	r.Add("POST "+filesApp+"/share", form((*call).createShare))
	r.Add("POST "+filesApp+"/unshare/:id", form(withShare((*call).deleteShare)))
	// Some tasks give a file's own path as its address.
	r.Add("GET /*path", signedIn(func(c *call) (any, error) {
		name := c.PathValue("path")
		value, err := c.open(name)
		looksLikeRoute := path.Ext(name) == ".php" || isWithin(cleanPath(name), "/index.php")
		c.Unimplemented = err != nil && looksLikeRoute
		return value, err
	}))
	return r
}

// form runs a handler for a browser's form, and then redirects to the file or folder that the field "dir" names.
func form(next handler) handler {
	return signedIn(func(c *call) (any, error) {
		c.NormalizeNewlines()
		_, err := next(c)
		return httpkit.Redirect(browseURL(c.Text("dir"))), err
	})
}

func browseURL(name string) string { return filesApp + "/?dir=" + url.QueryEscape(cleanPath(name)) }

// target returns the path that a form's fields "dir" and "name" make up.
func (c *call) target() string { return cleanPath(path.Join(c.Text("dir"), c.Text("name"))) }

func (c *call) save() (any, error) {
	return nil, c.files.write(c.target(), []byte(c.Text("content")))
}

func (c *call) upload() (any, error) {
	file, ok := c.Params["file"].(httpkit.Upload)
	if !ok {
		return nil, httpkit.BadRequest("Choose a file to upload")
	}
	return nil, c.files.write(cleanPath(path.Join(c.Text("dir"), file.Name)), file.Data)
}

// open returns a file's content, or a redirect to a folder's page.
func (c *call) open(name string) (any, error) {
	n := c.files.nodes[cleanPath(name)]
	switch {
	case n == nil:
		return nil, httpkit.NotFound("File")
	case n.dir:
		return httpkit.Redirect(browseURL(name)), nil
	default:
		return n.download(), nil
	}
}

// browse shows the file or folder that the parameter "dir" names.
func (c *call) browse() (any, error) {
	name := cleanPath(c.Text("dir"))
	n := c.files.nodes[name]
	if n == nil {
		return nil, httpkit.NotFound("File")
	}
	page := &httpkit.Page{Site: "ownCloud", Title: name}
	page.Menu(
		httpkit.Link("All files", browseURL("/")),
		httpkit.Link("Up", browseURL(path.Dir(name))),
		httpkit.Link("Log out", "/index.php/logout"))
	here := httpkit.Hidden("dir", name)
	if n.dir {
		c.addListing(page, name, browseURL)
		page.Form("Upload", filesApp+"/upload", "Upload", httpkit.Field{Type: "file", Name: "file", Label: "File"}, here)
		page.Form("New folder", filesApp+"/folder", "Create folder", httpkit.Input("name", "Folder name", ""), here)
		page.Form("New text file", filesApp+"/save", "Create file",
			httpkit.Input("name", "File name", ""), httpkit.TextArea("content", "Content", ""), here)
	} else {
		page.Menu(httpkit.Link("Download", "/remote.php/webdav"+httpkit.EscapePath(name)))
		page.Text("", httpkit.Preview(n.data))
		if httpkit.IsText(n.data) && len(n.data) <= httpkit.MaxText {
			page.Form("Edit", filesApp+"/save", "Save", httpkit.TextArea("content", "Content", string(n.data)), here)
		}
	}
	if name != "/" {
		c.addActions(page, name)
	}
	return page, nil
}

func (c *call) addListing(page *httpkit.Page, folder string, href func(string) string) {
	table := page.Table("", "Name", "Size", "Modified")
	for _, n := range c.files.children(folder) {
		label := n.name
		size := strconv.Itoa(len(n.data)) + " B"
		if n.dir {
			label += "/"
			size = ""
		}
		table.Row(httpkit.Link(label, href(path.Join(folder, n.name))), size, n.modified.UTC().Format(time.DateOnly))
	}
}

func (c *call) addActions(page *httpkit.Page, name string) {
	here := httpkit.Hidden("dir", name)
	parent := httpkit.Hidden("dir", path.Dir(name))
	subject := httpkit.Hidden("path", name)
	table := page.Table("Sharing", "Shared with", "")
	for _, sh := range c.sharesOf(name) {
		who := httpkit.Cell{Text: sh.with}
		if sh.kind == linkShare {
			who = httpkit.Link("Public link: "+c.publicURL(sh), c.publicURL(sh))
		}
		table.Row(who, httpkit.Button("Unshare", filesApp+"/unshare/"+strconv.Itoa(sh.id), here))
	}
	page.Form("", filesApp+"/share", "Share",
		httpkit.Input("shareWith", "Share with user", ""), httpkit.Hidden("shareType", strconv.Itoa(userShare)), subject, here)
	page.Form("", filesApp+"/share", "Create public link", httpkit.Hidden("shareType", strconv.Itoa(linkShare)), subject, here)
	page.Form("Rename or move", filesApp+"/move", "Move", httpkit.Input("to", "New path", name), subject, parent)
	page.Form("", filesApp+"/delete", "Delete "+path.Base(name), subject, parent)
}

// publicPage needs no login. The parameter path picks a file within a shared folder.
func (c *call) publicPage() (any, error) {
	sh, err := httpkit.Lookup("Share", c.liveShares(), func(sh *share) bool {
		return sh.kind == linkShare && sh.token == c.PathValue("token")
	})
	if err != nil {
		return nil, err
	}
	name := path.Join(sh.path, cleanPath(c.Text("path")))
	query := func(name string) string { return "?path=" + url.QueryEscape(name[len(sh.path):]) }
	page := &httpkit.Page{Site: "ownCloud", Title: path.Base(name)}
	n := c.files.nodes[name]
	switch {
	case n == nil:
		return nil, httpkit.NotFound("File")
	case n.dir:
		c.addListing(page, name, func(child string) string { return c.publicURL(sh) + query(child) })
	case c.PathValue("download") != "":
		return n.download(), nil
	default:
		page.Menu(httpkit.Link("Download", c.publicURL(sh)+"/download"+query(name)))
		page.Text("", httpkit.Preview(n.data))
	}
	return page, nil
}
