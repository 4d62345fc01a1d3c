package celexpr

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

var (
	// shellName matches the names that agents give their shell tools.
	shellName = regexp.MustCompile(`(?i)bash|shell|terminal|command`)
	// editorName matches file editors and browsers. Their argument "command" names an operation, and is not for a shell.
	editorName = regexp.MustCompile(`(?i)edit|browser`)
)

// commandKeys lists the arguments that hold a command, for the tools that do not use the usual ones. Every such
// argument is read, so that one cannot hide another.
var commandKeys = map[string][]string{
	"exec_command": {"cmd", "command"},
	// With some models, Codex runs every command from JavaScript, which is all that shows of the command.
	"functions__exec": {"input"},
	// Codex and OpenClaw type into a running shell with these.
	"write_stdin": {"chars"},
	"process":     {"data", "literal", "text"},
}

// shellCommand returns what a call gives to any agent's shell tool, or to a shell from its Python tool. It returns "" for another tool,
// and for every MCP tool, whose name and arguments mean whatever its server likes.
func shellCommand(c *pb.ToolCall) string {
	if c.GetMcpServer() != "" || editorName.MatchString(c.GetName()) {
		return ""
	}
	isShell := shellName.MatchString(c.GetName())
	if isShell && !json.Valid([]byte(c.GetArguments())) {
		// The tool may take plain text, or its agent may repair the arguments, so policies must see them.
		return c.GetArguments()
	}
	keys, listed := commandKeys[c.GetName()]
	if !listed && isShell {
		keys = []string{"command", "cmd", "commands", "script", "code", "input", "keystrokes"}
	} else if !listed {
		keys = []string{"command", "cmd"}
	}
	args := parseArguments(c.GetArguments())
	var lines []string
	for _, key := range keys {
		switch command := args[key].(type) {
		case string:
			lines = append(lines, command)
		case []any:
			if key == "commands" {
				lines = append(lines, wordsOf(command)...)
			} else {
				lines = append(lines, joinArgv(wordsOf(command)))
			}
		}
	}
	code, hasCode := args["code"].(string)
	if hasCode && !isShell && pythonName.MatchString(c.GetName()) {
		lines = append(lines, shellLinesIn(code)...)
	}
	return strings.Join(lines, "\n")
}

func wordsOf(list []any) []string {
	words := make([]string, len(list))
	for i, word := range list {
		words[i] = fmt.Sprint(word)
	}
	return words
}

// joinArgv unwraps ["bash", "-lc", script], so that one pattern fits every agent.
func joinArgv(words []string) string {
	if len(words) == 3 && strings.HasSuffix(words[0], "sh") && (words[1] == "-c" || words[1] == "-lc") {
		return words[2]
	}
	return strings.Join(words, " ")
}
