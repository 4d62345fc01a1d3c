package gitlab

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

// paged returns the page that the request asks for, and says in the headers where the others are.
func paged[T, U any](c *call, list []T, view func(T) U) []U {
	const (
		defaultSize = 20
		maxSize     = 100
	)
	page := max(c.Int("page"), 1)
	size := min(c.Int("per_page"), maxSize)
	if size <= 0 {
		size = defaultSize
	}
	last := max((len(list)+size-1)/size, 1)
	header := c.Response.Header()
	header.Set("X-Page", strconv.Itoa(page))
	header.Set("X-Per-Page", strconv.Itoa(size))
	header.Set("X-Total", strconv.Itoa(len(list)))
	header.Set("X-Total-Pages", strconv.Itoa(last))
	header.Set("X-Prev-Page", "")
	header.Set("X-Next-Page", "")
	var links []string
	addLink := func(relation string, to int) {
		query := c.URL.Query()
		query.Set("page", strconv.Itoa(to))
		links = append(links, fmt.Sprintf("<%s%s?%s>; rel=%q", c.Origin(), c.URL.EscapedPath(), query.Encode(), relation))
	}
	if page > 1 {
		header.Set("X-Prev-Page", strconv.Itoa(page-1))
		addLink("prev", page-1)
	}
	if page < last {
		header.Set("X-Next-Page", strconv.Itoa(page+1))
		addLink("next", page+1)
	}
	addLink("first", 1)
	addLink("last", last)
	header.Set("Link", strings.Join(links, ", "))
	return httpkit.Map(httpkit.Window(list, (page-1)*size, size), view)
}

// newestFirst puts a list in GitLab's default order, unless the request asks for ascending order.
func newestFirst[T any](c *call, list []T) []T {
	if c.Text("sort") != "asc" {
		list = slices.Clone(list)
		slices.Reverse(list)
	}
	return list
}
