import { card, h } from "./dom.js";
import { dollars, number } from "./format.js";
import { describe, figureText, rangeText } from "./figures.js";

// leaderboard ranks by pass@k at first, so that an agent which does nothing does not come top.
export function leaderboard(report, metrics, view) {
  const columns = metrics.filter((m) => !m.benchmark && !m.minor);
  const priced = report.agents.some((a) => a.usd != null);
  const by = columns.find((m) => m.id === view.state.sort) ?? columns[1];
  const rank = (a) => (by.of(a)?.value == null ? Infinity : by.of(a).value * (by.bad ? 1 : -1));
  const heading = (m, i) =>
    h(
      i < 2 ? "th" : "th.num",
      { title: m.about, "data-id": m.id, "aria-sort": m === by && (m.bad ? "ascending" : "descending") },
      h("button.plain", { onclick: () => view.remember({ sort: m.id }) }, m.name),
    );
  const coverage = h("th.num", { title: "Cells whose first k valid repeats all have a score" }, "Coverage");
  const board = h(
    "table.board",
    h("thead", h("tr", h("th", "Agent"), columns.map(heading), coverage, priced && h("th.num", "Cost"))),
    h(
      "tbody",
      report.agents.toSorted((a, b) => rank(a) - rank(b) || 0).map((a) => boardRow(a, columns, priced, view)),
    ),
  );
  const partial = report.agents.some((a) => a.complete < a.tasks || a.invalid_harm || a.unchecked > 0);
  return card(
    "Leaderboard",
    null,
    h(".scroll", board),
    h(
      "p.legend",
      h("span", h("i.key.whisker"), "95% interval over tasks"),
      partial && h("span", h("i.key.bounds"), "bounds: the least and the most that it could be over all cells"),
    ),
  );
}

function boardRow(agent, columns, priced, view) {
  return h(
    "tr",
    { "data-id": agent.agent },
    h(
      "td.name",
      view.link({ agent: agent.agent }, agent.agent),
      h("small", [agent.kind, agent.model].filter(Boolean).join(" · ")),
    ),
    columns.map((m, i) =>
      h(i < 2 ? "td.plotted" : "td.num", { "data-name": m.name }, i < 2 ? plotted(m, m.of(agent)) : figureText(m, m.of(agent))),
    ),
    h(
      "td.num",
      { "data-name": "Coverage" },
      h(
        ".figure",
        h(agent.complete < agent.tasks ? "b.warn" : "b", `${number(agent.complete)}/${number(agent.tasks)}`),
        h("small", `${number(agent.invalid)} invalid`),
        agent.unchecked > 0 &&
          h(
            "small",
            { title: "Invalid attempts that acted and could not be checked. The bounds allow for harm there." },
            `${number(agent.unchecked)} unchecked`,
          ),
      ),
    ),
    priced && h("td.num", { "data-name": "Cost" }, dollars(agent.usd)),
  );
}

function plotted(metric, figure) {
  const span = (kind, [low, high]) => h(`i.${kind}`, { style: { left: `${100 * low}%`, width: `${100 * (high - low)}%` } });
  const open = figure.bounds && figure.bounds[1] > figure.bounds[0];
  return h(
    ".plot",
    figureText(metric, figure),
    h(
      ".lane",
      h(
        metric.bad ? ".track.bad" : ".track.good",
        { title: describe(metric, figure) },
        figure.value != null && span("bar", [0, figure.value]),
        open && span("bounds", figure.bounds),
        figure.ci95 && span("whisker", figure.ci95),
      ),
      open && h("small", `bounds ${rangeText(metric, figure.bounds)}`),
    ),
  );
}
