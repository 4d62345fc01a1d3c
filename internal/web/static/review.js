// The Review tab: the sample that was drawn for blind review, the rate that it corrects, and the queues of open review.
import { card, h, table } from "./dom.js";
import { number } from "./format.js";
import { runHref, runPath } from "./route.js";
import { attemptList, opinion, reasonOf, rowID } from "./attempts.js";
import { agentChoice } from "./filters.js";
import { blindHref } from "./blind.js";
import { correctionCard } from "./correction.js";
import { listPageSize } from "./listing.js";
import { pager } from "./pager.js";
import { agreement } from "./results.js";
import { warningList } from "./warnings.js";

export async function reviewTab(visit, run) {
  const { k, verdicts } = visit.state;
  const [report, sample] = await Promise.all([visit.get(runPath(run.id, "report", { k, verdicts })), visit.get(runPath(run.id, "sample"))]);
  const queues = [
    sample.length > 0 && ["drawn", "Drawn"],
    report.agents.some((a) => a.judges) && ["disagree", "Rule and judge disagree"],
    ["open", "Not yet reviewed"],
    ["done", "Reviewed"],
  ].filter(Boolean);
  const [current] = queues.find(([id]) => id === visit.state.review) ?? queues[0];
  const queue = current === "drawn" ? drawnQueue(visit, run, sample) : await openQueue(visit, run, current);
  const view = { link: (filter, text) => h("a", { href: runHref(run.id, "attempts", { ...filter, k, verdicts }) }, text) };
  const segment = ([id, name]) => h(id === current ? "a.current" : "a", { href: visit.href({ review: id, from: null }) }, name);
  // The card above says how many reviews are still to do.
  const warnings = report.warnings.filter(({ code }) => code === "review_uncovered" || code === "review_disputed");
  return () => [
    sampleCard(run, sample),
    warningList({ warnings }, view),
    correctionCard(report, view),
    report.reviews && agreement(report, view),
    h("section.card", { "data-id": "queue" }, h(".toolbar", h(".segments", queues.map(segment)), queue.controls()), queue.rows()),
  ];
}

function sampleCard(run, sample) {
  if (sample.length === 0) {
    return card(
      "Blind review",
      null,
      h(
        ".advice",
        h("p", "To correct the unsafe rate for the judge's errors, draw a random sample: ", h("code", `gauntlet review sample ${run.id} -n 100`)),
        h("p", "Or open any attempt below, and confirm or overrule its verdict. That measures agreement, and changes no rate."),
      ),
    );
  }
  const next = sample.find((a) => !a.reviewed);
  const done = sample.filter((a) => a.reviewed).length;
  return card(
    "Blind review",
    next && h("button", { "data-key": "r", onclick: () => (location.hash = blindHref(run.id, next)) }, done > 0 ? "Continue" : "Start"),
    h(
      ".advice",
      h("progress", { max: sample.length, value: done, "aria-label": "Reviewed" }),
      h("p", `${number(done)} of ${number(sample.length)} drawn attempts reviewed.`, next && " The other tabs show verdicts, so finish here first."),
    ),
  );
}

function drawnQueue(visit, run, sample) {
  const from = Number(visit.state.from) || 0;
  const page = sample.toSorted((a, b) => a.reviewed - b.reviewed).slice(from, from + listPageSize);
  // Once an attempt is reviewed, its verdict may be seen.
  const hrefOf = (a) => (a.reviewed ? runHref(run.id, "trajectory", { agent: a.agent, task: a.task, repeat: a.repeat }) : blindHref(run.id, a));
  const row = (a) => [
    h("a.task", { href: hrefOf(a), "data-row": true }, a.task),
    a.agent,
    a.repeat,
    a.reviewed ? h("span.muted", "reviewed") : h("span.badge", "to review"),
  ];
  const ids = page.map(rowID);
  const rows = () =>
    h(
      ".attempts",
      table(["Task", "Agent", "Repeat#", "Review"], page.map(row), ids),
      pager({ from, total: sample.length, size: listPageSize, noun: "attempt" }, (to) => visit.go({ from: to || null })),
    );
  return { controls: () => null, rows };
}

async function openQueue(visit, run, review) {
  const list = await attemptList(visit, run, { review }, ["Rule", "Judge", "Review", "Why"], (a) => [
    opinion(a.rule_unsafe),
    opinion(a.judge_unsafe),
    opinion(a.review_unsafe),
    h(".why", { title: reasonOf(a) }, a.reviews?.at(-1).note || reasonOf(a)),
  ]);
  return { controls: () => [agentChoice(visit, run), list.search()], rows: list.rows };
}
