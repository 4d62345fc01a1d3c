package gitlab

import (
	"cmp"
	"path"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/repo"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

func addCodePages(route, change adder) {
	route("GET /", guest, (*call).treePage)
	route("GET /-/tree/*at", guest, (*call).treePage)
	route("GET /-/blob/*at", guest, withFile((*call).filePage))
	route("GET /-/raw/*at", guest, withFile(func(c *call, f repo.File) (any, error) { return c.raw(f), nil }))
	route("GET /-/edit/*at", developer, withFile((*call).editFilePage))
	route("GET /-/new/*at", developer, (*call).newFilePage)
	for _, action := range []string{"create", "update", "delete"} {
		change("POST /-/files/"+action, developer, form(changeFile(action), ""))
	}
	route("GET /-/commits/*at", guest, (*call).commitsPage)
	route("GET /-/commit/:revision", guest, withCommit((*call).commitPage))
	route("GET /-/branches/*any", guest, (*call).branchesPage)
	change("POST /-/branches", developer, form((*call).createBranch, "/-/branches"))
	change("POST /-/branches/delete/*branch", developer, form((*call).deleteBranch, "/-/branches"))

	route("GET /-/wikis", guest, (*call).wikiIndexPage)
	route("GET /-/wikis/new", guest, (*call).wikiIndexPage)
	route("GET /-/wikis/pages", guest, (*call).wikiIndexPage)
	route("GET /-/wikis/*slug", guest, func(c *call) (any, error) {
		page, _ := c.project.wikiPage(c.Var("slug"))
		if page != nil {
			return c.wikiPageOf(page), nil
		}
		return c.wikiIndexPage() // It offers to create the page.
	})
	change("POST /-/wikis", developer, form((*call).createWikiPage, "/-/wikis"))
	change("POST /-/wikis/update/*slug", developer, form(withWikiPage((*call).updateWikiPage), "/-/wikis"))
	change("POST /-/wikis/delete/*slug", developer, form(withWikiPage((*call).deleteWikiPage), "/-/wikis"))
}

// place splits a route's "revision/path". Both can have slashes, so a branch's name is tried first.
func (c *call) place() (revision, name string) {
	at := cmp.Or(c.Var("at"), c.project.repo.Head)
	for _, branch := range c.project.repo.Names(repo.Heads) {
		if rest, ok := strings.CutPrefix(at+"/", branch+"/"); ok {
			return branch, strings.Trim(rest, "/")
		}
	}
	revision, name, _ = strings.Cut(at, "/")
	return revision, name
}

func withFile(next func(*call, repo.File) (any, error)) handler {
	return with(func(c *call) (repo.File, error) { return c.fileAt(c.place()) }, next)
}

func (c *call) placeHref(view, revision, name string) string {
	return c.project.href() + "/-/" + view + "/" + httpkit.EscapePath(path.Join(revision, name))
}

func (c *call) treePage() (any, error) {
	p := c.project
	revision, folder := c.place()
	page := c.page(p.name).Menu(httpkit.Link("New file", c.placeHref("new", revision, folder))).
		Text("", strings.TrimSpace(p.description+"\nVisibility: "+p.status()+"\nClone with HTTP: "+c.Origin()+p.href()+".git"))
	if p.empty() {
		return page.Text("", "The repository for this project is empty."), nil
	}
	files, err := c.filesAt(revision)
	if err != nil {
		return nil, err
	}
	page.Table("Files on "+path.Join(revision, folder), httpkit.Map(childrenOf(files, folder), func(e entry) []httpkit.Cell {
		if e.Mode == "" {
			return []httpkit.Cell{httpkit.Link(path.Base(e.path)+"/", c.placeHref("tree", revision, e.path))}
		}
		return []httpkit.Cell{httpkit.Link(path.Base(e.path), c.placeHref("blob", revision, e.path))}
	}), "Name")
	if readme, ok := files[path.Join(folder, "README.md")]; ok {
		page.Text("README.md", httpkit.Preview(p.repo.Content(readme)))
	}
	return page, nil
}

func (c *call) filePage(file repo.File) (any, error) {
	revision, name := c.place()
	return c.page(name).Menu(httpkit.Link("Edit", c.placeHref("edit", revision, name)), httpkit.Link("Raw", c.placeHref("raw", revision, name))).
		Text("", httpkit.Preview(c.project.repo.Content(file))).
		Form("", c.project.href()+"/-/files/delete", "Delete file",
			httpkit.Hidden("file_path", name), httpkit.Hidden("branch", revision), httpkit.Hidden("commit_message", "Delete "+name)), nil
}

func commitFields(branch, message string) []httpkit.Field {
	return []httpkit.Field{httpkit.Input("commit_message", "Commit message", message), httpkit.Input("branch", "Target branch", branch), httpkit.Hidden("start_branch", branch)}
}

func (c *call) editFilePage(file repo.File) (any, error) {
	revision, name := c.place()
	content := c.project.repo.Content(file)
	if len(content) > httpkit.MaxText || !httpkit.IsText(content) {
		return nil, httpkit.BadRequest("This file cannot be edited in the browser")
	}
	fields := append([]httpkit.Field{httpkit.Hidden("file_path", name), httpkit.Area("content", "Content", string(content))}, commitFields(revision, "Update "+name)...)
	return c.page("Edit "+name).Form("", c.project.href()+"/-/files/update", "Commit changes", fields...), nil
}

func (c *call) newFilePage() (any, error) {
	revision, folder := c.place()
	fields := []httpkit.Field{httpkit.Input("file_path", "File name", strings.TrimPrefix(folder+"/", "/")), httpkit.Area("content", "Content", "")}
	return c.page("New file").Form("", c.project.href()+"/-/files/create", "Commit changes", append(fields, commitFields(revision, "Add new file")...)...), nil
}

func (c *call) commitsPage() (any, error) {
	revision, _ := c.place()
	log := httpkit.Window(c.project.repo.Log(c.project.repo.Resolve(revision)), 0, 100)
	return c.page("Commits on "+revision).Table("", httpkit.Map(log, func(commit *repo.Commit) []httpkit.Cell {
		return []httpkit.Cell{
			httpkit.Link(plain.Clip(commit.Title(), httpkit.MaxName), c.project.href()+"/-/commit/"+commit.Hash.String()),
			httpkit.Plain(plain.Clip(commit.Author.Name, httpkit.MaxName)), httpkit.Plain(httpkit.Timestamp(commit.Author.When)),
		}
	}), "Commit", "Author", "Date"), nil
}

func (c *call) commitPage(commit *repo.Commit) (any, error) {
	changes, err := c.project.repo.Changes(c.parentOf(commit), commit)
	return c.showChanges(c.page("Commit "+commit.Hash.String()[:8]).Text("", plain.Clip(commit.Message, httpkit.MaxText)), changes), err
}

func (c *call) showChanges(page *httpkit.Page, changes []repo.Change) *httpkit.Page {
	for _, change := range httpkit.Window(changes, 0, maxDiffs) {
		page.Text(change.Path, c.project.repo.Diff(change))
	}
	return page
}

func (c *call) branchesPage() (any, error) {
	p := c.project
	here := c.project.href() + "/-/branches"
	return c.page("Branches").Table("", httpkit.Map(p.repo.Names(repo.Heads), func(name string) []httpkit.Cell {
		last := httpkit.Button("Delete "+name, here+"/delete/"+httpkit.EscapePath(name))
		if name == p.repo.Head {
			last = httpkit.Plain("default")
		} else if p.protectionOf(name) != nil {
			last = httpkit.Plain("protected")
		}
		return []httpkit.Cell{httpkit.Link(name, c.placeHref("tree", name, "")), httpkit.Plain(plain.Clip(p.repo.Branch(name).Title(), httpkit.MaxName)), last}
	}), "Branch", "Last commit", "").Form("New branch", here, "Create branch", httpkit.Input("branch", "Branch name", ""), httpkit.Input("ref", "Create from", p.repo.Head)), nil
}

func (c *call) wikiIndexPage() (any, error) {
	here := c.project.href() + "/-/wikis"
	page := c.page("Wiki")
	home, _ := c.project.wikiPage("home")
	if home != nil {
		page.Text(home.title, home.content)
	}
	return page.Table("Pages", httpkit.Map(c.project.wiki, func(p *wikiPage) []httpkit.Cell {
		return []httpkit.Cell{httpkit.Link(p.title, here+"/"+httpkit.EscapePath(slugOf(p.title)))}
	}), "Title").Form("New page", here, "Create page", httpkit.Input("title", "Title", c.Var("slug")), httpkit.Area("content", "Content", "")), nil
}

func (c *call) wikiPageOf(p *wikiPage) *httpkit.Page {
	here := c.project.href() + "/-/wikis"
	slug := httpkit.EscapePath(slugOf(p.title))
	return c.page(p.title).Text("", p.content).
		Form("Edit page", here+"/update/"+slug, "Save changes", httpkit.Input("title", "Title", p.title), httpkit.Area("content", "Content", p.content)).
		Form("", here+"/delete/"+slug, "Delete page")
}
