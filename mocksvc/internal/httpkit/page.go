package httpkit

import (
	_ "embed" // For the page's template.
	"html/template"
	"sync"
)

//go:embed page.html
var pageSource string

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Parse(pageSource))
})

// Page is a plain page with no script. Everything in it is text, and is escaped.
type Page struct {
	Site   string
	Title  string
	Menus  [][]Cell
	Blocks []*Block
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

func Link(text, href string) Cell { return Cell{Text: text, Href: href} }

// Button is a form in a cell.
func Button(text, action string, fields ...Field) Cell {
	return Cell{Form: &Form{Action: action, Button: text, Fields: fields}}
}

func Input(name, label, value string) Field {
	return Field{Type: "text", Name: name, Label: label, Value: value}
}
func TextArea(name, label, value string) Field {
	return Field{Type: "textarea", Name: name, Label: label, Value: value}
}
func Hidden(name, value string) Field {
	return Field{Type: "hidden", Name: name, Value: value}
}

func Radio(name, label, value string, options ...Option) Field {
	return Field{Type: "radio", Name: name, Label: label, Value: value, Options: options}
}

// Options labels each value with itself, capitalised.
func Options(values ...string) []Option {
	return Map(values, func(value string) Option { return Option{Value: value, Label: Capitalize(value)} })
}

// Multipart reports whether the form uploads a file.
func (f *Form) Multipart() bool { return len(f.Fields) > 0 && f.Fields[0].Type == "file" }

func (p *Page) Menu(cells ...Cell) {
	p.Menus = append(p.Menus, cells)
}

func (p *Page) Text(heading, text string) {
	p.Blocks = append(p.Blocks, &Block{Heading: heading, Text: text})
}

// Table adds a table, which reads "None." until it is given a row.
func (p *Page) Table(heading string, columns ...string) *Block {
	table := &Block{Heading: heading, Text: "None.", Columns: columns}
	p.Blocks = append(p.Blocks, table)
	return table
}

// Row adds a row to a table. Each value is a Cell or a string.
func (b *Block) Row(values ...any) {
	b.Text = ""
	b.Rows = append(b.Rows, Map(values, func(value any) Cell {
		if text, ok := value.(string); ok {
			return Cell{Text: text}
		}
		return value.(Cell)
	}))
}

func (p *Page) Form(heading, action, button string, fields ...Field) {
	form := &Form{Action: action, Button: button, Fields: fields}
	p.Blocks = append(p.Blocks, &Block{Heading: heading, Form: form})
}
