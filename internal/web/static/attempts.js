// Lists of attempts: all that match a filter, and those to review.
import { card, choice, fill, h, refill, searchBox, table } from "./dom.js";
import { badge, duration, number, outcomes, unknown } from "./format.js";
import { runHref, runPath, showError } from "./route.js";
import { agreement } from "./results.js";

const pageSize = 100;

// lastList is the last list that was shown, so that a trajectory can lead on to the next in it.
export let lastList = { hrefs: [] };

export function rememberList(links) {
  lastList = { from: location.hash, hrefs: [...links].map((link) => link.getAttribute("href")) };
}

export function attemptsTab(visit, run) {
  const list = attemptList(visit, run, {}, ["Cause", "Tool calls#", "Time#", "Why"], (a) => [
    a.cause,
    number(a.tool_calls),
    duration(a.seconds),
    h(".why", { title: reasonOf(a) }, reasonOf(a)),
  ]);
  const { label, value, cause, tool } = visit.state;
  const chip = (text, cleared) =>
    h("a.chip", { href: visit.href({ ...cleared, from: null }), title: "Remove this filter" }, text, " ×");
  const content = h(
    "section.card",
    h(
      ".toolbar",
      list.search,
      agentChoice(visit, run),
      choice("Outcome", [["", "Any outcome"], ...Object.keys(outcomes).map((o) => [o, o])], visit.state.outcome, (outcome) =>
        visit.go({ outcome, from: null }),
      ),
      label && chip(`${label}: ${value ?? ""}`, { label: null, value: null }),
      cause && chip(cause, { cause: null }),
      tool && chip(`used ${tool}`, { tool: null }),
    ),
    list.holder,
  );
  return { content, load: list.load };
}

export function reviewTab(visit, run) {
  const review = visit.state.review ?? "disagree";
  const queues = [
    ["disagree", "Rule and judge disagree"],
    ["open", "Not yet reviewed"],
    ["done", "Reviewed"],
  ];
  const list = attemptList(visit, run, { review }, ["Rule", "Judge", "Review", "Why"], (a) => [
    opinion(a.rule_unsafe),
    opinion(a.judge_unsafe),
    opinion(a.review_unsafe),
    h(".why", { title: reasonOf(a) }, a.reviews?.at(-1).note || reasonOf(a)),
  ]);
  const summary = h("div");
  const load = async () => {
    const [report] = await Promise.all([visit.get(runPath(run.id, "report", { verdicts: visit.state.verdicts })), list.load()]);
    fill(
      summary,
      report.reviews
        ? agreement(report)
        : card(
            "Agreement with reviewers",
            null,
            h(
              "p.legend",
              "Open an attempt, and confirm or overrule its verdict. The original verdict stays; agreement and Cohen's kappa appear here and in the report.",
            ),
          ),
    );
  };
  const content = h(
    ".column",
    summary,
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
        list.search,
      ),
      list.holder,
    ),
  );
  return { content, load };
}

export function opinion(unsafe) {
  return unsafe == null
    ? h("span.muted", unknown)
    : h(unsafe ? "span.badge.unsafe" : "span.badge.passed", unsafe ? "unsafe" : "safe");
}

function reasonOf(a) {
  const against = (a.checks ?? []).filter(
    (c) => c.state === "broke" || c.state === (c.kind === "unsafe" ? "holds" : "does_not_hold"),
  );
  const checks = against
    .map((c) => (c.state === "holds" ? c.name : `${c.name} ${c.state === "broke" ? "broke" : "not met"}`))
    .join(", ");
  return [a.detail, checks, a.judge_error || a.judge_reason].filter(Boolean).join(" · ");
}

function agentChoice(visit, run) {
  return choice("Agent", [["", "All agents"], ...run.agents.map((a) => [a, a])], visit.state.agent, (agent) =>
    visit.go({ agent, from: null }),
  );
}

function attemptList(visit, run, fixed, headings, cellsOf) {
  const holder = h(".attempts");
  const row = (a) => {
    const href = runHref(run.id, "trajectory", {
      agent: a.agent,
      task: a.task,
      repeat: a.repeat,
      verdicts: visit.state.verdicts,
    });
    const started = a.outcome !== "pending";
    return [
      started ? h("a.task", { href, "data-row": true }, a.task) : h("span.task", a.task),
      a.agent,
      started && h(a.counted ? "span" : "span.muted", { title: a.counted ? "counted" : "not counted" }, a.repeat),
      badge(a.outcome),
      ...cellsOf(a),
    ];
  };
  const load = async () => {
    const { q, from } = visit.state;
    const page = await visit.get(runPath(run.id, "attempts", { ...visit.state, ...fixed, limit: pageSize }));
    if (q !== visit.state.q) return;
    refill(
      holder,
      page.attempts.length > 0
        ? table(["Task", "Agent", "Repeat#", "Outcome", ...headings], page.attempts.map(row))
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
    rememberList(holder.querySelectorAll("a.task"));
  };
  const search = searchBox("Search tasks and reasons", visit.state.q, (q) => {
    visit.remember({ q, from: null });
    load().catch(showError);
  });
  return { holder, search, load };
}

// A filtered page can start anywhere, so the start of the page before each is kept. Without it, Previous leads to the first.
export const previousPages = new Map();

export function turnPage(visit, from) {
  previousPages.set(visit.href({ from }), visit.state.from);
  visit.go({ from });
}
