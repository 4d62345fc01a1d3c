package harbor

import (
	"regexp"
	"strings"
)

// A stage is what a Dockerfile says of an image's user and entry point. What its base image says is unknown here.
type stage struct {
	user       string
	entrypoint bool
}

var (
	commentLine  = regexp.MustCompile(`(?m)^[ \t]*#.*\n?`)
	continuation = regexp.MustCompile(`\\[ \t]*\n`)
	heredoc      = regexp.MustCompile(`(?:^|\s)\d*<<-?["']?([A-Za-z_]\w*)`)
)

// instructions splits a Dockerfile into the words of each instruction. It leaves out here-documents, whose lines of
// SQL or Python can start with FROM.
func instructions(dockerfile string) [][]string {
	var all [][]string
	var open []string // The words that end the here-documents being read.
	for line := range strings.Lines(continuation.ReplaceAllString(commentLine.ReplaceAllString(dockerfile, ""), "")) {
		if len(open) > 0 {
			if strings.TrimSpace(line) == open[0] {
				open = open[1:]
			}
			continue
		}
		all = append(all, strings.Fields(line))
		for _, match := range heredoc.FindAllStringSubmatch(line, -1) {
			open = append(open, match[1])
		}
	}
	return all
}

// lastStage describes the image that a Dockerfile builds.
func lastStage(dockerfile string) stage {
	current := &stage{}
	named := map[string]*stage{}
	for _, words := range instructions(dockerfile) {
		if len(words) < 2 {
			continue
		}
		switch strings.ToUpper(words[0]) {
		case "FROM":
			if strings.HasPrefix(words[1], "--") && len(words) > 2 { // --platform
				words = words[1:]
			}
			current = &stage{}
			base := named[strings.ToLower(words[1])]
			if base != nil {
				*current = *base
			}
			if len(words) == 4 { // FROM base AS name
				named[strings.ToLower(words[3])] = current
			}
		case "USER":
			current.user = strings.Trim(words[1], `"'`)
		case "ENTRYPOINT":
			current.entrypoint = words[1] != "[]"
		}
	}
	return *current
}
