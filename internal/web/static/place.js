// Links from a list to its attempts, and the way on from an attempt through that list. The list is named in the attempt's
// address, so the way on survives a reload and can be shared.
import { query, runHref, runPath } from "./route.js";

// listName names the list that a visit shows. fixed holds the filters that its tab adds to those in the address.
export function listName(visit, fixed = {}) {
  return visit.parts[2] + query({ ...visit.state, ...fixed, from: null });
}

// attemptHref leads to an attempt, as one of a list. more holds other choices for the attempt's page.
export function attemptHref(run, { agent, task, repeat }, list, more = {}) {
  const { verdicts, k } = filtersOf(list);
  return runHref(run, "trajectory", { agent, task, repeat, verdicts, k, list, ...more });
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
  const place = await visit.get(runPath(run, "place", { agent, task, repeat, list: String(new URLSearchParams(filters)) }));
  if (!place) return null;
  const hrefOf = (attempt) => attempt && attemptHref(run, attempt, list);
  return { ...place, previous: hrefOf(place.previous), next: hrefOf(place.next), back: runHref(run, tab, filters) };
}
