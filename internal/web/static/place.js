// Links from a list to its attempts, and the way on from an attempt through that list. The list is named in the attempt's
// address, so the way on survives a reload and can be shared.
import { query, runHref, runPath } from "./route.js";
import { gridPageSize } from "./grid.js";
import { finishedSearch, isSearch, listPageSize } from "./listing.js";

// listName names the list that a visit shows. fixed holds the filters that its tab adds to those in the address.
export function listName(visit, fixed = {}) {
  return visit.parts[2] + query({ ...visit.state, ...fixed, from: null });
}

// attemptHref leads to an attempt, as one of a list. An attempt that a search found in its events opens at its first hit.
// more holds other choices for the attempt's page.
export function attemptHref(run, { agent, task, repeat, match }, list, more = {}) {
  const { verdicts, k, q } = filtersOf(list);
  const hit = match?.seq != null && { q, at: match.seq };
  return runHref(run, "trajectory", { agent, task, repeat, verdicts, k, list, ...hit, ...more });
}

function filtersOf(list = "") {
  return Object.fromEntries(new URLSearchParams(list.split(/\?(.*)/s)[1]));
}

// placeInList takes a visit to an attempt, and gives {position, total, previous, next, back}. position counts from 1, and
// the last three are addresses, of which previous and next may be null. It gives null if the attempt was not reached from
// a list, or is no longer in it. It may take seconds, so nothing should wait for it.
export async function placeInList(visit) {
  const run = visit.parts[1];
  const { agent, task, repeat, list } = visit.state;
  if (!list) return null;
  const tab = list.split("?")[0];
  const filters = filtersOf(list);
  const place =
    tab !== "tasks" && isSearch(filters)
      ? await placeInSearch(visit, run, filters)
      : await visit.get(runPath(run, "place", { ...filters, tab, of_agent: agent, of_task: task, of_repeat: repeat }));
  if (!place) return null;
  const hrefOf = (attempt) => (attempt ? attemptHref(run, attempt, list) : null);
  const from = place.row - (place.row % (tab === "tasks" ? gridPageSize : listPageSize));
  const back = runHref(run, tab, { ...filters, from: from || null });
  return { ...place, previous: hrefOf(place.previous), next: hrefOf(place.next), back };
}

async function placeInSearch(visit, run, filters) {
  const { agent, task, repeat } = visit.state;
  const listing = await finishedSearch(visit, run, filters);
  const begun = listing.attempts.filter((a) => a.status !== "pending");
  const at = begun.findIndex((a) => a.agent === agent && a.task === task && String(a.repeat) === repeat);
  const row = listing.attempts.indexOf(begun[at]);
  return at < 0 ? null : { position: at + 1, total: begun.length, row, previous: begun[at - 1], next: begun[at + 1] };
}
