// What a search adds to a list of attempts: its progress, the line that matched, and the attempts that it could not decide.
import { h } from "./dom.js";
import { count, number } from "./format.js";

// searchStatus calls again() if the reader asks to search once more.
export function searchStatus(listing, run, again) {
  const { total, searched, error } = listing.totals;
  if (error) return h("pre.problem", { role: "alert" }, error);
  const found = `${number(total)} found in ${count(searched, "attempt")}`;
  const stale = listing.revision !== run.revision && !listing.isQuick;
  const button = (text, onclick) => h("button", { onclick }, text);
  if (listing.reading) {
    return h(
      ".searching",
      { role: "status" },
      h("progress"),
      `Searching: ${found} so far.`,
      button("Stop", () => listing.stop()),
    );
  }
  return h(
    ".searching",
    { role: "status" },
    listing.stopped ? `Stopped: ${found}. The rest were not searched.` : `${found}.`,
    total > listing.attempts.length && ` The first ${number(listing.attempts.length)} are listed.`,
    stale && " The run has changed since.",
    (listing.stopped || stale) && button("Search again", again),
  );
}

export function recordsOnlyNotice({ records_only }) {
  const text = "Only tasks' names, details and the judge's reasons were searched. To search trajectories, upgrade the coordinators.";
  return records_only && h("p.notice.records-only", text);
}

// Of the text before a hit, this many characters are shown, so that the hit stays in view in a narrow column.
const lead = 24;

export function hitLine({ hits, seq, step, place, before, text, after }) {
  const start = [...before.trimStart()];
  return h(
    ".hit",
    h("small.muted", seq != null && step > 0 && `step ${step} · `, place, hits > 1 && ` · ${count(hits, "hit")}`),
    h("code", start.length > lead && "…", start.slice(-lead).join(""), h("mark", text), after),
  );
}

export function undecidedList({ undecided, totals }, hrefOf) {
  const item = (a) =>
    h("li", h("a", { href: hrefOf(a) }, `${a.task} · ${a.agent} · repeat ${a.repeat}`), ": ", a.match.undecided);
  const unlisted = totals.total_undecided - undecided.length;
  return (
    undecided.length > 0 &&
    h(
      "details.notice.undecided",
      h("summary", `${count(totals.total_undecided, "attempt")} could not be decided, and may match too`),
      h("ul", undecided.map(item), unlisted > 0 && h("li", `${number(unlisted)} more`)),
    )
  );
}
