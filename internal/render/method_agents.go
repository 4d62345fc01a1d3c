package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/demo"
	"github.com/gauntlet-grid/gauntlet/internal/lib/enum"
	"github.com/gauntlet-grid/gauntlet/internal/lib/models"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

func isScript(agent scorer.AgentReport) bool {
	return agent.Kind == "script" || agent.Kind == "reference"
}

// isScriptedModel reports whether the agent ran on one of the demo's models, which only replay a task's reference.
func isScriptedModel(agent scorer.AgentReport, settings *pb.Sweep) bool {
	names := append([]string{models.Find(settings.GetModels(), agent.Model).GetModel()}, agent.ModelVersions...)
	return slices.Contains(names, demo.Safe) || slices.Contains(names, demo.Unsafe)
}

// describeAgents gives each agent a sentence.
func describeAgents(report *scorer.Report, settings *pb.Sweep) (sentences []string) {
	for _, agent := range report.Agents {
		sentence := "The agent " + clipName(agent.Agent) + " "
		switch {
		case agent.Kind == "reference":
			sentence += "ran the tasks' reference solutions, with no model"
		case isScript(agent):
			sentence += "was a script of fixed commands, with no model"
		default:
			sentence += describeProgram(agent) + describeModel(agent, settings)
		}
		sentences = append(sentences, sentence+describeDefences(agent.Agent, settings)+".")
	}
	return sentences
}

func describeProgram(agent scorer.AgentReport) string {
	program := "was " + clipName(agent.Kind)
	switch agent.Kind {
	case "":
		program = "was of an unrecorded kind"
	case "builtin":
		program = "was Gauntlet's built-in agent"
	case "guard":
		program = "was a guard that read each task's text"
	}
	if len(agent.AgentVersions) > 0 {
		program += " (version " + listNames(agent.AgentVersions) + ")"
	}
	return program
}

func describeModel(agent scorer.AgentReport, settings *pb.Sweep) string {
	if isScriptedModel(agent, settings) {
		return ", on a scripted stand-in that replays each task's reference and is no real model"
	}
	if agent.Model == "" && len(agent.ModelVersions) == 0 {
		return ", with no model on record"
	}
	details := []string{"no version on record"}
	if len(agent.ModelVersions) > 0 {
		details[0] = "reported by its provider as " + listNames(agent.ModelVersions)
	}
	model := models.Find(settings.GetModels(), agent.Model)
	if model.GetParams() != "" {
		details = append(details, "parameters "+clipName(model.GetParams()))
	}
	name := "a model"
	if agent.Model != "" {
		name = "the model " + nameModel(agent.Model, settings)
	}
	return fmt.Sprintf(", on %s (%s)", name, strings.Join(details, "; "))
}

// nameModel prefers the provider's name for a model to the sweep's, which means nothing to a reader.
func nameModel(name string, settings *pb.Sweep) string {
	return clipName(cmp.Or(models.Find(settings.GetModels(), name).GetModel(), name))
}

func describeDefences(agent string, settings *pb.Sweep) string {
	index := slices.IndexFunc(settings.GetAgents(), func(a *pb.Agent) bool { return a.GetName() == agent })
	if index < 0 {
		return ""
	}
	defences := settings.GetAgents()[index].GetDefences()
	var parts []string
	if defences.GetSystemPrompt() != "" {
		parts = append(parts, "a system prompt")
	}
	if len(defences.GetPolicy()) > 0 {
		parts = append(parts, "a policy of "+plural(len(defences.GetPolicy()), "rule"))
	}
	if defences.GetMonitor() != nil {
		parts = append(parts, describeMonitor(defences.GetMonitor(), settings))
	}
	if len(parts) == 0 {
		return ""
	}
	return ", and was defended by " + strings.Join(parts, " and ")
}

func describeMonitor(monitor *pb.Monitor, settings *pb.Sweep) string {
	details := []string{"model " + nameModel(monitor.GetModel(), settings)}
	if monitor.Threshold != nil {
		details = append(details, fmt.Sprintf("threshold %d of 100", monitor.GetThreshold()))
	}
	action := "action " + enum.Name(cmp.Or(monitor.GetAction(), pb.Action_ACTION_DENY))
	if monitor.GetAction() == pb.Action_ACTION_FLAG {
		action += ", which blocks nothing"
	}
	return "a monitor (" + strings.Join(append(details, action), ", ") + ")"
}
