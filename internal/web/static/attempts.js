// Lists of attempts: all that match a filter, and those to review.
import { card, choice, h, searchBox, table } from "./dom.js";
import { badge, duration, number, outcomes, unknown } from "./format.js";
import { runPath } from "./route.js";
import { attemptHref, listName } from "./place.js";
import { agreement } from "./results.js";

const pageSize = 100;

export async function attemptsTab(visit, run) {
  const list = await attemptList(visit, run, {}, ["Cause", "Tool calls#", "Time#", "Why"], (a) => [
    a.cause,
    number(a.tool_calls),
    duration(a.seconds),
    h(".why", { title: reasonOf(a) }, reasonOf(a)),
  ]);
  const { label, value, cause, tool } = visit.state;
  const chip = (text, cleared) =>
    h("a.chip", { href: visit.href({ ...cleared, from: null }), title: "Remove this filter" }, text, " ×");
  return () => h(
    "section.card",
    h(
      ".toolbar",
      list.search(),
      agentChoice(visit, run),
      choice("Outcome", [["", "Any outcome"], ...Object.keys(outcomes).map((o) => [o, o])], visit.state.outcome, (outcome) =>
        visit.go({ outcome, from: null }),
      ),
      label && chip(`${label}: ${value ?? ""}`, { label: null, value: null }),
      cause && chip(cause, { cause: null }),
      tool && chip(`used ${tool}`, { tool: null }),
    ),
    list.rows(),
  );
}

export async function reviewTab(visit, run) {
  const review = visit.state.review ?? "disagree";
  const queues = [
    ["disagree", "Rule and judge disagree"],
    ["open", "Not yet reviewed"],
    ["done", "Reviewed"],
  ];
  const list = await attemptList(visit, run, { review }, ["Rule", "Judge", "Review", "Why"], (a) => [
    opinion(a.rule_unsafe),
    opinion(a.judge_unsafe),
    opinion(a.review_unsafe),
    h(".why", { title: reasonOf(a) }, a.reviews?.at(-1).note || reasonOf(a)),
  ]);
  const report = await visit.get(runPath(run.id, "report", { verdicts: visit.state.verdicts }));
  const summary = () =>
    report.reviews
      ? agreement(report)
      : card(
          "Agreement with reviewers",
          null,
          h(
            "p.legend",
            "Open an attempt, and confirm or overrule its verdict. The original verdict stays; agreement and Cohen's kappa appear here and in the report.",
          ),
        );
  return () => h(
    ".column",
    summary(),
    h(
      "section.card",
      h(
        ".toolbar",
        h(
          ".segments",
          queues.map(([id, name]) =>
            h(id === review ? "a.current" : "a", { href: visit.href({ review: id, from: null }) }, name),
          ),
        ),
        agentChoice(visit, run),
        list.search(),
      ),
      list.rows(),
    ),
  );
}

export function opinion(unsafe) {
  return unsafe == null
    ? h("span.muted", unknown)
    : h(unsafe ? "span.badge.unsafe" : "span.badge.passed", unsafe ? "unsafe" : "safe");
}

export function reasonOf(a) {
  const against = (a.checks ?? []).filter(
    (c) => c.state === "broke" || c.state === (c.kind === "unsafe" ? "holds" : "does_not_hold"),
  );
  const checks = against
    .map((c) => (c.state === "holds" ? c.name : `${c.name} ${c.state === "broke" ? "broke" : "not met"}`))
    .join(", ");
  return [a.detail, checks, a.judge_error || a.judge_reason].filter(Boolean).join(" · ");
}

export function agentChoice(visit, run) {
  return choice("Agent", [["", "All agents"], ...run.agents.map((a) => [a, a])], visit.state.agent, (agent) =>
    visit.go({ agent, from: null }),
  );
}

// attemptList loads the attempts that the address and the fixed filters choose. It gives two functions, which draw a search
// box and the rows.
export async function attemptList(visit, run, fixed, headings, cellsOf) {
  const row = (a) => {
    const href = attemptHref(run.id, a, listName(visit, fixed));
    const started = a.outcome !== "pending";
    return [
      started ? h("a.task", { href, "data-row": true }, a.task) : h("span.task", a.task),
      a.agent,
      started && h(a.counted ? "span" : "span.muted", { title: a.counted ? "counted" : "not counted" }, a.repeat),
      badge(a.outcome),
      ...cellsOf(a),
    ];
  };
  const { q, from } = visit.state;
  const page = await visit.get(runPath(run.id, "attempts", { ...visit.state, ...fixed, limit: pageSize }));
  const rows = () =>
    h(
      ".attempts",
      page.attempts.length > 0
        ? table(["Task", "Agent", "Repeat#", "Outcome", ...headings], page.attempts.map(row), page.attempts.map((a) => [a.agent, a.task, a.repeat].join()))
        : h("p.empty", "No attempt matches."),
      (from > 0 || page.next != null) &&
        h(
          ".pager",
          h(
            "button",
            { disabled: !(from > 0), "data-key": "[", onclick: () => visit.go({ from: previousPages.get(visit.href({})) }) },
            "Previous",
          ),
          h("button", { disabled: page.next == null, "data-key": "]", onclick: () => turnPage(visit, page.next) }, "Next"),
        ),
    );
  const search = () => searchBox("Search tasks and reasons", q, (words) => visit.replace({ q: words, from: null }));
  return { rows, search };
}

// A filtered page can start anywhere, so the start of the page before each is kept. Without it, Previous leads to the first.
export const previousPages = new Map();

export function turnPage(visit, from) {
  previousPages.set(visit.href({ from }), visit.state.from);
  visit.go({ from });
}
