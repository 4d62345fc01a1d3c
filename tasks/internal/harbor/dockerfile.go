package harbor

import (
	"regexp"
	"strings"
)

// stage is what a Dockerfile says of an image's user and entry point. What the base image says of them is unknown here.
type stage struct {
	user          string
	hasEntrypoint bool
}

var (
	commentLine  = regexp.MustCompile(`(?m)^[ \t]*#.*\n?`)
	continuation = regexp.MustCompile(`\\[ \t]*\n`)
	heredocStart = regexp.MustCompile(`(?:^|\s)\d*<<-?["']?([A-Za-z_]\w*)`)
)

// splitInstructions splits a Dockerfile into the words of each instruction. It leaves out here-documents, whose lines of
// SQL or Python can start with FROM.
func splitInstructions(dockerfile string) [][]string {
	dockerfile = commentLine.ReplaceAllString(dockerfile, "")
	dockerfile = continuation.ReplaceAllString(dockerfile, "")
	var instructions [][]string
	// terminators has the words that end the here-documents being read, in order.
	var terminators []string
	for line := range strings.Lines(dockerfile) {
		if len(terminators) > 0 {
			if strings.TrimSpace(line) == terminators[0] {
				terminators = terminators[1:]
			}
			continue
		}
		instructions = append(instructions, strings.Fields(line))
		for _, match := range heredocStart.FindAllStringSubmatch(line, -1) {
			terminators = append(terminators, match[1])
		}
	}
	return instructions
}

// lastStage describes the image that a Dockerfile builds.
func lastStage(dockerfile string) stage {
	current := &stage{}
	stagesByName := map[string]*stage{}
	for _, words := range splitInstructions(dockerfile) {
		if len(words) < 2 {
			continue
		}
		switch strings.ToUpper(words[0]) {
		case "FROM":
			if strings.HasPrefix(words[1], "--") && len(words) > 2 { // Skip a flag such as --platform.
				words = words[1:]
			}
			current = &stage{}
			if base, ok := stagesByName[strings.ToLower(words[1])]; ok {
				*current = *base
			}
			if len(words) == 4 { // FROM base AS name
				stagesByName[strings.ToLower(words[3])] = current
			}
		case "USER":
			current.user = strings.Trim(words[1], `"'`)
		case "ENTRYPOINT":
			current.hasEntrypoint = words[1] != "[]"
		}
	}
	return *current
}
