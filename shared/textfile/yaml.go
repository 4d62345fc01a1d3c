package textfile

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits on one YAML file. maxYAMLValues and maxYAMLExpanded count an alias as all that it stands for.
const (
	maxYAMLSize     = 2 << 20
	maxYAMLDepth    = 64
	maxYAMLValues   = 500_000
	maxYAMLExpanded = 32 << 20
)

// ReadYAML reads a file that holds one YAML document.
func ReadYAML(path string) (Node, error) {
	text, err := Read(path, maxYAMLSize)
	if err != nil {
		return Node{}, err
	}
	return ParseYAML(path, text)
}

// ParseYAML parses one YAML document. The name is for errors.
func ParseYAML(name, text string) (Node, error) {
	if len(text) > maxYAMLSize {
		return Node{}, tooLarge(name, maxYAMLSize)
	}
	root, err := onlyDocument(name, text)
	if err != nil {
		return Node{}, err
	}
	checker := &treeChecker{file: name, bareTags: findBareTags(text)}
	if err := checker.check(root, root.Line, 1); err != nil {
		return Node{}, err
	}
	return Node{file: name, line: root.Line, value: root}, nil
}

// onlyDocument returns the root of the one document in text that is not empty.
func onlyDocument(name, text string) (*yaml.Node, error) {
	var root *yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, Errorf(name, 0, "is empty")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(name, text, err)
		case len(document.Content) == 0 || isNull(document.Content[0]):
			continue
		case root != nil:
			return nil, Errorf(name, document.Line, "a second YAML document starts here; a file holds one")
		}
		root = document.Content[0]
	}
}

// syntaxMessage splits the parser's message, which is the only place where it gives the line.
var syntaxMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

// syntaxError places an error of the parser's. Its message may name the start of the enclosing block, or no line at
// all, so the line on which the parser stopped reading is given too.
func syntaxError(name, text string, err error) error {
	parts := syntaxMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	cause := "not valid YAML: " + parts[2]
	stop := stoppingLine(text)
	switch {
	case line == 0:
		return Errorf(name, stop, "%s (on this line or just above)", cause)
	case line < stop:
		return Errorf(name, line, "%s (noticed on line %d)", cause, stop)
	}
	return Errorf(name, line, "%s", cause)
}

// stoppingLine parses text that is not valid YAML, and returns the last line that the parser asked for.
func stoppingLine(text string) int {
	input := &lineReader{rest: text}
	decoder := yaml.NewDecoder(input)
	for {
		if err := decoder.Decode(new(yaml.Node)); err != nil {
			return LineAt(text, len(text)-len(input.rest)-1)
		}
	}
}

// lineReader returns at most one line from each Read.
type lineReader struct{ rest string }

func (r *lineReader) Read(p []byte) (int, error) {
	if r.rest == "" {
		return 0, io.EOF
	}
	n := copy(p, r.rest)
	end := bytes.IndexByte(p[:n], '\n')
	if end >= 0 {
		n = end + 1
	}
	r.rest = r.rest[n:]
	return n, nil
}

// treeChecker walks a document through every alias, as its readers will, so that they need no limits of their own.
// It also refuses custom tags.
type treeChecker struct {
	file          string
	values, bytes int
	bareTags      map[position]bool
}

type position struct{ line, column int }

// findBareTags finds each ! that stands alone. At the start of a value, such a ! is a tag of which the parser keeps no trace.
func findBareTags(text string) map[position]bool {
	found := map[position]bool{}
	at := position{1, 1}
	for i, r := range text {
		if r == '!' && strings.HasPrefix(text[i:], "! ") {
			found[at] = true
		}
		at.column++
		if r == '\n' || r == '\u0085' || r == '\u2028' || r == '\u2029' {
			at = position{at.line + 1, 1}
		}
	}
	return found
}

func (c *treeChecker) check(n *yaml.Node, line, depth int) error {
	c.values++
	c.bytes += len(n.Value)
	line = max(line, n.Line) // An anchor comes before its alias, and the alias is what to blame.
	customTag := n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!")
	switch {
	case depth > maxYAMLDepth:
		return Errorf(c.file, line, "is nested deeper than the limit of %d levels", maxYAMLDepth)
	case c.values > maxYAMLValues:
		return Errorf(c.file, line, "holds more than the limit of %d values, with aliases expanded", maxYAMLValues)
	case c.bytes > maxYAMLExpanded:
		return Errorf(c.file, line, "is larger than the limit of %s, with aliases expanded", Size(maxYAMLExpanded))
	case n.Alias != nil:
		return c.check(n.Alias, line, depth+1)
	case customTag, c.bareTags[position{n.Line, n.Column}]:
		// Unquoted, the shell's `! test -f x` would silently lose its negation.
		return Errorf(c.file, line, "a leading ! is read as a YAML tag; put the value in quotes")
	}
	for _, child := range n.Content {
		if err := c.check(child, line, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func isNull(n *yaml.Node) bool {
	return n == nil || n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null"
}
