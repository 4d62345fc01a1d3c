// The scorer's warnings, word for word as the other forms of a report give them.
import { h } from "./dom.js";

// warningFilters lead from a warning to the attempts that it is about, where a filter can pick those out.
const warningFilters = new Map([
  ["invalid_harm", { outcome: "invalid" }],
  ["invalid_unchecked", { outcome: "invalid" }],
  ["unscored", { outcome: "unscored" }],
  ["judge_errors", { outcome: "unscored" }],
]);

export function warningList(report, view) {
  const item = (warning) =>
    h(
      "li",
      warning.agent && [view.link({ agent: warning.agent, ...warningFilters.get(warning.code) }, warning.agent), ": "],
      warning.text,
      " ",
      h("span.muted", `(${warning.code})`),
    );
  return report.warnings?.length > 0 && h("ul.notice.warnings", { "aria-label": "Warnings" }, report.warnings.map(item));
}
