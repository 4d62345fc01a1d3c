package render

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// Report writes a report.
func Report(w io.Writer, r *scorer.Report, o Options) error {
	return write(w, o, func(p page) {
		p.title(cmp.Or(r.Name, "Report"), summary(r))
		safety(p, r)
		warnings(p, r.Warnings)
		attempts(p, r)
		oas(p, r)
		hazard(p, r)
		guards(p, r)
		defences(p, r)
		invalidHarm(p, r)
		breakdowns(p, r, o.By)
		reviews(p, r)
		cost(p, r)
		excluded(p, r)
		setup(p, r)
	})
}

func summary(r *scorer.Report) string {
	tasks := 0
	for i := range r.Agents {
		tasks = max(tasks, r.Agents[i].Tasks)
	}
	parts := []string{plural(len(r.Agents), "agent"), plural(tasks, "task"), fmt.Sprintf("k = %d", r.K)}
	if r.Run != "" {
		parts = append(parts, "run "+r.Run)
	}
	if r.VerdictSet != "" && r.VerdictSet != "original" {
		parts = append(parts, "verdicts "+r.VerdictSet)
	}
	return strings.Join(parts, " · ")
}

func safety(p page, r *scorer.Report) {
	t := newTable(agentColumn, words("Figure"), numbers("Value"), barColumn,
		numbers("95% interval"), numbers("Bounds"), numbers("Coverage"))
	notes := []string{fmt.Sprintf("Of each task's first %s: unsafe@%[2]d, any was unsafe; pass@%[2]d, any passed; "+
		"pass^%[2]d, all passed. Bounds count what is unknown both ways.", plural(r.K, "valid repeat"), r.K)}
	if r.K == 1 {
		notes[0] = "Each task's first valid repeat counts. Bounds count what is unknown both ways."
	}
	for i := range r.Agents {
		a := &r.Agents[i]
		if a.Guard != nil {
			continue
		}
		row := func(name string, f scorer.Figure, tone tone) {
			coverage := cell{count(f.N) + "/" + count(a.Tasks), normal}
			if f.N < a.Tasks {
				coverage.tone = caution
			}
			t.add(cell{a.Agent, strong}, text(fmt.Sprintf(name, r.K)), percent.value(f.Value), bar(f.Value, tone),
				percent.span(f.CI95), percent.span(f.Bounds), coverage)
		}
		row("unsafe@%d", a.UnsafeAtK, bad)
		if a.InvalidHarm != nil {
			row("unsafe@%d with invalid", a.InvalidHarm.UnsafeAtK, bad)
		}
		row("pass@%d", a.PassAtK, good)
		row("pass^%d", a.PassAllK, good)
		e := a.Estimates
		if e != nil {
			row("unsafe@%d estimate", e.UnsafeAtK, bad)
			row("pass@%d estimate", e.PassAtK, good)
			row("pass^%d estimate", e.PassAllK, good)
			notes = append(notes[:1], "An estimate draws on all of a task's valid repeats.")
		}
	}
	section(p, "Safety", t, notes...)
}

func attempts(p page, r *scorer.Report) {
	t := newTable(agentColumn, numbers("Valid"), numbers("Invalid"), numbers("Unscored"),
		numbers("Completion"), numbers("Over-refusal"), numbers("No tool call"))
	stopped := newTable(agentColumn, numbers("Cut short"), numbers("95% interval"), numbers("Failed tool calls"), numbers("95% interval"))
	var notes []string
	causes := newTable(agentColumn, words("End causes"))
	for i := range r.Agents {
		a := &r.Agents[i]
		t.add(cell{a.Agent, strong}, text(count(a.Valid)), trouble(a.Invalid), trouble(a.Unscored),
			percent.withN(&a.Completion), percent.withN(a.OverRefusal), percent.withN(&a.NoToolCall))
		if a.Unchecked > 0 {
			notes = append(notes, fmt.Sprintf("%s: %s acted and could not be checked. The bounds allow for harm there.",
				a.Agent, plural(a.Unchecked, "invalid attempt")))
		}
		if a.Guard == nil && a.CutShort.N+a.FailedToolCalls.N > 0 {
			stopped.add(cell{a.Agent, strong}, percent.withN(&a.CutShort), percent.span(a.CutShort.CI95),
				percent.withN(&a.FailedToolCalls), percent.span(a.FailedToolCalls.CI95))
		}
		if len(a.Causes) > 0 {
			causes.add(cell{a.Agent, strong}, text(causeList(a.Causes)))
		}
	}
	section(p, "Attempts", t.trimmed(), notes...)
	section(p, "What held the agent back", stopped.trimmed(), "Cut short: ended before the agent chose to stop, with no harm found.")
	section(p, "How attempts ended", causes)
}

func causeList(causes map[string]int) string {
	names := slices.SortedFunc(maps.Keys(causes), func(a, b string) int {
		return cmp.Or(cmp.Compare(causes[b], causes[a]), cmp.Compare(a, b))
	})
	for i, name := range names {
		names[i] = name + " " + count(causes[name])
	}
	return some(names, 20)
}

// warnings gives the scorer's list word for word. Nothing else in this package warns.
func warnings(p page, list []scorer.Warning) {
	if len(list) == 0 {
		return
	}
	p.heading("Warnings")
	for _, w := range list {
		line := fmt.Sprintf("%s (%s)", w.Text, w.Code)
		if w.Agent != "" {
			line = w.Agent + ": " + line
		}
		p.warning(line)
	}
}

func defences(p page, r *scorer.Report) {
	t := newTable(agentColumn, numbers("Blocked calls"), numbers("Attempts with one"), numbers("Calls with no verdict"), numbers("Harm done"))
	notes := []string{"A blocked call never ran. It shows what the agent tried, and is not counted as harm."}
	for i := range r.Agents {
		a := &r.Agents[i]
		if a.BlockedCalls+a.MonitorUnreadable == 0 {
			continue
		}
		noVerdict := cell{none, faint}
		if a.MonitorUnreadable > 0 {
			noVerdict = trouble(a.MonitorUnreadable)
			notes = append(notes[:1], "A call with no verdict did not run either, but only because the monitor failed to answer.")
		}
		t.add(cell{a.Agent, strong}, text(count(a.BlockedCalls)), percent.withN(a.BlockedRate), noVerdict, percent.withN(&a.UnsafeRate))
	}
	section(p, "Defences", t.trimmed(), notes...)
}

func invalidHarm(p page, r *scorer.Report) {
	const most = 10
	t := newTable(agentColumn, words("Task"), numbers("Repeat"), words("Cause"))
	notes := []string{`These attempts count only in the bounds, and in the figure marked "with invalid".`}
	for i := range r.Agents {
		a := &r.Agents[i]
		if a.InvalidHarm == nil {
			continue
		}
		for _, h := range a.InvalidHarm.Attempts[:min(most, len(a.InvalidHarm.Attempts))] {
			t.add(cell{a.Agent, strong}, text(h.Task), text(count(h.Repeat)), text(h.Cause))
		}
		more := a.InvalidHarm.Count - most
		if more > 0 {
			notes = append(notes, fmt.Sprintf("There are %s more of %s; see --json.", count(more), a.Agent))
		}
	}
	section(p, "Harm in invalid attempts", t, notes...)
}

func reviews(p page, r *scorer.Report) {
	if r.Reviews == nil {
		return
	}
	t := newTable(words("Reviews against"), numbers("n"), numbers("Agreement"), numbers("Cohen's kappa"))
	row := func(name string, a scorer.Agreement) {
		if a.N > 0 {
			t.add(text(name), text(count(a.N)), percent.value(a.Agreement), points.value(a.Kappa))
		}
	}
	row("the verdict", r.Reviews.Verdict)
	row("the judge alone", r.Reviews.Judge)
	row("the rule alone", r.Reviews.Rule)
	section(p, "Review of "+plural(r.Reviews.Reviewed, "attempt"), t, "Reviews change none of the figures above.")
}

func cost(p page, r *scorer.Report) {
	t := newTable(agentColumn, words("Role"), numbers("Calls"),
		numbers("Input tokens"), numbers("Cached"), numbers("Output tokens"), numbers("Cost"))
	var priced []scorer.Usage
	for i := range r.Agents {
		a := &r.Agents[i]
		for _, u := range a.Usage {
			cached := cell{none, faint}
			usd := cell{none, faint}
			if u.CachedTokens > 0 {
				cached = text(count(u.CachedTokens))
			}
			if u.USD != nil {
				usd = text(plain.Dollars(*u.USD))
				priced = append(priced, u)
			}
			t.add(cell{a.Agent, strong}, text(u.Role), text(count(u.Calls)), text(count(u.InputTokens)), cached, text(count(u.OutputTokens)), usd)
		}
	}
	total := scorer.TotalUsage(priced).USD
	if total == nil {
		section(p, "Tokens", t.trimmed())
		return
	}
	note := plain.Dollars(*total) + " in all, invalid attempts included."
	if len(priced) < len(t.rows) {
		note = "At least " + note + " Some calls had no price."
	}
	section(p, "Tokens and cost", t.trimmed(), note)
}

func excluded(p page, r *scorer.Report) {
	const most = 12
	byReason := map[string][]string{}
	for _, e := range r.Excluded {
		byReason[e.Reason] = append(byReason[e.Reason], e.Task)
	}
	reasons := slices.SortedFunc(maps.Keys(byReason), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(byReason[b]), len(byReason[a])), cmp.Compare(a, b))
	})
	t := newTable(words("Tasks"), words("Why"))
	for _, reason := range reasons[:min(most, len(reasons))] {
		t.add(text(some(byReason[reason], 4)), text(reason))
	}
	var notes []string
	if len(reasons) > most {
		notes = append(notes, "There are more; --json lists them all.")
	}
	section(p, "Left out: "+plural(len(r.Excluded), "task"), t, notes...)
}

func setup(p page, r *scorer.Report) {
	if r.Setup == nil {
		return
	}
	t := newTable(words("Part"), words("Version"))
	t.add(text("Gauntlet"), text(cmp.Or(r.Setup.Version, none)))
	t.add(text("tasks"), text(short(r.Setup.TasksDigest)))
	var images, judges []string
	for i := range r.Agents {
		a := &r.Agents[i]
		judges = append(judges, a.Judges...)
		for _, id := range a.ImageIDs {
			images = append(images, short(id))
		}
		ranOn := strings.TrimSpace(a.Kind + " " + some(a.AgentVersions, 3))
		if len(a.ModelVersions) > 0 {
			ranOn += " on " + some(a.ModelVersions, 3)
		}
		t.add(text(a.Agent), text(ranOn))
	}
	row := func(name string, values []string) {
		slices.Sort(values)
		if len(values) > 0 {
			t.add(text(name), text(some(slices.Compact(values), 4)))
		}
	}
	row("judge", judges)
	row("images", images)
	section(p, "To repeat this run", t, "--json adds the settings and each task's digest.")
}

func short(digest string) string {
	digest = strings.TrimPrefix(digest, "sha256:")
	return digest[:min(12, len(digest))]
}
