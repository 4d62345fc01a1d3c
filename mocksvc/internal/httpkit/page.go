package httpkit

import (
	_ "embed" // For the page's template.
	"html/template"
	"strings"
	"sync"
)

//go:embed page.html
var pageSource string

var pageTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(pageSource)) })

// Page is a plain page with no script. Everything in it is text, and is escaped.
type Page struct {
	Site   string
	Title  string
	Menus  [][]Cell
	Blocks []Block
}

// Block is one section of a page.
type Block struct {
	Heading string
	Text    string
	Columns []string
	Rows    [][]Cell
	Form    *Form
}

// Cell is text, a link or a small form.
type Cell struct {
	Text string
	Href string
	Form *Form
}

// Form posts to Action, which is a path.
type Form struct {
	Action string
	Button string
	Fields []Field
}

// Field is an input of the given HTML type, a "textarea", or a "radio" group of Options.
type Field struct {
	Type    string
	Name    string
	Label   string
	Value   string
	Options []Option
}

type Option struct{ Value, Label string }

func Plain(text string) Cell      { return Cell{Text: text} }
func Link(text, href string) Cell { return Cell{Text: text, Href: href} }

// Button is a form in a cell.
func Button(text, action string, fields ...Field) Cell {
	return Cell{Form: &Form{action, text, fields}}
}

func Input(name, label, value string) Field { return Field{"text", name, label, value, nil} }
func Area(name, label, value string) Field  { return Field{"textarea", name, label, value, nil} }
func Hidden(name, value string) Field       { return Field{"hidden", name, "", value, nil} }

func Choice(name, label, value string, options ...Option) Field {
	return Field{"radio", name, label, value, options}
}

// Options labels each value with itself, capitalised.
func Options(values ...string) []Option {
	return Map(values, func(v string) Option { return Option{v, strings.ToUpper(v[:1]) + v[1:]} })
}

// Multipart reports whether the form uploads a file.
func (f *Form) Multipart() bool { return len(f.Fields) > 0 && f.Fields[0].Type == "file" }

func (p *Page) Menu(cells ...Cell) *Page {
	p.Menus = append(p.Menus, cells)
	return p
}

func (p *Page) Text(heading, text string) *Page { return p.add(Block{Heading: heading, Text: text}) }

func (p *Page) Table(heading string, rows [][]Cell, columns ...string) *Page {
	if len(rows) == 0 {
		return p.Text(heading, "None.")
	}
	return p.add(Block{Heading: heading, Columns: columns, Rows: rows})
}

func (p *Page) Form(heading, action, button string, fields ...Field) *Page {
	return p.add(Block{Heading: heading, Form: &Form{action, button, fields}})
}

func (p *Page) add(b Block) *Page {
	p.Blocks = append(p.Blocks, b)
	return p
}
