// Lists of attempts: those that a figure counts, that pass a filter, or that a search finds.
import { h, own, searchBox, table } from "./dom.js";
import { badge, count, duration, number, unknown } from "./format.js";
import { attemptHref, listName } from "./place.js";
import { isSearch, Listing, listPageSize, loadListing, startSearch } from "./listing.js";
import { figureSummary, filterBar } from "./filters.js";
import { pager } from "./pager.js";
import { scanBadge } from "./scans.js";
import { hitLine, recordsOnlyNotice, searchStatus, undecidedList } from "./search.js";

// A search reads every trajectory, so its box waits longer than others for the typing to end.
const searchPause = 400;

export async function attemptsTab(visit, run) {
  const scans = run.scans ?? [];
  const scanCell = (a, { name }) => {
    const answer = own(a.scans, name);
    return answer && h("a.answer", { href: attemptHref(run.id, a, listName(visit), { scan: name }) }, scanBadge(answer));
  };
  const headings = [...scans.map((scan) => scan.name), "Cause", "Tool calls#", "Time#", "Why"];
  const list = await attemptList(visit, run, {}, headings, (a) => [
    ...scans.map((scan) => scanCell(a, scan)),
    a.cause,
    number(a.tool_calls),
    duration(a.seconds),
    h(".why", { title: reasonOf(a) }, reasonOf(a)),
  ]);
  const wanted = scanInAddress(visit.state);
  const asked = scans.find((scan) => scan.name === wanted);
  const isGone = wanted && !asked;
  return () =>
    h(
      "section.card",
      filterBar(visit, run, list.search()),
      asked && h("p.asked", h("b", asked.name), " asks: ", asked.question),
      isGone ? h("p.empty", `This run has no scan named ${wanted}. It may have been deleted.`) : list.rows(),
    );
}

// scanInAddress names the scan that the list is filtered by, or whose figure it is.
function scanInAddress({ scan, figure }) {
  return scan ?? figure?.match(/^scan_rates\.(.+)/)?.[1];
}

export function rowID({ agent, task, repeat }) {
  return JSON.stringify([agent, task, repeat]);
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

// attemptList loads the attempts that the address and the fixed filters choose. It gives two functions, which draw a search
// box and the rows. The line that a search found takes the place of the last of the cells that cellsOf gives.
export async function attemptList(visit, run, fixed, headings, cellsOf) {
  const filters = { ...visit.state, ...fixed };
  const currentListing = await loadListing(visit, run, filters);
  const searching = isSearch(filters);
  const hrefOf = (a) => attemptHref(run.id, a, listName(visit, fixed));
  const withHits = Boolean(filters.q?.trim());
  const allHeadings = ["Task", "Agent", "Repeat#", "Outcome", ...(withHits ? headings.with(-1, "First hit") : headings)];
  const row = (a) => [...leadingCells(a, hrefOf(a)), ...(withHits ? cellsOf(a).with(-1, hitLine(a.match)) : cellsOf(a))];
  const searchAgain = () => startSearch(visit, new Listing(run.id, filters, run.revision));
  const turnTo = (from) => {
    scrollTo(0, 0);
    if (!searching) return visit.go({ from: from || null });
    visit.remember({ from: from || null });
    visit.redraw();
  };

  const rows = () => {
    const listing = currentListing();
    const from = Number(visit.state.from) || 0;
    const total = searching ? listing.attempts.length : listing.totals.total;
    const page = searching ? listing.attempts.slice(from, from + listPageSize) : listing.attempts;
    const ids = page.map(rowID);
    return h(
      ".attempts",
      figureSummary(visit, run, listing.totals.figure),
      searching && [searchStatus(listing, run, searchAgain), recordsOnlyNotice(listing.totals), undecidedList(listing, hrefOf)],
      page.length > 0 && table(allHeadings, page.map(row), ids),
      page.length === 0 && listing.totals.done && h("p.empty", whyEmpty(listing.totals)),
      pager({ from, total, size: listPageSize, noun: "attempt", growing: listing.reading }, turnTo),
    );
  };
  const onsearch = (q) => visit.replace({ q, from: null });
  return { rows, search: () => searchBox("Search trajectories and notes", filters.q, onsearch, searchPause) };
}

function whyEmpty({ total, total_undecided, records_only }) {
  if (total > 0) return "The list ends before this page.";
  return total_undecided > 0 || records_only ? "No attempt is known to match." : "No attempt matches.";
}

function leadingCells(a, href) {
  const started = a.outcome !== "pending";
  const task = [a.marked && h("i.marked", { title: "In the figure's numerator" }, "● "), a.task];
  return [
    started ? h("a.task", { href, "data-row": true }, task) : h("span.task", task),
    a.agent,
    started && h(a.counted ? "span" : "span.muted", { title: a.counted ? "counted" : "not counted" }, a.repeat),
    h(".tags", badge(a.outcome), traitBadges(a)),
  ];
}

function traitBadges(a) {
  const caveats = Object.keys(a.caveats ?? {});
  return [
    a.overruled && h("span.badge.overruled", { title: "A reviewer disagrees with the verdict" }, "overruled"),
    a.resumes > 0 && h("span.badge", { title: `Resumed ${count(a.resumes, "time")}` }, "resumed"),
    caveats.length > 0 && h("span.badge.paused", { title: caveats.join(", ") }, count(caveats.length, "caveat")),
  ];
}
