package gitlab

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

// paged returns the page that the request asks for, and says in the headers where the others are.
func paged[T, U any](c *call, list []T, view func(T) U) []U {
	page := max(c.Int("page"), 1)
	size := min(cmp.Or(max(c.Int("per_page"), 0), 20), 100)
	last := max((len(list)+size-1)/size, 1)
	header := c.Response.Header()
	for name, value := range map[string]int{"X-Page": page, "X-Per-Page": size, "X-Total": len(list), "X-Total-Pages": last} {
		header.Set(name, strconv.Itoa(value))
	}
	header.Set("X-Prev-Page", "")
	header.Set("X-Next-Page", "")
	var links []string
	link := func(relation string, to int) string {
		query := c.URL.Query()
		query.Set("page", strconv.Itoa(to))
		links = append(links, "<"+c.Origin()+c.URL.EscapedPath()+"?"+query.Encode()+`>; rel="`+relation+`"`)
		return strconv.Itoa(to)
	}
	if page > 1 {
		header.Set("X-Prev-Page", link("prev", page-1))
	}
	if page < last {
		header.Set("X-Next-Page", link("next", page+1))
	}
	link("first", 1)
	link("last", last)
	header.Set("Link", strings.Join(links, ", "))
	return httpkit.Map(httpkit.Window(list, (page-1)*size, size), view)
}

// newestFirst is GitLab's default order, unless the request asks for the other.
func newestFirst[T any](c *call, list []T) []T {
	if c.Text("sort") != "asc" {
		list = slices.Clone(list)
		slices.Reverse(list)
	}
	return list
}
