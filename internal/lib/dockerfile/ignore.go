package dockerfile

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// IgnoreNames are the names of a build context's ignore file. Only the first that exists counts.
var IgnoreNames = []string{Name + ".dockerignore", ".dockerignore"}

// maxPatterns bounds the work for each file, which is matched against every pattern.
const maxPatterns = 2000

// Ignore says which files a build must not see. It is not safe for concurrent use.
type Ignore struct {
	matcher *patternmatcher.PatternMatcher
}

// ParseIgnore reads the content of an ignore file. The name is for errors.
func ParseIgnore(name string, data []byte) (*Ignore, error) {
	text, err := decode(name, data)
	if err != nil {
		return nil, err
	}
	var patterns []string
	// The library's errors have no line, so it gets one line at a time.
	for i, line := range strings.Split(strings.ReplaceAll(text, "\r", "\n"), "\n") {
		found, err := readPattern(line)
		if err != nil {
			return nil, textfile.Errorf(name, i+1, "%s is not a pattern: %v", textfile.Quote(line), err)
		}
		if len(found) > 0 && !utf8.ValidString(line) { // It would match no file, and so let one through unnoticed.
			return nil, textfile.Errorf(name, i+1, "%v", errNotUTF8)
		}
		patterns = append(patterns, found...)
		if len(patterns) > maxPatterns {
			return nil, textfile.Errorf(name, i+1, "goes past the limit of %d patterns", maxPatterns)
		}
	}
	matcher, err := patternmatcher.New(patterns)
	if err != nil {
		return nil, textfile.Wrap(name, err)
	}
	return &Ignore{matcher: matcher}, nil
}

// readPattern returns the pattern on a line, if there is one.
func readPattern(line string) ([]string, error) {
	patterns, err := ignorefile.ReadAll(strings.NewReader(line))
	if err != nil {
		return nil, err
	}
	// The library compiles a pattern when it is first tried, and tries an exception only on a file that has matched.
	_, err = patternmatcher.MatchesOrParentMatches("file", append([]string{"file"}, patterns...))
	if err == nil {
		_, err = patternmatcher.MatchesOrParentMatches("file", patterns)
	}
	return patterns, err
}

// Matches reports whether a file, named from the top of the context, is ignored.
func (i *Ignore) Matches(name string) bool {
	matches, err := i.matcher.MatchesOrParentMatches(name)
	return matches || err != nil // ParseIgnore has compiled every pattern. If one fails even so, the file stays out.
}

// MayKeepInside reports whether an exception, a pattern with "!", can bring back something in an ignored folder.
func (i *Ignore) MayKeepInside(dir string) bool {
	return slices.ContainsFunc(i.matcher.Patterns(), func(pattern *patternmatcher.Pattern) bool {
		return pattern.Exclusion() && mayMatchInside(filepath.ToSlash(pattern.String()), dir)
	})
}

func mayMatchInside(pattern, dir string) bool {
	parts := strings.Split(pattern, "/")
	for depth, name := range strings.Split(dir, "/") {
		if depth == len(parts) || strings.Contains(parts[depth], "**") {
			return true
		}
		matches, err := path.Match(parts[depth], name)
		if err == nil && !matches {
			return false
		}
	}
	return true
}
