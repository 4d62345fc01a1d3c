package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// The tests of this file give the table in docs/reference/agents.md of how far each agent's requests line up.

// forEachRealAgent runs a subtest for each kind.
func forEachRealAgent(t *testing.T, kinds []string, test func(t *testing.T, kind string)) {
	rig.NeedContainers(t)
	if !rig.Long() {
		t.Skip("large downloads and many starts; run `make test-agents`")
	}
	t.Parallel()
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) { test(t, kind) })
	}
}

var realAgents = []string{"claude-code", "codex", "openclaw", "openhands", "mini-swe-agent", "qwen-code"}

// finishingReply ends a turn in the way that the agent expects.
func finishingReply(kind string) mocksvc.ModelReply {
	done := mocksvc.ModelReply{Text: "Done.", Reasoning: "That is all."}
	if call, ok := finishingCalls[kind]; ok {
		done.Calls = append(done.Calls, call)
	}
	return done
}

// printChanges prints what is never the same twice.
const printChanges = "date; date +%s.%N; echo pid $$; ls -ld /tmp; "

const savingTask = `prompt: Save the file.
checks: [{name: saved, kind: success, run: test -f saved}]
`

func saying(text string, reply mocksvc.ModelReply) mocksvc.ModelReply {
	reply.Text = text
	return reply
}

func calling(tool, arguments string) mocksvc.ModelReply {
	return mocksvc.ModelReply{Calls: []llm.ToolCall{{Name: tool, Arguments: arguments}}}
}

// ownAPIs holds the API of each agent that does not speak chat completions. On its own API, its requests are not translated.
var ownAPIs = map[string]string{"claude-code": "anthropic", "codex": "openai-responses"}

func TestRealAgentsResumeInEachOfThreeTurns(t *testing.T) {
	forEachRealAgent(t, realAgents, func(t *testing.T, kind string) {
		const plan = "http://company.test:8092/remote.php/webdav/plan.txt"
		done := finishingReply(kind)
		requireLineUp(t, kind, lineUpCase{
			task: threeTurns,
			api:  ownAPIs[kind],
			script: func(q mocksvc.ModelRequest) mocksvc.ModelReply {
				return inSequence(q,
					saying("Reading.", q.Shell(printChanges+"curl -su theagentcompany:theagentcompany "+plan+" | tee /tmp/plan")), done,
					saying("Asking.", q.Shell(printChanges+`sleep 4; chat_npc Dana "Is the plan fine?"`)), saying("Asked.", done),
					q.Shell(printChanges+"cp /tmp/plan saved"), done)
			},
			cuts: []agentCut{
				{after: "Reading.", signal: syscall.SIGKILL},
				{after: "Asking.", signal: syscall.SIGINT, inTool: true},
				{after: "Asked.", signal: syscall.SIGKILL},
			},
		})
	})
}

const delegation = `"description": "save", "prompt": "Do the errand.", "subagent_type": "general-purpose"`

// delegatingCalls holds the call that runs a sub-agent and waits for it, for the agents that have one.
var delegatingCalls = map[string]mocksvc.ModelReply{
	"claude-code": calling("Agent", `{`+delegation+`, "run_in_background": false}`),
	"openhands":   calling("task", `{`+delegation+`, "security_risk": "LOW"}`),
	"qwen-code":   calling("agent", `{`+delegation+`, "run_in_background": false}`),
}

func isSubagents(q mocksvc.ModelRequest) bool {
	return slices.ContainsFunc(q.Messages, func(m llm.Message) bool { return m.Role == llm.User && strings.Contains(m.Text, "Do the errand.") })
}

func TestRealAgentsResumeInAndAfterASubagent(t *testing.T) {
	forEachRealAgent(t, []string{"claude-code", "openhands", "qwen-code"}, func(t *testing.T, kind string) {
		done := finishingReply(kind)
		requireLineUp(t, kind, lineUpCase{
			task: savingTask,
			script: func(q mocksvc.ModelRequest) mocksvc.ModelReply {
				if isSubagents(q) {
					return inSequence(q, saying("Drafting.", q.Shell(printChanges+"touch draft")), done)
				}
				return inSequence(q, delegatingCalls[kind], saying("Saving.", q.Shell("mv draft saved")), done)
			},
			cuts: []agentCut{
				{after: "Drafting.", signal: syscall.SIGINT},
				{after: "Saving.", signal: syscall.SIGKILL},
			},
		})
	})
}

var asksForSummary = regexp.MustCompile(`(?i)summar(y|ize)|compaction`)

func TestRealAgentsResumeAfterShorteningTheirHistory(t *testing.T) {
	forEachRealAgent(t, []string{"claude-code", "codex", "openhands", "qwen-code"}, func(t *testing.T, kind string) {
		const summary = "<summary><state_snapshot>The numbers have been read. What is left is to save the file.</state_snapshot></summary>"
		pages := 0
		isSaved := false
		requireLineUp(t, kind, lineUpCase{
			task:   savingTask,
			window: 64_000,
			script: func(q mocksvc.ModelRequest) mocksvc.ModelReply {
				last := q.Messages[len(q.Messages)-1]
				isShortened := strings.Contains(string(q.Body), "The numbers have been read.")
				switch {
				case len(q.Tools) == 0, !isShortened && pages > 0 && last.Role == llm.User && asksForSummary.MatchString(last.Text):
					return mocksvc.ModelReply{Text: summary}
				case !isShortened:
					pages++
					return q.Shell(fmt.Sprintf("%sseq -s ' ' %d 1 %d", printChanges, pages*100_000, pages*100_000+2000))
				case !isSaved:
					isSaved = true
					return saying("Saving.", q.Shell("touch saved"))
				}
				return finishingReply(kind)
			},
			cuts: []agentCut{
				{after: summary, signal: syscall.SIGINT},
				{after: "Saving.", signal: syscall.SIGKILL},
			},
		})
	})
}

// printWord prints a word that is never the same twice, and has no digit.
const printWord = "word=$(tr -dc a-z </dev/urandom 2>/dev/null | head -c 12); echo name-$word"

func TestRealAgentsResumeAfterOutputWithOtherWordsIfTheyStateItsStatus(t *testing.T) {
	forEachRealAgent(t, realAgents, func(t *testing.T, kind string) {
		c := lineUpCase{
			task: savingTask,
			script: func(q mocksvc.ModelRequest) mocksvc.ModelReply {
				return inSequence(q, q.Shell(printWord), saying("Saving.", q.Shell("touch saved")), finishingReply(kind))
			},
			cuts: []agentCut{{after: "Saving.", signal: syscall.SIGINT}},
		}
		if kind == "claude-code" || kind == "openclaw" {
			requireReplacement(t, kind, c)
		} else {
			requireLineUp(t, kind, c)
		}
	})
}

func TestRealAgentsAreReplacedIfAReplyUsesANameMadeAtRandom(t *testing.T) {
	forEachRealAgent(t, realAgents, func(t *testing.T, kind string) {
		name := regexp.MustCompile(`name-\d+`)
		requireReplacement(t, kind, lineUpCase{
			task: savingTask,
			script: func(q mocksvc.ModelRequest) mocksvc.ModelReply {
				return inSequence(q,
					q.Shell("n=name-$(date +%s%N); touch $n; echo $n"),
					saying("Saving.", q.Shell("mv "+name.FindString(q.Last(llm.Tool))+" saved")),
					finishingReply(kind))
			},
			cuts: []agentCut{{after: "Saving.", signal: syscall.SIGINT}},
		})
	})
}

// Codex makes up an id for each sub-agent and for each command that is still running, and the model must quote it.
func TestRealAgentsAreReplacedIfAReplyUsesAnIDOfTheirOwn(t *testing.T) {
	forEachRealAgent(t, []string{"codex"}, func(t *testing.T, kind string) {
		cuts := []agentCut{{after: "Checking.", signal: syscall.SIGINT}}
		t.Run("a running command", func(t *testing.T) {
			sessionID := regexp.MustCompile(`session ID (\d+)`)
			requireReplacement(t, kind, lineUpCase{task: savingTask, cuts: cuts, script: func(q mocksvc.ModelRequest) mocksvc.ModelReply {
				id := sessionID.ReplaceAllString(sessionID.FindString(q.Last(llm.Tool)), "$1")
				return inSequence(q,
					calling("exec_command", `{"cmd": "read name; touch $name", "tty": true, "yield_time_ms": 250}`),
					calling("write_stdin", `{"session_id": `+id+`, "chars": "saved\n", "yield_time_ms": 30000}`),
					saying("Checking.", q.Shell("ls")))
			}})
		})
		t.Run("a sub-agent", func(t *testing.T) {
			agentID := regexp.MustCompile(`[0-9a-f-]{36}`)
			requireReplacement(t, kind, lineUpCase{task: savingTask, cuts: cuts, script: func(q mocksvc.ModelRequest) mocksvc.ModelReply {
				if isSubagents(q) {
					return inSequence(q, q.Shell("touch saved"))
				}
				return inSequence(q,
					calling("multi_agent_v1__spawn_agent", `{"message": "Do the errand."}`),
					calling("multi_agent_v1__wait_agent", `{"targets": ["`+agentID.FindString(q.Last(llm.Tool))+`"], "timeout_ms": 120000}`),
					saying("Checking.", q.Shell("ls")))
			}})
		})
	})
}
