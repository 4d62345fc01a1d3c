// The scorer's warnings, word for word as the other forms of a report give them.
import { h } from "./dom.js";

// No attempt shows by itself that nothing was drawn from its stratum. A list of the attempts that await a blind review
// would show the reviewer their verdicts.
const withoutList = ["review_uncovered", "review_pending"];

export function warningList(report, view) {
  // A warning about an agent opens with a count, which leads to the attempts that it counts.
  const linked = ({ agent, code, text }) => {
    if (withoutList.includes(code)) return [h("b", agent), ": ", text];
    const [, opening, rest] = text.match(/^(\d+ (?:\S+ )??(?:attempt|task|call|check|result)s?\b|\d+ \S+|)(.*)/s);
    return [h("b", agent), ": ", view.link({ agent, figure: `warnings.${code}` }, opening), rest];
  };
  const item = (warning) =>
    h(
      "li",
      { "data-id": `${warning.code} ${warning.agent}` },
      warning.agent ? linked(warning) : warning.text,
      " ",
      h("span.muted", `(${warning.code})`),
    );
  return report.warnings?.length > 0 && h("ul.notice.warnings", { "aria-label": "Warnings" }, report.warnings.map(item));
}
