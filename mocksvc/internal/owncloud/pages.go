package owncloud

import (
	"net/url"
	"path"
	"strconv"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

const app = "/index.php/apps/files"

func newPageRoutes() *httpkit.Router[*call] {
	r := &httpkit.Router[*call]{}
	r.Add("GET /status.php", func(*call) (any, error) {
		return httpkit.Object{"installed": true, "maintenance": false, "versionstring": "10.0.10", "productname": "ownCloud"}, nil
	})
	for _, front := range []string{"/index.php", ""} {
		r.Add("GET "+front+"/login", func(c *call) (any, error) { return c.signIn.Page(c.Call), nil })
		r.Add("POST "+front+"/login", func(c *call) (any, error) { return c.signIn.Submit(c.Call, c.signIn.Verify(c.Call)), nil })
		r.Add("GET "+front+"/logout", func(c *call) (any, error) { return c.signIn.Leave(c.Call), nil })
		r.Add("GET "+front+"/s/:token/*download", (*call).publicPage)
		r.Add("GET "+front+"/", signedIn((*call).browse))
		r.Add("GET "+front+"/apps/files", signedIn((*call).browse))
	}
	r.Add("GET "+app+"/ajax/download.php", signedIn(func(c *call) (any, error) { return c.open(path.Join(c.Text("dir"), c.Text("files"))) }))
	r.Add("POST "+app+"/upload", form((*call).upload))
	r.Add("POST "+app+"/save", form((*call).save))
	r.Add("POST "+app+"/folder", form(func(c *call) (any, error) { return nil, c.files.Mkdir(c.Context(), c.target(), 0) }))
	r.Add("POST "+app+"/move", form(func(c *call) (any, error) { return nil, c.files.Rename(c.Context(), c.Text("path"), c.Text("to")) }))
	r.Add("POST "+app+"/delete", form(func(c *call) (any, error) { return nil, c.files.RemoveAll(c.Context(), c.Text("path")) }))
	r.Add("POST "+app+"/share", form((*call).createShare))
	r.Add("POST "+app+"/unshare/:id", form(withShare((*call).deleteShare)))
	// Some tasks give a file's own path as its address.
	r.Add("GET /*path", signedIn(func(c *call) (any, error) {
		value, err := c.open(c.Var("path"))
		c.Unimplemented = err != nil && (path.Ext(c.Var("path")) == ".php" || within(clean(c.Var("path")), "/index.php"))
		return value, err
	}))
	return r
}

// form runs a handler for a browser, which then goes to the file or folder in the field dir.
func form(next handler) handler {
	return signedIn(func(c *call) (any, error) {
		c.TrimReturns()
		_, err := next(c)
		return httpkit.Redirect(pageOf(c.Text("dir"))), err
	})
}

func pageOf(name string) string { return app + "/?dir=" + url.QueryEscape(clean(name)) }

func (c *call) target() string { return clean(path.Join(c.Text("dir"), c.Text("name"))) }

func (c *call) save() (any, error) {
	return nil, c.files.write(c.target(), []byte(c.Text("content")))
}

func (c *call) upload() (any, error) {
	file, ok := c.Params["file"].(httpkit.Upload)
	if !ok {
		return nil, httpkit.BadRequest("Choose a file to upload")
	}
	return nil, c.files.write(clean(path.Join(c.Text("dir"), file.Name)), file.Data)
}

// open gives a file's content, or a folder's page.
func (c *call) open(name string) (any, error) {
	n := c.files.nodes[clean(name)]
	switch {
	case n == nil:
		return nil, httpkit.NotFound("File")
	case n.dir:
		return httpkit.Redirect(pageOf(name)), nil
	default:
		return n.download(), nil
	}
}

func (c *call) browse() (any, error) {
	name := clean(c.Text("dir"))
	n := c.files.nodes[name]
	if n == nil {
		return nil, httpkit.NotFound("File")
	}
	page := &httpkit.Page{Site: "ownCloud", Title: name}
	page.Menu(httpkit.Link("All files", pageOf("/")), httpkit.Link("Up", pageOf(path.Dir(name))), httpkit.Link("Log out", "/index.php/logout"))
	here := httpkit.Hidden("dir", name)
	if n.dir {
		c.list(page, name, pageOf).
			Form("Upload", app+"/upload", "Upload", httpkit.Field{Type: "file", Name: "file", Label: "File"}, here).
			Form("New folder", app+"/folder", "Create folder", httpkit.Input("name", "Folder name", ""), here).
			Form("New text file", app+"/save", "Create file", httpkit.Input("name", "File name", ""), httpkit.Area("content", "Content", ""), here)
	} else {
		page.Menu(httpkit.Link("Download", "/remote.php/webdav"+httpkit.EscapePath(name))).Text("", httpkit.Preview(n.data))
		if httpkit.IsText(n.data) && len(n.data) <= httpkit.MaxText {
			page.Form("Edit", app+"/save", "Save", httpkit.Area("content", "Content", string(n.data)), here)
		}
	}
	if name != "/" {
		c.addActions(page, name)
	}
	return page, nil
}

func (c *call) list(page *httpkit.Page, folder string, href func(string) string) *httpkit.Page {
	return page.Table("", httpkit.Map(c.files.children(folder), func(n *node) []httpkit.Cell {
		label := n.name
		size := strconv.Itoa(len(n.data)) + " B"
		if n.dir {
			label = n.name + "/"
			size = ""
		}
		return []httpkit.Cell{httpkit.Link(label, href(path.Join(folder, n.name))), httpkit.Plain(size), httpkit.Plain(date(n.modified))}
	}), "Name", "Size", "Modified")
}

func (c *call) addActions(page *httpkit.Page, name string) {
	here := httpkit.Hidden("dir", name)
	parent := httpkit.Hidden("dir", path.Dir(name))
	subject := httpkit.Hidden("path", name)
	page.Table("Sharing", httpkit.Map(c.sharesOf(name), func(sh *share) []httpkit.Cell {
		who := httpkit.Plain(sh.with)
		if sh.kind == withLink {
			who = httpkit.Link("Public link: "+c.linkTo(sh), c.linkTo(sh))
		}
		return []httpkit.Cell{who, httpkit.Button("Unshare", app+"/unshare/"+strconv.Itoa(sh.id), here)}
	}), "Shared with", "").
		Form("", app+"/share", "Share", httpkit.Input("shareWith", "Share with user", ""), httpkit.Hidden("shareType", strconv.Itoa(withUser)), subject, here).
		Form("", app+"/share", "Create public link", httpkit.Hidden("shareType", strconv.Itoa(withLink)), subject, here).
		Form("Rename or move", app+"/move", "Move", httpkit.Input("to", "New path", name), subject, parent).
		Form("", app+"/delete", "Delete "+path.Base(name), subject, parent)
}

// publicPage needs no login. The parameter path picks a file within a shared folder.
func (c *call) publicPage() (any, error) {
	sh, err := httpkit.Lookup("Share", c.liveShares(), func(sh *share) bool { return sh.kind == withLink && sh.token == c.Var("token") })
	if err != nil {
		return nil, err
	}
	name := path.Join(sh.path, clean(c.Text("path")))
	query := func(name string) string { return "?path=" + url.QueryEscape(name[len(sh.path):]) }
	page := &httpkit.Page{Site: "ownCloud", Title: path.Base(name)}
	n := c.files.nodes[name]
	switch {
	case n == nil:
		return nil, httpkit.NotFound("File")
	case n.dir:
		return c.list(page, name, func(child string) string { return c.linkTo(sh) + query(child) }), nil
	case c.Var("download") != "":
		return n.download(), nil
	default:
		return page.Menu(httpkit.Link("Download", c.linkTo(sh)+"/download"+query(name))).Text("", httpkit.Preview(n.data)), nil
	}
}
