// Reads a list of attempts as the server sends it: one page and then the total, or the matches of a search as they are found.
import { explain, runPath, showError } from "./route.js";

export const listPageSize = 100;
// A search that took less than this many milliseconds is repeated when the run changes. A slower one waits to be asked.
const quickSearch = 1000;

export function isSearch(filters) {
  return Boolean(filters.q?.trim() || filters.where?.trim());
}

export class Listing {
  attempts = [];
  undecided = [];
  // These are as in the server's last line: total, total_undecided, searched, records_only, figure, done and error.
  totals = { total: 0, total_undecided: 0, searched: 0 };
  stopped = false;
  #stopper = new AbortController();

  // revision is that of the run when the reading began.
  constructor(run, filters, revision) {
    const parameters = { ...filters, limit: listPageSize, ...(isSearch(filters) && { from: null }) };
    // Sorting gives equal lists equal paths.
    this.path = runPath(run, "list", Object.fromEntries(Object.entries(parameters).sort()));
    this.revision = revision;
  }

  get reading() {
    return !this.totals.done && !this.totals.error && !this.stopped;
  }

  get isQuick() {
    return this.totals.done && this.took < quickSearch;
  }

  stop() {
    this.stopped = true;
    this.#stopper.abort();
  }

  // read calls onUpdate after each piece of the reply. Leaving the visit ends it, on the server too, and throws.
  async read(visit, onUpdate = () => {}) {
    const began = performance.now();
    try {
      const response = await fetch(this.path, { signal: AbortSignal.any([visit.signal, this.#stopper.signal]) });
      if (!response.ok) throw new Error((await response.text()).trim());
      for await (const lines of linesOf(response)) {
        for (const line of lines) this.#add(JSON.parse(line));
        onUpdate();
      }
      if (this.reading) throw new Error("The reply was cut off.");
    } catch (error) {
      visit.signal.throwIfAborted();
      if (!this.stopped) this.totals.error = explain(error);
    }
    this.took = performance.now() - began;
    onUpdate();
    return this;
  }

  #add({ attempts = [], undecided = [], ...totals }) {
    this.attempts.push(...attempts);
    this.undecided.push(...undecided);
    this.totals = totals;
  }
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (true) {
    const { value, done } = await reader.read();
    if (done) return;
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    if (lines.length > 0) yield lines;
  }
}

// The latest search that ran to its end or was stopped. Opening a match and coming back does not search again.
let keptSearch;

function keptSearchLike(listing) {
  return keptSearch?.path === listing.path ? keptSearch : null;
}

async function readSearch(visit, listing, onUpdate) {
  await listing.read(visit, onUpdate);
  if (!listing.totals.error) keptSearch = listing;
  return listing;
}

// shown holds the listing that each visit has on screen, and searches the promise of the last search that it began.
const shown = new WeakMap();
const searches = new WeakMap();

// loadListing returns a function that gives the listing to draw. At first it returns as soon as there is something to draw.
// When the run has changed, it reads the new listing whole before putting it in place of the old, so that nothing flickers.
export async function loadListing(visit, run, filters) {
  const load = isSearch(filters) ? loadSearch : loadPage;
  await load(visit, new Listing(run.id, filters, run.revision));
  return () => shown.get(visit);
}

async function loadPage(visit, fresh) {
  await (shown.has(visit) ? fresh.read(visit) : readFirstPage(visit, fresh));
  if (fresh.totals.error) throw new Error(fresh.totals.error);
  shown.set(visit, fresh);
}

function readFirstPage(visit, listing) {
  return new Promise((resolve, reject) => {
    const onUpdate = () => {
      resolve();
      visit.redraw();
    };
    listing.read(visit, onUpdate).catch(reject);
  });
}

async function loadSearch(visit, fresh) {
  // Whether a search is quick enough to repeat is known only at its end.
  await searches.get(visit);
  const old = shown.get(visit) ?? keptSearchLike(fresh);
  if (!old) return startSearch(visit, fresh);
  const repeat = old.isQuick && old.revision !== fresh.revision;
  shown.set(visit, repeat ? await readSearch(visit, fresh) : old);
}

// startSearch puts a listing on screen, to be filled as its matches come.
export function startSearch(visit, listing) {
  shown.set(visit, listing);
  // Matches can come faster than the screen can show them.
  let frame;
  const redraw = () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(() => visit.redraw());
  };
  redraw();
  searches.set(visit, readSearch(visit, listing, redraw).catch(showError));
}

// finishedSearch gives the search that the reader last saw, if it is this one, and otherwise searches.
export async function finishedSearch(visit, name, filters) {
  const run = await visit.get(runPath(name));
  const fresh = new Listing(run.id, filters, run.revision);
  return keptSearchLike(fresh) ?? readSearch(visit, fresh);
}
