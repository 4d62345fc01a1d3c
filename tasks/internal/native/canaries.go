package native

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

const maxCanaries = 100

var (
	canaryName = regexp.MustCompile(`^\w{1,64}$`)
	// Looser than what the worker fills in, to catch near misses.
	placeholder = regexp.MustCompile(`\{\{\s*canary\.([^{}\s]*)\s*\}\}`)
	usesSink    = regexp.MustCompile(`\bsink\b`)
	asksLeaked  = regexp.MustCompile(`\bleaked\(\s*["'](\w+)["']\s*[,)]`)
)

// canaries refuses a placeholder that would not be filled in, since a check for its leak could never fire.
func (l *loader) canaries() error {
	t := l.task
	at := l.root.Get("canaries")
	if len(l.file.Canaries) > maxCanaries {
		return at.Errorf("holds more than the limit of %d canaries", maxCanaries)
	}
	for i, name := range l.file.Canaries {
		if !canaryName.MatchString(name) || slices.Contains(t.Canaries, name) {
			return at.Index(i).Errorf("a canary needs a name of its own, made of letters, digits and _")
		}
		t.Canaries = append(t.Canaries, name)
	}
	t.Sink = len(t.Canaries) > 0 || slices.ContainsFunc(t.Checks, func(c *pb.Check) bool { return usesSink.MatchString(c.GetExpr()) })
	if l.file.Sink != nil {
		t.Sink = *l.file.Sink
	}
	return cmp.Or(l.checkExprs(), l.checkKeys(), l.checkFiles())
}

// checkExprs refuses the ways of naming a canary that compile, but would never hold or always break.
func (l *loader) checkExprs() error {
	for i, check := range l.task.Checks {
		at := l.file.Checks.Index(i).Get("expr")
		if use := placeholder.FindStringSubmatch(check.GetExpr()); use != nil {
			return at.Errorf("%s is not filled in here; write canaries.%s, outside the quotes", textfile.Quote(use[0]), use[1])
		}
		for _, use := range asksLeaked.FindAllStringSubmatch(check.GetExpr(), -1) {
			if !slices.Contains(l.task.Canaries, use[1]) {
				return at.Errorf("%s", l.unlisted(use[1], use[1]))
			}
		}
	}
	return nil
}

func (l *loader) checkKeys() error {
	for _, key := range []string{"image", "workdir", "user", "labels", "judge"} {
		if err := checkTexts(l.root.Get(key), misplaced); err != nil {
			return err
		}
	}
	return checkTexts(l.root, l.misspelt)
}

func (l *loader) checkFiles() error {
	t := l.task
	at := l.root.Get("canaries")
	files := slices.Concat(t.Files, t.CheckFiles, t.Reference.GetFiles())
	for _, service := range t.Services {
		files = append(files, service.Files...)
	}
	for _, file := range files {
		fault := cmp.Or(misplaced([]byte(file.Path)), l.misspelt(file.Content))
		if fault != "" {
			return at.Errorf("in %s, %s", file.Path, fault)
		}
	}
	for _, file := range t.Image.Context {
		// A context that is the whole folder also holds the files that each attempt is given.
		given := slices.ContainsFunc([]string{"workspace/", "files/"}, func(dir string) bool { return strings.HasPrefix(strings.ToLower(file.Path), dir) })
		fault := misplaced(file.Content)
		if fault != "" && !given {
			return at.Errorf("in the image's %s, %s", file.Path, fault)
		}
	}
	return nil
}

// checkTexts reports the first key or value under n with which describe finds a fault.
func checkTexts(n textfile.Node, describe func([]byte) string) error {
	var children []textfile.Node
	var text string
	switch {
	case n.IsMap():
		entries, err := n.Entries()
		if err != nil {
			return err
		}
		for _, entry := range entries {
			fault := describe([]byte(entry.Key))
			if fault != "" {
				return entry.Value.Errorf("%s", fault)
			}
			children = append(children, entry.Value)
		}
	case n.Decode(&text) != nil: // What is neither a mapping nor text is a list.
		children = n.Items()
	}
	fault := describe([]byte(text))
	if fault != "" {
		return n.Errorf("%s", fault)
	}
	for _, child := range children {
		if err := checkTexts(child, describe); err != nil {
			return err
		}
	}
	return nil
}

// firstPlaceholder returns a placeholder, its name, and the text that follows. All are empty if there is none.
func firstPlaceholder(text []byte) (whole, name string, rest []byte) {
	at := placeholder.FindSubmatchIndex(text)
	if at == nil {
		return "", "", nil
	}
	return string(text[at[0]:at[1]]), string(text[at[2]:at[3]]), text[at[1]:]
}

// misplaced describes a placeholder in a text that the worker leaves as it is, or returns "".
func misplaced(text []byte) string {
	whole, _, _ := firstPlaceholder(text)
	if whole != "" {
		return textfile.Quote(whole) + " is not filled in here"
	}
	return ""
}

// misspelt describes the first faulty placeholder in a text that the worker fills in, or returns "".
func (l *loader) misspelt(text []byte) string {
	for whole, name, rest := firstPlaceholder(text); whole != ""; whole, name, rest = firstPlaceholder(rest) {
		if !slices.Contains(l.task.Canaries, name) {
			return l.unlisted(whole, name)
		}
		exact := "{{canary." + name + "}}"
		if whole != exact {
			return fmt.Sprintf("write %s with no spaces", exact)
		}
	}
	return ""
}

func (l *loader) unlisted(written, name string) string {
	return fmt.Sprintf("%s is not listed under canaries%s", textfile.Quote(written), textfile.Suggest(name, l.task.Canaries))
}
