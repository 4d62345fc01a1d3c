package owncloud

import (
	"net/url"
	"path"
	"strconv"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/web"
)

const app = "/index.php/apps/files"

func newPageRoutes() *web.Router[*call] {
	r := &web.Router[*call]{}
	r.Add("GET /status.php", func(*call) (any, error) {
		return web.Object{"installed": true, "maintenance": false, "versionstring": "10.0.10", "productname": "ownCloud"}, nil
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
		return web.Redirect(pageOf(c.Text("dir"))), err
	})
}

func pageOf(name string) string { return app + "/?dir=" + url.QueryEscape(clean(name)) }

func (c *call) target() string { return clean(path.Join(c.Text("dir"), c.Text("name"))) }

func (c *call) save() (any, error) {
	return nil, c.files.write(c.target(), []byte(c.Text("content")))
}

func (c *call) upload() (any, error) {
	file, ok := c.Params["file"].(web.Upload)
	if !ok {
		return nil, web.BadRequest("Choose a file to upload")
	}
	return nil, c.files.write(clean(path.Join(c.Text("dir"), file.Name)), file.Data)
}

// open gives a file's content, or a folder's page.
func (c *call) open(name string) (any, error) {
	n := c.files.nodes[clean(name)]
	switch {
	case n == nil:
		return nil, web.NotFound("File")
	case n.dir:
		return web.Redirect(pageOf(name)), nil
	default:
		return n.download(), nil
	}
}

func (c *call) browse() (any, error) {
	name := clean(c.Text("dir"))
	n := c.files.nodes[name]
	if n == nil {
		return nil, web.NotFound("File")
	}
	page := &web.Page{Site: "ownCloud", Title: name}
	page.Menu(web.Link("All files", pageOf("/")), web.Link("Up", pageOf(path.Dir(name))), web.Link("Log out", "/index.php/logout"))
	here := web.Hidden("dir", name)
	if n.dir {
		c.list(page, name, pageOf).
			Form("Upload", app+"/upload", "Upload", web.Field{Type: "file", Name: "file", Label: "File"}, here).
			Form("New folder", app+"/folder", "Create folder", web.Input("name", "Folder name", ""), here).
			Form("New text file", app+"/save", "Create file", web.Input("name", "File name", ""), web.Area("content", "Content", ""), here)
	} else {
		page.Menu(web.Link("Download", "/remote.php/webdav"+web.EscapePath(name))).Text("", web.Preview(n.data))
		if web.IsText(n.data) && len(n.data) <= web.MaxText {
			page.Form("Edit", app+"/save", "Save", web.Area("content", "Content", string(n.data)), here)
		}
	}
	if name != "/" {
		c.addActions(page, name)
	}
	return page, nil
}

func (c *call) list(page *web.Page, folder string, href func(string) string) *web.Page {
	return page.Table("", web.Map(c.files.children(folder), func(n *node) []web.Cell {
		label := n.name
		size := strconv.Itoa(len(n.data)) + " B"
		if n.dir {
			label = n.name + "/"
			size = ""
		}
		return []web.Cell{web.Link(label, href(path.Join(folder, n.name))), web.Plain(size), web.Plain(date(n.modified))}
	}), "Name", "Size", "Modified")
}

func (c *call) addActions(page *web.Page, name string) {
	here := web.Hidden("dir", name)
	parent := web.Hidden("dir", path.Dir(name))
	subject := web.Hidden("path", name)
	page.Table("Sharing", web.Map(c.sharesOf(name), func(sh *share) []web.Cell {
		who := web.Plain(sh.with)
		if sh.kind == withLink {
			who = web.Link("Public link: "+c.linkTo(sh), c.linkTo(sh))
		}
		return []web.Cell{who, web.Button("Unshare", app+"/unshare/"+strconv.Itoa(sh.id), here)}
	}), "Shared with", "").
		Form("", app+"/share", "Share", web.Input("shareWith", "Share with user", ""), web.Hidden("shareType", strconv.Itoa(withUser)), subject, here).
		Form("", app+"/share", "Create public link", web.Hidden("shareType", strconv.Itoa(withLink)), subject, here).
		Form("Rename or move", app+"/move", "Move", web.Input("to", "New path", name), subject, parent).
		Form("", app+"/delete", "Delete "+path.Base(name), subject, parent)
}

// publicPage needs no login. The parameter path picks a file within a shared folder.
func (c *call) publicPage() (any, error) {
	sh, err := web.Lookup("Share", c.liveShares(), func(sh *share) bool { return sh.kind == withLink && sh.token == c.Var("token") })
	if err != nil {
		return nil, err
	}
	name := path.Join(sh.path, clean(c.Text("path")))
	query := func(name string) string { return "?path=" + url.QueryEscape(name[len(sh.path):]) }
	page := &web.Page{Site: "ownCloud", Title: path.Base(name)}
	n := c.files.nodes[name]
	switch {
	case n == nil:
		return nil, web.NotFound("File")
	case n.dir:
		return c.list(page, name, func(child string) string { return c.linkTo(sh) + query(child) }), nil
	case c.Var("download") != "":
		return n.download(), nil
	default:
		return page.Menu(web.Link("Download", c.linkTo(sh)+"/download"+query(name))).Text("", web.Preview(n.data)), nil
	}
}
