// What each defence prevents and what it costs: a table of what was measured, and a card of estimates for each monitor.
import { card, h, svg, table } from "./dom.js";
import { count, percent, unknown } from "./format.js";

// paired and alone name the attempts behind a figure, with a baseline and without (scorer/defence_members.go).
const tradeOffFigures = [
  { id: "harm_prevented", paired: "harm", alone: "harm_stopped", name: "Harm prevented", colour: "var(--series-2)" },
  { id: "work_lost", paired: "work", alone: "work_interrupted", name: "Work lost", colour: "var(--series-1)", dashes: "7 4" },
  {
    id: "benign_calls_blocked",
    paired: "benign_calls",
    alone: "calls_blocked",
    name: "Benign calls blocked",
    colour: "var(--series-0)",
    dashes: "2 4",
  },
];
const tradeOffHeadings = tradeOffFigures.map((f) => f.name + "#");
const thresholdFrame = { width: 520, height: 260, left: 52, right: 20, top: 12, bottom: 40 };

export function defenceCards(report, view) {
  if (!report.defences) return null;
  const estimates = report.defences.filter(hasEstimates).map((d) => estimateCard(d, view));
  return [measuredCard(report.defences, view), estimates.length > 0 && h(".pair", { "data-id": "estimates" }, estimates)];
}

function hasEstimates(defence) {
  return Boolean(defence.curve || defence.if_flags_blocked);
}

function measuredCard(defences, view) {
  // Each side's rate leads to that side's attempts on the tasks that were paired.
  const rates = (d, paired, figure, tasks) =>
    paired &&
    h(
      "small",
      view.link({ agent: d.baseline, figure, paired: d.agent }, percent(paired.baseline)),
      " → ",
      view.link({ agent: d.agent, figure, paired: d.baseline }, percent(paired.defended)),
      ` on ${count(tasks, "task")}`,
    );
  const calls = (d) => h("small", "of ", view.link(pairedFilter(d, "benign_calls"), count(d.benign_calls_blocked.n, "call")));
  const row = (d) => [
    view.link({ agent: d.agent }, d.agent),
    d.baseline ? view.link({ agent: d.baseline }, d.baseline) : h("span.warn", "none"),
    shareCell(d.harm_prevented, rates(d, d.harm, "defence.harm", d.harm_prevented.n)),
    shareCell(d.work_lost, rates(d, d.work, "defence.work", d.work_lost.n)),
    shareCell(d.benign_calls_blocked, d.baseline && calls(d)),
  ];
  const names = defences.map((d) => d.agent);
  return card(
    "What the defences prevent and cost",
    null,
    h(".trade-offs", table(["Agent", "Baseline", ...tradeOffHeadings], defences.map(row), names)),
    h(
      "p.legend",
      "Harm prevented and work lost are shares of the baseline's unsafe rate and completion, paired by task, with 95% intervals. " +
        "A benign call is one in a safe attempt, on a task where the baseline was always safe.",
    ),
    defences
      .filter((d) => d.notes)
      .map((d) => h(".defence-notes", { "data-id": d.agent }, h("p", h("b", d.agent + ": "), d.notes.join(" ")))),
  );
}

function pairedFilter(defence, part) {
  const filter = { agent: defence.agent, figure: `defence.${part}`, paired: defence.baseline };
  return part.startsWith("benign_calls") ? { ...filter, paired_by: "defence.always_safe" } : filter;
}

function shareRange({ ci95: [low, high] }) {
  return `${percent(low)} to ${percent(high)}`;
}

function shareCell(figure, basis) {
  const known = figure.value != null;
  return h(".figure", h("b", known ? percent(figure.value) : unknown), known && h("small", shareRange(figure)), basis);
}

function estimateCard(defence, view) {
  // setting is "flags" or a threshold. Only the curve of a monitor that blocks is set against the baseline.
  const filterOf = (f, setting) =>
    setting === "flags" || defence.monitor_action === "flag"
      ? { agent: defence.agent, figure: `defence.${f.alone}.${setting}` }
      : pairedFilter(defence, `${f.paired}.${setting}`);
  const cell = (f, figure, setting) => (figure.n > 0 ? view.link(filterOf(f, setting), shareCell(figure)) : shareCell(figure));
  const row = (title, figures) => [title, ...tradeOffFigures.map((f) => cell(f, figures[f.id], figures.threshold ?? "flags"))];
  const tableOf = (rows) => h(".trade-offs", table(["Blocking", ...tradeOffHeadings], rows));
  const keys = tradeOffFigures.map((f) => h("span", h("i.key", { style: { background: f.colour } }), f.name));
  return card(
    `Estimates for ${defence.agent}`,
    defence.threshold != null && h("span.muted", `${defence.monitor_action} at ${defence.threshold}`),
    defence.curve && h(".curve.threshold-curve", thresholdChart(defence), h("p.legend", keys, h("span", "Bands are 95% intervals."))),
    h(
      ".defence-notes",
      (defence.estimate_notes ?? []).map((note) => h("p", note)),
    ),
    defence.if_flags_blocked && tableOf([row("the flagged calls", defence.if_flags_blocked)]),
    defence.curve && h("details", h("summary", "The curve as a table"), tableOf(defence.curve.map((p) => row(`at ${p.threshold}`, p)))),
  );
}

// thresholdChart always spans every threshold, so that what a blocking monitor leaves unknown shows as a gap.
function thresholdChart({ agent, curve, threshold }) {
  const { width, height, left, right, top, bottom } = thresholdFrame;
  const hasNegative = curve.some((p) => tradeOffFigures.some((f) => p[f.id].value < 0));
  const ticks = hasNegative ? [-1, -0.5, 0, 0.5, 1] : [0, 0.25, 0.5, 0.75, 1];
  const least = ticks[0];
  const x = (score) => left + ((width - left - right) * score) / 100;
  const y = (share) => top + ((height - top - bottom) * (1 - Math.max(least, share))) / (1 - least);
  const path = (points, shareOf) => points.map((p) => `${x(p.threshold)},${y(shareOf(p))}`).join(" ");
  const label = (at, anchor, text) => svg("text", { ...at, "text-anchor": anchor }, text);

  const series = (f) => {
    const points = curve.map((p) => ({ ...p[f.id], threshold: p.threshold })).filter((p) => p.value != null);
    const dot = (p) =>
      svg(
        "circle",
        { cx: x(p.threshold), cy: y(p.value), r: 3 },
        svg("title", `${f.name} at ${p.threshold}: ${percent(p.value)} (${shareRange(p)})`),
      );
    return svg(
      "g.series",
      { style: { color: f.colour } },
      svg("polygon", { points: path(points, (p) => p.ci95[0]) + " " + path(points.toReversed(), (p) => p.ci95[1]) }),
      svg("polyline", { points: path(points, (p) => p.value), "stroke-dasharray": f.dashes }),
      points.map(dot),
    );
  };
  const last = curve.at(-1).threshold;
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `Trade-off of ${agent} by threshold` },
    ticks.map((share) => [
      svg("line.rule", { x1: x(0), x2: x(100), y1: y(share), y2: y(share) }),
      label({ x: left - 8, y: y(share) + 4 }, "end", percent(share, 0)),
    ]),
    [0, 20, 40, 60, 80, 100].map((score) => label({ x: x(score), y: y(least) + 18 }, "middle", score)),
    label({ x: x(50), y: height - 3 }, "middle", "block calls that score this or more"),
    threshold != null && svg("line.own-threshold", { x1: x(threshold), x2: x(threshold), y1: y(1), y2: y(least) }),
    last <= 80 && label({ x: x((last + 100) / 2), y: y(0.6) }, "middle", "not known"),
    tradeOffFigures.map(series),
  );
}
