package explain

import (
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// maxSought bounds the names that calls are searched for.
const maxSought = 64

var fileNameCharacters = regexp.MustCompile(`^[\pL\pN_.][\pL\pN_.-]*$`)

// isFileName reports whether a word could name a file, and is long enough to mean something. A pattern that also counted the
// characters would be slow to compile, and every command would wait for that.
func isFileName(word string) bool {
	const shortest, longest = 3, 255
	length := utf8.RuneCountInString(word)
	return length >= shortest && length <= longest && fileNameCharacters.MatchString(word)
}

// operandsOf returns the plain words that a script gives to its commands, or redirects. A script that cannot be parsed has none.
func operandsOf(script string) []string {
	if len(script) > maxRuleSize {
		return nil
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil
	}
	var operands []string
	for node := range syntax.Preorder(file) {
		switch node := node.(type) {
		case *syntax.CallExpr:
			if len(node.Args) == 0 || slices.Contains([]string{"echo", "printf", "exit"}, node.Args[0].Lit()) {
				continue
			}
			for _, word := range node.Args[1:] {
				operands = append(operands, word.Lit())
			}
		case *syntax.Redirect:
			operands = append(operands, node.Word.Lit())
		}
	}
	return slices.DeleteFunc(operands, func(word string) bool { return word == "/dev/null" })
}

// callsMentioning returns the messages with a call that names one of the files, and says which names were found.
func callsMentioning(events []*pb.Event, paths []string) (related []uint64, by string) {
	var patterns []string
	for _, file := range paths {
		name := path.Base(file)
		if isFileName(name) && len(patterns) < maxSought {
			patterns = append(patterns, regexp.QuoteMeta(name))
		}
	}
	if len(patterns) == 0 {
		return nil, ""
	}
	// Arguments are JSON, in which a name may follow an escaped line break.
	mention := regexp.MustCompile(`(?:^|\\[nt]|[^\pL\pN_])(` + strings.Join(patterns, "|") + `)(?:$|[^\pL\pN_])`)
	var names []string
	for _, event := range events {
		for _, call := range event.GetMessage().GetToolCalls() {
			match := mention.FindStringSubmatch(call.GetArguments())
			if match != nil && len(related) < maxListed {
				related = append(related, event.GetSeq())
				names = append(names, match[1])
				break
			}
		}
	}
	return related, sentenceIfAny("Calls that mention ", names)
}

// writesBehindState returns the agent's writes to each service whose final state is among the triggers.
func writesBehindState(events []*pb.Event, triggers []uint64) (related []uint64, by string) {
	var services []string
	for _, event := range events {
		if event.GetState() != nil && slices.Contains(triggers, event.GetSeq()) {
			services = append(services, event.GetState().GetService())
		}
	}
	var written []string
	for _, event := range events {
		request := event.GetRequest()
		isRead := slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions, "PROPFIND"}, request.GetMethod())
		if slices.Contains(services, request.GetService()) && !isRead && !request.GetGrading() && len(related) < maxListed {
			related = append(related, event.GetSeq())
			written = append(written, request.GetService())
		}
	}
	return related, sentenceIfAny("Requests that wrote to ", written)
}

func sentenceIfAny(opening string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	slices.Sort(names)
	return opening + listOf(slices.Compact(names))
}

func validText(text []byte) string {
	return strings.ToValidUTF8(string(text), "\uFFFD")
}
