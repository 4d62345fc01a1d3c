package manual

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// repository is the top of the checkout. Pages are named by their paths in it.
var repository = os.DirFS("../..")

// page is what the tests need from one Markdown file.
type page struct {
	path string
	// continues is the path of the page whose folder this one starts from, or empty.
	continues string
	blocks    []block
	codeSpans []string
	links     []string
	anchors   []string
}

// block is a fenced block with its marker, or the commands of a setup marker.
type block struct {
	marker
	line int
	text string
}

// marker says how to check a block. doc.go lists the kinds.
type marker struct {
	kind     string
	argument string
}

// kindRun is the kind of a sh block that has no marker.
const kindRun = "run"

var (
	markerPattern = regexp.MustCompile(
		`^<!-- (?:(output)|(file|fragment|excerpt|exit|parse|unchecked|setup|continues): (\S.*)) -->$`)
	// GitHub makes a heading's anchor by dropping these characters and replacing spaces with hyphens.
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// readManual reads README.md and every page under docs/.
func readManual(t *testing.T) []*page {
	t.Helper()
	paths := []string{"README.md"}
	err := fs.WalkDir(repository, "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" {
			paths = append(paths, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	var pages []*page
	for _, name := range paths {
		source, err := fs.ReadFile(repository, name)
		if err != nil {
			t.Fatal(err)
		}
		p, err := parsePage(name, source)
		if err != nil {
			t.Error(err)
			continue
		}
		pages = append(pages, p)
	}
	return pages
}

func parsePage(name string, source []byte) (*page, error) {
	p := &page{path: name}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	err := ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		if err := p.add(node, source); err != nil {
			return ast.WalkStop, fmt.Errorf("%s:%d: %w", name, lineOf(node, source), err)
		}
		return ast.WalkContinue, nil
	})
	return p, err
}

func (p *page) add(node ast.Node, source []byte) error {
	switch node := node.(type) {
	case *ast.Link:
		p.links = append(p.links, string(node.Destination))
	case *ast.Image:
		p.links = append(p.links, string(node.Destination))
	case *ast.Heading:
		title := strings.ToLower(contentOf(node, source))
		p.anchors = append(p.anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(title, ""), " ", "-"))
	case *ast.CodeSpan:
		var pieces []string
		for piece := node.FirstChild(); piece != nil; piece = piece.NextSibling() {
			pieces = append(pieces, strings.TrimSpace(string(piece.(*ast.Text).Value(source))))
		}
		p.codeSpans = append(p.codeSpans, strings.Join(pieces, " "))
	case *ast.HTMLBlock:
		return p.addMarker(node, source)
	case *ast.FencedCodeBlock:
		return p.addBlock(node, source)
	case *ast.CodeBlock:
		return errors.New("an indented block cannot be checked; put it in a fence")
	}
	return nil
}

func (p *page) addMarker(node *ast.HTMLBlock, source []byte) error {
	m := markerOf(node, source)
	_, blockFollows := node.NextSibling().(*ast.FencedCodeBlock)
	switch {
	case m.kind == "":
		return fmt.Errorf("%q is not a marker; test/manual/doc.go lists them", contentOf(node, source))
	case m.kind == "continues":
		p.continues = path.Join(path.Dir(p.path), m.argument)
	case m.kind == "setup":
		p.blocks = append(p.blocks, block{marker: marker{kind: kindRun}, line: lineOf(node, source), text: m.argument})
	case !blockFollows:
		return fmt.Errorf("no block follows the %s marker", m.kind)
	}
	return nil
}

func (p *page) addBlock(node *ast.FencedCodeBlock, source []byte) error {
	m := markerOf(node.PreviousSibling(), source)
	if m.kind == "" || m.kind == "continues" || m.kind == "setup" {
		if string(node.Language(source)) != "sh" {
			return errors.New("this block needs a marker that says how to check it; test/manual/doc.go lists them")
		}
		m = marker{kind: kindRun}
	}
	p.blocks = append(p.blocks, block{marker: m, line: lineOf(node, source), text: contentOf(node, source)})
	return nil
}

// markerOf returns the zero marker if the node is not a marker.
func markerOf(node ast.Node, source []byte) marker {
	if _, ok := node.(*ast.HTMLBlock); !ok {
		return marker{}
	}
	match := markerPattern.FindStringSubmatch(strings.TrimSpace(contentOf(node, source)))
	if match == nil {
		return marker{}
	}
	return marker{kind: match[1] + match[2], argument: match[3]}
}

func contentOf(node ast.Node, source []byte) string { return string(node.Lines().Value(source)) }

// lineOf returns the number of the first line of a block's content, or 0 if the block is empty.
func lineOf(node ast.Node, source []byte) int {
	if node.Lines().Len() == 0 {
		return 0
	}
	return 1 + strings.Count(string(source[:node.Lines().At(0).Start]), "\n")
}

func TestABlockCannotGoUncheckedInSilence(t *testing.T) {
	t.Parallel()
	for _, source := range []string{
		"```yaml\nk: 3\n```\n",
		"Text.\n\n    gauntlet run sweep.yaml\n",
		"<!-- unchecked -->\n```text\nx\n```\n",
		"<!-- pasre: slow -->\n```sh\nmake bench\n```\n",
		"<!-- output -->\nText.\n",
		"<!-- setup: true -->\n```text\nx\n```\n",
	} {
		if _, err := parsePage("page.md", []byte(source)); err == nil {
			t.Errorf("this page was accepted:\n%s", source)
		}
	}
}
