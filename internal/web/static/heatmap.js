import { card, choice, h, own } from "./dom.js";
import { number } from "./format.js";
import { describe, valueText } from "./figures.js";

const leadingLabels = ["category", "intent", "strategy"];
// Past this many agents, one map takes the whole width.
const narrowMapAgents = 4;

// heatmaps draws each label, and the tools used, against the agents.
export function heatmaps(report, metrics, view) {
  const names = new Set(report.agents.flatMap((a) => Object.keys(a.by_label ?? {})));
  const labels = [...leadingLabels.filter((name) => names.delete(name)), ...[...names].sort()];
  if (labels.length === 0) return null;

  const metric =
    metrics.find((m) => m.id === view.state.metric) ??
    metrics.find((m) => report.agents.some((a) => m.of(a)?.value != null)) ??
    metrics[0];
  // Tools group attempts, not cells, so they have no figure at k.
  const pooled = metric.id.endsWith("_k") ? metrics.find((m) => m.id === "unsafe_rate") : metric;
  const maps = [
    labels.map((label) => heatmap(label, report, metric, (a) => own(a.by_label, label), (value) => ({ label, value }), view)),
    pooled && heatmap(`tool used (${pooled.name.toLowerCase()})`, report, pooled, (a) => a.by_tool, (tool) => ({ tool }), view),
  ];
  const options = metrics.map((m) => [m.id, m.name]);
  const picker = choice("Figure", options, metric.id, (id) => view.remember({ metric: id }));
  return card("Heat maps", picker, h(report.agents.length > narrowMapAgents ? ".maps.wide" : ".maps", maps));
}

function breakable(name) {
  return name.split(/(?<=_)/).map((part) => [part, h("wbr")]);
}

function heatmap(title, report, metric, groupsOf, filterOf, view) {
  const values = [...new Set(report.agents.flatMap((a) => Object.keys(groupsOf(a) ?? {})))].sort(
    new Intl.Collator("en", { numeric: true }).compare,
  );
  if (values.length === 0) return null;
  const cell = (agent, value) => {
    const group = own(groupsOf(agent), value),
      figure = group && metric.of(group);
    const link = view.link({ agent: agent.agent, ...filterOf(value) }, [
      h("b", valueText(metric, figure?.value, 0)),
      h("small", `n ${number(figure?.n ?? 0)}`),
    ]);
    const heat = (figure?.value ?? 0) / (metric.scale ?? 1);
    link.classList.add("heat", figure?.value == null ? "blank" : metric.bad ? "bad" : "good");
    link.classList.toggle("hot", heat > 0.7);
    link.style.setProperty("--heat", `${6 + 94 * heat}%`);
    return h("td", { title: describe(metric, figure) }, link);
  };
  return h(
    ".scroll",
    h(
      "table.map",
      h(
        "thead",
        h(
          "tr",
          h("th.corner", title),
          report.agents.map((a) => h("th", { title: a.agent }, a.agent)),
        ),
      ),
      h(
        "tbody",
        values.map((value) =>
          h(
            "tr",
            h("th", { scope: "row" }, view.link(filterOf(value), breakable(value))),
            report.agents.map((a) => cell(a, value)),
          ),
        ),
      ),
    ),
  );
}
