package gitlab

import (
	"cmp"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

type wikiPage struct{ title, content string }

func slugOf(title string) string { return strings.ReplaceAll(strings.Trim(title, " /"), " ", "-") }

func (p *wikiPage) view() object {
	return object{"title": p.title, "slug": slugOf(p.title), "content": p.content, "format": "markdown", "encoding": "UTF-8"}
}

func (p *project) wikiPage(slug string) (*wikiPage, error) {
	return httpkit.Lookup("Wiki Page", p.wiki, func(page *wikiPage) bool {
		return strings.EqualFold(slugOf(page.title), slugOf(slug))
	})
}

var withWikiPage = httpkit.With(func(c *call) (*wikiPage, error) { return c.project.wikiPage(c.PathValue("slug")) })

func (c *call) listWiki() (any, error) {
	return httpkit.Map(c.project.wiki, func(p *wikiPage) object {
		view := p.view()
		if !c.Bool("with_content") {
			delete(view, "content")
		}
		return view
	}), nil
}

func (c *call) createWikiPage() (any, error) {
	if err := c.Require("title", "content"); err != nil {
		return nil, err
	}
	page := &wikiPage{}
	view, err := c.updateWikiPage(page)
	if err == nil {
		c.project.wiki = append(c.project.wiki, page)
	}
	return view, err
}

func (c *call) updateWikiPage(page *wikiPage) (any, error) {
	title := cmp.Or(c.Text("title"), page.title)
	other, _ := c.project.wikiPage(title)
	if other != nil && other != page {
		return nil, httpkit.BadRequest("Duplicate page: a page with that title already exists")
	}
	if err := c.CheckLength(httpkit.MaxText, "content"); err != nil {
		return nil, err
	}
	page.title = title
	c.SetIfGiven(&page.content, "content")
	return page.view(), nil
}

func (c *call) deleteWikiPage(page *wikiPage) (any, error) {
	c.project.wiki = httpkit.Remove(c.project.wiki, page)
	return nil, nil
}
