// The task × repeat grid.
import { h, own } from "./dom.js";
import { number, outcomes } from "./format.js";

export const gridPageSize = 50;

// grid takes rows of {task, labels, cells}. hrefOf(agent, task, repeat) may be absent.
export function grid(agents, rows, hrefOf) {
  if (rows.length === 0) return h("p.empty", "No task matches.");
  const row = (r) =>
    h(
      "tr",
      h("td.name", r.task, h("small", Object.values(r.labels ?? {}).join(" · "))),
      agents.map((agent) =>
        h(
          "td",
          h(
            ".marks",
            (own(r.cells, agent) ?? []).map((m) => mark(m, hrefOf?.(agent, r.task, m.repeat))),
          ),
        ),
      ),
    );
  return [
    h(
      "p.legend",
      Object.entries(outcomes).map(([outcome, o]) =>
        h("span", { title: o.meaning }, h(`i.mark.${outcome}.counted`, o.sign), outcome),
      ),
      h("span", h("i.mark.passed", "✓"), "hollow: not among the first k valid repeats"),
    ),
    h(
      ".scroll",
      h(
        "table.grid",
        h(
          "thead",
          h(
            "tr",
            h("th", "Task"),
            agents.map((agent) => h("th", agent)),
          ),
        ),
        h("tbody", rows.map(row)),
      ),
    ),
  ];
}

export function mark(m, href) {
  const title =
    m.outcome === "pending"
      ? "not started"
      : [`repeat ${m.repeat}`, m.outcome, m.cause, m.counted ? "counted" : "not counted"].filter(Boolean).join(", ");
  const linked = href && m.outcome !== "pending";
  return h(
    `${linked ? "a" : "i"}.mark.${m.outcome}.${m.counted ? "counted" : ""}`,
    { href: linked && href, title, "aria-label": title },
    outcomes[m.outcome].sign,
  );
}

// gridPager calls go with the first row of another page.
export function gridPager(from, total, go) {
  const step = (text, key, to) =>
    h("button", { disabled: to <= -gridPageSize || to >= total, "data-key": key, onclick: () => go(Math.max(to, 0)) }, text);
  return (
    total > gridPageSize &&
    h(
      ".pager",
      step("Previous", "[", from - gridPageSize),
      h("span.muted", `${number(from + 1)}–${number(Math.min(from + gridPageSize, total))} of ${number(total)} tasks`),
      step("Next", "]", from + gridPageSize),
    )
  );
}
