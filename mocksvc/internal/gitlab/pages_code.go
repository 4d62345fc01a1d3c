package gitlab

import (
	"cmp"
	"path"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/repo"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// maxCommitsListed bounds a branch's history on a page and in the recorded state.
const maxCommitsListed = 100

func addCodePages(route, change routeAdder) {
	route("GET /", guest, (*call).treePage)
	route("GET /-/tree/*at", guest, (*call).treePage)
	route("GET /-/blob/*at", guest, withFile((*call).filePage))
	route("GET /-/raw/*at", guest, withFile(show((*call).raw)))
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
		page, _ := c.project.wikiPage(c.PathValue("slug"))
		if page != nil {
			return c.showWikiPage(page), nil
		}
		return c.wikiIndexPage() // The index offers to create the missing page.
	})
	change("POST /-/wikis", developer, form((*call).createWikiPage, "/-/wikis"))
	change("POST /-/wikis/update/*slug", developer, form(withWikiPage((*call).updateWikiPage), "/-/wikis"))
	change("POST /-/wikis/delete/*slug", developer, form(withWikiPage((*call).deleteWikiPage), "/-/wikis"))
}

// revisionAndPath splits a route's "revision/path". Both can have slashes, so the names of branches are tried first.
func (c *call) revisionAndPath() (revision, name string) {
	at := cmp.Or(c.PathValue("at"), c.project.repo.Head)
	for _, branch := range c.project.repo.RefNames(repo.Heads) {
		if rest, ok := strings.CutPrefix(at+"/", branch+"/"); ok {
			return branch, strings.Trim(rest, "/")
		}
	}
	revision, name, _ = strings.Cut(at, "/")
	return revision, name
}

var withFile = httpkit.With(func(c *call) (repo.File, error) { return c.fileAt(c.revisionAndPath()) })

func (c *call) codeHref(view, revision, name string) string {
	return c.project.href() + "/-/" + view + "/" + httpkit.EscapePath(path.Join(revision, name))
}

func (c *call) treePage() (any, error) {
	p := c.project
	revision, folder := c.revisionAndPath()
	page := c.newPage(p.name)
	page.Menu(httpkit.Link("New file", c.codeHref("new", revision, folder)))
	about := p.description + "\nVisibility: " + p.status() + "\nClone with HTTP: " + c.Origin() + p.href() + ".git"
	page.Text("", strings.TrimSpace(about))
	if p.empty() {
		page.Text("", "The repository for this project is empty.")
		return page, nil
	}
	files, err := c.filesAt(revision)
	if err != nil {
		return nil, err
	}
	table := page.Table("Files on "+path.Join(revision, folder), "Name")
	for _, e := range childrenOf(files, folder) {
		if e.Mode == "" {
			table.Row(httpkit.Link(path.Base(e.path)+"/", c.codeHref("tree", revision, e.path)))
		} else {
			table.Row(httpkit.Link(path.Base(e.path), c.codeHref("blob", revision, e.path)))
		}
	}
	if readme, ok := files[path.Join(folder, "README.md")]; ok {
		page.Text("README.md", httpkit.Preview(p.repo.Content(readme)))
	}
	return page, nil
}

func (c *call) filePage(file repo.File) (any, error) {
	revision, name := c.revisionAndPath()
	page := c.newPage(name)
	page.Menu(
		httpkit.Link("Edit", c.codeHref("edit", revision, name)),
		httpkit.Link("Raw", c.codeHref("raw", revision, name)))
	page.Text("", httpkit.Preview(c.project.repo.Content(file)))
	page.Form("", c.project.href()+"/-/files/delete", "Delete file",
		httpkit.Hidden("file_path", name),
		httpkit.Hidden("branch", revision),
		httpkit.Hidden("commit_message", "Delete "+name))
	return page, nil
}

// addCommitForm adds the form that creates or updates a file, whichever action says.
func (c *call) addCommitForm(page *httpkit.Page, action string, filePath httpkit.Field, content, message string) {
	branch, _ := c.revisionAndPath()
	page.Form("", c.project.href()+"/-/files/"+action, "Commit changes",
		filePath,
		httpkit.TextArea("content", "Content", content),
		httpkit.Input("commit_message", "Commit message", message),
		httpkit.Input("branch", "Target branch", branch),
		httpkit.Hidden("start_branch", branch))
}

func (c *call) editFilePage(file repo.File) (any, error) {
	_, name := c.revisionAndPath()
	content := c.project.repo.Content(file)
	if len(content) > httpkit.MaxText || !httpkit.IsText(content) {
		return nil, httpkit.BadRequest("This file cannot be edited in the browser")
	}
	page := c.newPage("Edit " + name)
	c.addCommitForm(page, "update", httpkit.Hidden("file_path", name), string(content), "Update "+name)
	return page, nil
}

func (c *call) newFilePage() (any, error) {
	_, folder := c.revisionAndPath()
	filePath := httpkit.Input("file_path", "File name", strings.TrimPrefix(folder+"/", "/"))
	page := c.newPage("New file")
	c.addCommitForm(page, "create", filePath, "", "Add new file")
	return page, nil
}

func (c *call) commitsPage() (any, error) {
	revision, _ := c.revisionAndPath()
	log := c.project.repo.Log(c.project.repo.Resolve(revision))
	page := c.newPage("Commits on " + revision)
	table := page.Table("", "Commit", "Author", "Date")
	for _, commit := range httpkit.Window(log, 0, maxCommitsListed) {
		link := httpkit.Link(clipName(commit.Title()), c.project.href()+"/-/commit/"+commit.Hash.String())
		table.Row(link, clipName(commit.Author.Name), httpkit.Timestamp(commit.Author.When))
	}
	return page, nil
}

func (c *call) commitPage(commit *repo.Commit) (any, error) {
	changes, err := c.changesIn(commit)
	page := c.newPage("Commit " + commit.Hash.String()[:shortIDLength])
	page.Text("", plain.Clip(commit.Message, httpkit.MaxText))
	c.showChanges(page, changes)
	return page, err
}

func (c *call) showChanges(page *httpkit.Page, changes []repo.Change) {
	for _, change := range httpkit.Window(changes, 0, maxDiffs) {
		page.Text(change.Path, c.project.repo.Diff(change))
	}
}

func (c *call) branchesPage() (any, error) {
	p := c.project
	here := p.href() + "/-/branches"
	page := c.newPage("Branches")
	table := page.Table("", "Branch", "Last commit", "")
	for _, name := range p.repo.RefNames(repo.Heads) {
		link := httpkit.Link(name, c.codeHref("tree", name, ""))
		title := clipName(p.repo.Branch(name).Title())
		switch {
		case name == p.repo.Head:
			table.Row(link, title, "default")
		case p.protectionOf(name) != nil:
			table.Row(link, title, "protected")
		default:
			table.Row(link, title, httpkit.Button("Delete "+name, here+"/delete/"+httpkit.EscapePath(name)))
		}
	}
	page.Form("New branch", here, "Create branch",
		httpkit.Input("branch", "Branch name", ""),
		httpkit.Input("ref", "Create from", p.repo.Head))
	return page, nil
}

func (c *call) wikiIndexPage() (any, error) {
	here := c.project.href() + "/-/wikis"
	page := c.newPage("Wiki")
	home, _ := c.project.wikiPage("home")
	if home != nil {
		page.Text(home.title, home.content)
	}
	table := page.Table("Pages", "Title")
	for _, p := range c.project.wiki {
		table.Row(httpkit.Link(p.title, here+"/"+httpkit.EscapePath(slugOf(p.title))))
	}
	page.Form("New page", here, "Create page",
		httpkit.Input("title", "Title", c.PathValue("slug")),
		httpkit.TextArea("content", "Content", ""))
	return page, nil
}

func (c *call) showWikiPage(p *wikiPage) *httpkit.Page {
	here := c.project.href() + "/-/wikis"
	slug := httpkit.EscapePath(slugOf(p.title))
	page := c.newPage(p.title)
	page.Text("", p.content)
	page.Form("Edit page", here+"/update/"+slug, "Save changes",
		httpkit.Input("title", "Title", p.title),
		httpkit.TextArea("content", "Content", p.content))
	page.Form("", here+"/delete/"+slug, "Delete page")
	return page
}
