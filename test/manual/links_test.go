package manual

import (
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing"
)

const indexPage = "docs/README.md"

// resolve returns the path in the repository and the anchor that a relative link on the page points to.
func (p *page) resolve(link string) (target, anchor string) {
	file, anchor, _ := strings.Cut(link, "#")
	if file == "" {
		return p.path, anchor
	}
	return path.Join(path.Dir(p.path), file), anchor
}

func TestLinksAndAnchorsExist(t *testing.T) {
	t.Parallel()
	pages := readManual(t)
	anchors := map[string][]string{}
	for _, p := range pages {
		anchors[p.path] = p.anchors
	}
	for _, p := range pages {
		for _, link := range p.links {
			if strings.HasPrefix(link, "https://") {
				continue
			}
			target, anchor := p.resolve(link)
			if _, err := fs.Stat(repository, target); err != nil {
				t.Errorf("%s links to %s: %v", p.path, link, err)
			} else if anchor != "" && !slices.Contains(anchors[target], anchor) {
				t.Errorf("%s links to %s, but that page has no such heading", p.path, link)
			}
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	t.Parallel()
	pages := readManual(t)
	listed := map[string]bool{"README.md": true, indexPage: true}
	for _, p := range pages {
		if p.path != indexPage {
			continue
		}
		for _, link := range p.links {
			target, _ := p.resolve(link)
			listed[target] = true
		}
	}
	for _, p := range pages {
		if !listed[p.path] {
			t.Errorf("%s does not link to %s", indexPage, p.path)
		}
	}
}
