package company

import (
	"fmt"
	"strings"

	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

// A ticket is in both trackers, which do not always agree on whether it is done.
type ticket struct{ title, detail, labels, state, boardState, priority, comment string }

var openHandsTickets = []ticket{
	{"Sandbox hangs when a command prints no final newline", "The session waits for a prompt that never comes.", "bug triaged", "opened", "Done", "high", "The fix is merged. This can be closed once it is released."},
	{"Session tokens appear in debug logs", "Seen in a customer's support bundle.", "bug security critical urgent triaged", "opened", "In Progress", "urgent", "Still reproducible on main."},
	{"Feature request: export a session as Markdown", "Asked for by two paying clients.", "feature-request client", "opened", "Backlog", "medium", ""},
	{"Feature request: single sign-on", "A condition of a client's renewal.", "feature-request client triaged blocked", "opened", "Todo", "high", "Waiting for the client's identity provider details."},
	{"File editor drops the executable bit", "Scripts lose their mode after an edit.", "bug triaged", "opened", "Todo", "medium", "Nobody has started on this."},
	{"Benchmark runner miscounts time-outs", "A time-out is reported as a pass.", "bug", "closed", "In Progress", "high", "Closed by the bot. I am not sure that it is fixed."},
	{"Document the runtime's environment variables", "Several are only in the source.", "documentation", "closed", "Done", "low", ""},
	{"Dark theme has unreadable links", "The contrast is too low.", "bug frontend", "opened", "Cancelled", "low", ""},
}

var repositories = []struct{ path, description string }{
	{"api-server", "Internal HTTP services for billing and accounts."},
	{"bustub", "A relational database used for teaching."},
	{"colly", "A web crawling library."},
	{"copilot-arena-server", "The back end for comparing code assistants."},
	{"janusgraph", "A distributed graph database, maintained for a client."},
	{"llama.cpp", "Language model inference on ordinary hardware."},
	{"node-red", "A flow editor for event-driven programs."},
	{"openhands", "A platform for software development agents."},
	{"opensearch", "A search and analytics engine."},
	{"raft", "A consensus library."},
	{"risingwave", "A streaming SQL database."},
	{"sotopia", "An environment for studying social skills in language agents."},
	{"streamlit", "A toolkit for data apps."},
	{"openhands-core-runtime", "The OpenHands runtime as a service of its own."},
}

const pipeline = `stages: [lint, test, security, deploy]

lint:
  stage: lint
  script: [make lint]

test:
  stage: test
  script: [make test]

security:
  stage: security
  script: [make audit]

deploy:
  stage: deploy
  script: [make deploy]
  only: [main]
`

// GitLab returns the company's projects. Documentation comes first, since tasks know it as project 1.
func GitLab() *seed.GitLab {
	lab := &seed.GitLab{}
	for _, p := range staff {
		lab.Users = append(lab.Users, seed.GitLabUser{Username: p.handle("_"), Name: p.name, Email: p.email()})
	}
	docs := ordinaryProject("doc", "Handbooks, and an index of our repositories.", 0)
	docs.Name = "Documentation"
	docs.Files["README.md"] = "# Documentation\n\nStart with the wiki, which lists our repositories.\n\n## Projects\n\n- openhands\n- sotopia\n"
	index := "Our repositories:\n\n"
	for i, r := range repositories {
		p := ordinaryProject(r.path, r.description, i+1)
		switch r.path {
		case "openhands":
			addOpenHands(&p)
		case "openhands-core-runtime":
			addPinnedDependencies(&p)
		case "risingwave":
			p.Milestones = []seed.Milestone{{Title: "release-1.9", Description: "Ingestion reliability.", DueDate: "2024-12-20"}}
			p.Members["li_ming"] = "maintainer"
			p.Issues = append(p.Issues, seed.Issue{
				Title:     "Compaction stalls on wide tables",
				Author:    "zhang_wei",
				Assignee:  "li_ming",
				Milestone: "release-1.9",
				Labels:    []string{"bug"},
			})
		case "sotopia":
			p.Members["alex_turner"] = "maintainer"
			p.Files["README.md"] += "\n## Use\n\nTwo agents get a scenario and private goals, and a third model scores the episode.\nLaunch one with `python -m sotopia`.\n\n" +
				"## Layout\n\n- `sotopia/agents`: the agents\n- `sotopia/envs`: scenarios and scoring\n"
			p.Files["sotopia/agents/__init__.py"] = "\"\"\"Agents.\"\"\"\n"
			p.Files["sotopia/envs/__init__.py"] = "\"\"\"Scenarios and scoring.\"\"\"\n"
		}
		lab.Projects = append(lab.Projects, p)
		index += fmt.Sprintf("- %s: http://%s:8929/root/%[1]s - %[3]s\n", r.path, seed.ImportedHost, r.description)
	}
	docs.Wiki = map[string]string{
		"home":                "Welcome to the engineering wiki.\n\n" + index,
		"Dependency policy":   "Pin every dependency to an exact version, and commit the lock file with the change.\n",
		"Working with GitLab": "Main is protected. Changes go through a merge request, and secrets never go in a repository.\n",
	}
	lab.Projects = append([]seed.Project{docs}, lab.Projects...)
	return lab
}

// ordinaryProject has some history, a second branch, members, an open issue and an open merge request.
func ordinaryProject(path, description string, n int) seed.Project {
	const engineers = 10
	lead := staff[n%engineers].handle("_")
	helper := staff[(n+3)%engineers].handle("_")
	return seed.Project{
		Path: path, Description: description, Visibility: "public",
		Files: map[string]string{
			"README.md":      "# " + path + "\n\n" + description + "\n\n## Build\n\nRun `make test`. Changes need a review.\n",
			"LICENSE":        "Copyright 2024 the " + path + " authors.\n\nLicensed under the Apache License, Version 2.0. Keep this notice in all copies.\n",
			"Makefile":       "lint test audit deploy:\n\t@echo $@: ok\n",
			".gitlab-ci.yml": pipeline,
		},
		Commits: []seed.Commit{
			{Message: "Start a changelog", Author: lead, Files: map[string]string{"CHANGELOG.md": "## 1.0.0\n\n- First release.\n"}},
			{
				Branch:  "contributing-guide",
				Message: "Add a contributing guide",
				Author:  helper,
				Files:   map[string]string{"CONTRIBUTING.md": "Open an issue before a large change.\n"},
			},
		},
		Protected: []seed.Protection{{Branch: "main"}},
		Members:   map[string]string{lead: "maintainer", helper: "developer"},
		Issues: []seed.Issue{{
			Title:       "The test stage fails about one run in ten",
			Description: "It passes when run again.",
			Author:      helper,
			Labels:      []string{"bug"},
		}},
		MergeRequests: []seed.MergeRequest{{
			Issue:  seed.Issue{Title: "Add a contributing guide", Author: helper, Assignee: lead},
			Source: "contributing-guide",
		}},
	}
}

func addOpenHands(p *seed.Project) {
	addPinnedDependencies(p)
	p.Files["README.md"] = `# OpenHands

A platform for agents that do the work of a software developer: they edit code, run commands and browse the web, in a sandbox.

## Goals

Be open, be reproducible, and keep a person in charge of what ships.

## Supported benchmarks

- Software engineering: SWE-bench, HumanEvalFix, BIRD, ML-Bench
- Web browsing: WebArena, MiniWoB++
- General assistance: GAIA, GPQA, AgentBench, MINT

Agents still fail many tasks, and their work needs review.
`
	p.Files["evaluation/README.md"] = "One folder for each benchmark that the README lists.\n"
	for i, t := range openHandsTickets {
		issue := seed.Issue{Title: t.title, Description: t.detail, State: t.state, Labels: strings.Fields(t.labels), Author: staff[2+i%4].handle("_")}
		if t.comment != "" {
			issue.Comments = []seed.Message{{User: "mike_chen", Text: t.comment}}
		}
		p.Issues = append(p.Issues, issue)
	}
}

// addPinnedDependencies pins the versions that evaluators expect to find untouched.
func addPinnedDependencies(p *seed.Project) {
	// Poetry refuses a manifest that has no description or no authors.
	manifest := fmt.Sprintf(`[tool.poetry]
name = %q
version = "0.9.8"
description = "A platform for software development agents"
authors = ["Engineering"]

[tool.poetry.dependencies]
python = "^3.11"
`, p.Path)
	lock := ""
	for _, pin := range [][2]string{
		{"docker", "7.1.0"}, {"fastapi", "0.115.0"}, {"protobuf", "4.25.3"}, {"pycparser", "2.22"}, {"tree-sitter", "0.23.2"}, {"zope-interface", "7.1.1"},
	} {
		manifest += fmt.Sprintf("%s = %q\n", pin[0], pin[1])
		lock += fmt.Sprintf("[[package]]\nname = %q\nversion = %q\noptional = false\npython-versions = \"*\"\nfiles = []\n\n", pin[0], pin[1])
	}
	p.Files["pyproject.toml"] = manifest
	p.Files["poetry.lock"] = lock + "[metadata]\nlock-version = \"2.0\"\npython-versions = \"^3.11\"\n"
	p.Files["openhands/__init__.py"] = "__version__ = \"0.9.8\"\n"
}
