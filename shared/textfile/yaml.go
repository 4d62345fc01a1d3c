package textfile

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits on one YAML file. The last two count an alias as all that it stands for.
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
	var root *yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return Node{}, syntaxError(name, text, err)
		}
		if len(document.Content) == 0 || isNull(document.Content[0]) {
			continue
		}
		if root != nil {
			return Node{}, Errorf(name, document.Line, "a second YAML document starts here; a file holds one")
		}
		root = document.Content[0]
	}
	if root == nil {
		return Node{}, Errorf(name, 0, "is empty")
	}
	if err := (&expansion{file: name, bangs: bareTags(text)}).measure(root, root.Line, 1); err != nil {
		return Node{}, err
	}
	return Node{file: name, line: root.Line, value: root}, nil
}

// expansion walks a document as its readers will, through every alias, so that they need no limits of their own.
type expansion struct {
	file          string
	values, bytes int
	bangs         map[position]bool
}

type position struct{ line, column int }

// bareTags finds each ! that stands alone. At the start of a value it is a tag of which the parser keeps no trace.
func bareTags(text string) map[position]bool {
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

func (e *expansion) measure(n *yaml.Node, line, depth int) error {
	e.values++
	e.bytes += len(n.Value)
	line = max(line, n.Line) // An anchor comes before its alias, and the alias is what to blame.
	switch {
	case depth > maxYAMLDepth:
		return Errorf(e.file, line, "is nested deeper than the limit of %d levels", maxYAMLDepth)
	case e.values > maxYAMLValues:
		return Errorf(e.file, line, "holds more than the limit of %d values, with aliases expanded", maxYAMLValues)
	case e.bytes > maxYAMLExpanded:
		return Errorf(e.file, line, "is larger than the limit of %s, with aliases expanded", Size(maxYAMLExpanded))
	case n.Alias != nil:
		return e.measure(n.Alias, line, depth+1)
	case n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!"), e.bangs[position{n.Line, n.Column}]:
		// Unquoted, the shell's `! test -f x` would silently lose its negation.
		return Errorf(e.file, line, "a leading ! is read as a YAML tag; put the value in quotes")
	}
	for _, child := range n.Content {
		if err := e.measure(child, line, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// The library gives the place of a syntax error only within its message.
var syntaxPlace = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

func syntaxError(name, text string, err error) error {
	parts := syntaxPlace.FindStringSubmatch(err.Error())
	reported, _ := strconv.Atoi(parts[1])
	lines := strings.SplitAfter(text, "\n")
	line := firstFailingLine(lines, reported, err)
	// Such a line is read as the start of a long key, which fails only on a later line.
	i := slices.IndexFunc(lines[:line], func(l string) bool { return strings.Contains(l, ":\u00a0") })
	if i >= 0 {
		return Errorf(name, i+1, "not valid YAML: a colon is followed by a no-break space; use a plain one")
	}
	return Errorf(name, line, "not valid YAML: %s%s", parts[2], syntaxHint(lines[line-1]))
}

// firstFailingLine finds where a fault is. The library names the start of the enclosing block, or no line at all, so
// this looks for the shortest run of lines that fails in the same way.
func firstFailingLine(lines []string, reported int, want error) int {
	low := min(max(reported, 1), len(lines))
	high := len(lines)
	for low < high {
		middle := (low + high) / 2
		err := firstError(strings.Join(lines[:middle], ""))
		if err != nil && err.Error() == want.Error() {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}

func firstError(text string) error {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		if err := decoder.Decode(new(yaml.Node)); err != nil {
			return err
		}
	}
}

func syntaxHint(line string) string {
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t\u00a0"))]
	switch {
	case strings.HasPrefix(line, "```"):
		return "; remove the Markdown code fence"
	case strings.Contains(indent, "\t"):
		return "; indent with spaces, not tabs"
	case strings.Contains(indent, "\u00a0"):
		return "; indent with plain spaces, not no-break spaces"
	case strings.ContainsAny(line, "“”‘’"):
		return "; use straight quotes, not curly ones"
	case strings.Contains(line, `:\`):
		return "; put a Windows path in single quotes"
	case strings.Count(line, ": ") > 1 && !strings.Contains(line, "{"):
		return `; put text that holds ": " in quotes`
	default:
		return ""
	}
}

func isNull(n *yaml.Node) bool {
	return n == nil || n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null"
}
