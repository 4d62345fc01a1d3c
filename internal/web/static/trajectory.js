// One attempt: its events a page at a time, live while it runs, beside its verdict.
import { fill, h, searchBox } from "./dom.js";
import { badge, number } from "./format.js";
import { runHref, runPath, showError, whenChanged } from "./route.js";
import { copyLink } from "./keys.js";
import { mark } from "./grid.js";
import { previousPages, turnPage } from "./attempts.js";
import { placeInList } from "./place.js";
import { Timeline } from "./timeline.js";
import { forksCard, parentLink } from "./fork.js";
import { reviewCard, verdictCards } from "./verdict.js";

const pageSize = 500;
// The first screen is drawn from this many, and the rest of the page follows.
const firstScreen = 60;
// How often, in milliseconds, an attempt that has ended is read again for a resume or for forks.
const idleInterval = 2000;
const kinds = [
  ["", "All"],
  ["talk", "Talk"],
  ["tools", "Tools"],
  ["network", "Requests"],
  ["pictures", "Screenshots"],
  ["changes", "Changes"],
  ["artifacts", "Artifacts"],
  ["checks", "Checks"],
];

export async function trajectoryView(visit) {
  const run = visit.parts[1],
    { agent, task, repeat, verdicts } = visit.state,
    key = { agent, task, repeat };
  const events = new EventPage(visit, run, key);
  const head = h(".title"),
    verdict = h(".column"),
    forks = h(".column"),
    review = h("div");
  const drawForks = whenChanged(({ runs }) => fill(forks, forksCard(visit, run, events.attempt, runs)));
  async function loadForks() {
    drawForks({ runs: await visit.get(runPath(run, "forks", key)), status: events.attempt.status });
  }
  const drawReview = whenChanged((a) => fill(review, a && reviewCard(visit, run, a, loadAttempt)));
  let place, siblings;
  const draw = whenChanged((cell) => {
    siblings = cell;
    const attempt = events.attempt;
    fill(head, heading(run, attempt, cell, verdicts, place));
    fill(verdict, verdictCards(visit, attempt));
    drawReview(attempt.status !== "running" && { ...key, unsafe: attempt.unsafe, reviews: attempt.reviews });
  });
  async function loadAttempt() {
    const list = (filter) =>
      visit.get(runPath(run, "attempts", { agent, task, verdicts, ...filter })).then((page) => page.attempts);
    const cell = await list({}),
      wanted = (a) => a.agent === agent && a.task === task && String(a.repeat) === repeat && a.status !== "pending";
    events.attempt = cell.find(wanted) ?? (await list({ repeat })).find(wanted);
    if (!events.attempt) throw new Error("This run has no such attempt.");
    draw(cell);
  }
  const unsettled = () => events.attempt.status === "running" || Boolean(events.attempt.awaits_verdict);

  await loadAttempt();
  placeInList(visit).then((found) => {
    place = found;
    fill(head, heading(run, events.attempt, siblings, verdicts, place));
  }, showError);
  await Promise.all([events.restart(), loadForks()]);
  // An invalid attempt may yet be resumed.
  const mayChange = () => unsettled() || events.attempt.status === "invalid";
  if (mayChange()) {
    // The attempt is read first, so that the last reading of events comes after its end.
    visit.poll(
      async () => {
        await loadAttempt();
        await events.follow();
        return mayChange();
      },
      () => (unsettled() ? 500 : idleInterval),
    );
  }
  visit.poll(loadForks, () => idleInterval);
  return {
    title: `${task} · ${agent}`,
    content: [head, h(".attempt", h(".events", toolbar(visit, events), events.element), h("aside", verdict, forks, review))],
    shown: () => events.fillAndReveal().catch(showError),
  };
}

function heading(run, attempt, cell, verdicts, place) {
  const hrefOf = (a) => runHref(run, "trajectory", { agent: a.agent, task: a.task, repeat: a.repeat, verdicts });
  const hrefs = cell.map(hrefOf),
    at = hrefs.indexOf(hrefOf(attempt));
  const step = (text, key, href) =>
    h(
      "button",
      { disabled: !href, "data-key": key, title: `${text} attempt (${key})`, onclick: () => (location.hash = href) },
      text,
    );
  return [
    h("a.back", { href: place?.back ?? runHref(run, "results", { verdicts }) }, place ? "‹ List" : "‹ Run"),
    h("h1", attempt.task),
    badge(attempt.outcome),
    h("span.muted", `${attempt.agent} · repeat ${attempt.repeat}`),
    h(
      ".marks",
      cell.map((a) => h(a.repeat === attempt.repeat ? "span.here" : "span", mark(a, hrefOf(a)))),
    ),
    attempt.parent && parentLink(attempt.parent),
    h(
      ".actions",
      step("Previous", "p", place ? place.previous : hrefs[at - 1]),
      place && h("span.position.muted", `${number(place.position)} of ${number(place.total)}`),
      step("Next", "n", place ? place.next : hrefs[at + 1]),
      h("button", { onclick: copyLink, title: "Copy a link to this place (c)" }, "Copy link"),
    ),
  ];
}

function toolbar(visit, events) {
  const search = searchBox("Search this trajectory", visit.state.q, (q) => {
    visit.remember({ q, from: null, at: null });
    events
      .restart()
      .then(() => events.fillAndReveal())
      .catch(showError);
  });
  const pick = (kind) => (e) => {
    e.preventDefault();
    visit.go({ kind, from: null, at: null });
  };
  return h(
    ".toolbar",
    search,
    h(
      ".segments",
      kinds.map(([kind, name]) =>
        h(
          kind === (visit.state.kind ?? "") ? "a.current" : "a",
          { href: visit.href({ kind, from: null, at: null }), onclick: pick(kind) },
          name,
        ),
      ),
    ),
    h(
      "button",
      { "data-key": "e", title: "Expand or fold all output (e)", onclick: () => events.element.classList.toggle("expanded") },
      "Expand",
    ),
  );
}

// EventPage holds up to a page of the events that match the address.
class EventPage {
  element = h("div");
  #footer = h(".pager");
  // A resume supersedes events on earlier pages too, so resumes are looked for apart from the page.
  #resumes = { found: 0, last: -1, next: 0 };

  constructor(visit, run, key) {
    Object.assign(this, { visit, run, key });
  }

  get #filtered() {
    return Boolean(this.visit.state.q || this.visit.state.kind);
  }

  async restart() {
    const { from, at } = this.visit.state;
    this.first = Number(from ?? (this.#filtered ? 0 : at - (at % pageSize))) || 0;
    this.page = {
      timeline: new Timeline(this.visit, this.run, this.key, this.attempt, this.#filtered),
      next: this.first,
      more: true,
    };
    const page = this.page;
    await this.#findResumes();
    await this.#fetch(firstScreen);
    if (page === this.page) fill(this.element, page.timeline.element, this.#footer);
  }

  async fillAndReveal() {
    const page = this.page;
    await this.#fill();
    if (page === this.page && this.visit.state.at != null) page.timeline.reveal(Number(this.visit.state.at));
  }

  async #fill() {
    const page = this.page;
    while (page === this.page && page.more && page.timeline.size < pageSize) {
      await this.#fetch(pageSize - page.timeline.size);
    }
  }

  // follow adds what a running attempt has done since. A reader at the bottom stays there.
  async follow() {
    const atBottom = scrollY > 0 && innerHeight + scrollY > document.documentElement.scrollHeight - 60;
    const page = this.page,
      before = page.next;
    if (page.timeline.size >= pageSize && page.next < this.attempt.events && atBottom) {
      this.visit.remember({ from: page.next, at: null });
      await this.restart();
    }
    this.page.more = this.page.timeline.size < pageSize || this.page.next < this.attempt.events;
    await this.#findResumes();
    await this.#fill();
    this.#markSuperseded();
    this.#drawFooter();
    if (atBottom && this.page.next > before) this.#footer.scrollIntoView({ block: "end" });
  }

  async #findResumes() {
    const resumes = this.#resumes;
    let more = true;
    while (more && resumes.found < (this.attempt.resumes ?? 0)) {
      const reply = await this.visit.get(runPath(this.run, "events", { ...this.key, kind: "resumes", from: resumes.next }));
      for (const { event } of reply.events) Object.assign(resumes, { found: event.number, last: event.seq });
      resumes.next = reply.next;
      more = reply.more;
    }
  }

  #markSuperseded() {
    this.page.timeline.markSuperseded(this.#resumes.last, this.attempt.status);
  }

  async #fetch(limit) {
    const page = this.page,
      from = page.next,
      { q, kind } = this.visit.state;
    const reply = await this.visit.get(runPath(this.run, "events", { ...this.key, q, kind, from, limit }));
    // A new search, or another fetch of the same events, got here first.
    if (page !== this.page || from !== page.next) return;
    Object.assign(page, { next: reply.next, more: reply.more });
    page.timeline.add(reply.events);
    this.#markSuperseded();
    this.#drawFooter();
  }

  #drawFooter() {
    const { visit, first, page } = this,
      total = Math.max(this.attempt.events ?? 0, page.next);
    const full = page.more && page.timeline.size >= pageSize,
      paged = first > 0 || full;
    const button = (text, key, enabled, onclick) =>
      h("button", { disabled: !enabled, hidden: !paged, "data-key": key, onclick }, text);
    const jump = (at) => () => {
      const target = { q: null, kind: null, from: null, at };
      if (visit.href(target) === location.hash) page.timeline.reveal(at);
      else visit.go(target);
    };
    const place = this.#filtered
      ? `${number(page.timeline.size)} matching in events ${number(first)}–${number(Math.max(page.next - 1, first))} of ${number(total)}`
      : paged
        ? `Events ${number(first)}–${number(page.next - 1)} of ${number(total)}`
        : `${number(total)} events`;
    const turn = (to) => () => {
      visit.remember({ at: null });
      to();
    };
    fill(
      this.#footer,
      button("Start", "g", true, jump(0)),
      button(
        "Previous",
        "[",
        first > 0,
        turn(() => visit.go({ from: this.#filtered ? previousPages.get(visit.href({})) : Math.max(first - pageSize, 0) })),
      ),
      h("span.muted", place, this.attempt.status === "running" && h("span.badge.running", "live")),
      button(
        "Next",
        "]",
        full,
        turn(() => turnPage(visit, page.next)),
      ),
      button("End", "G", true, jump(total - 1)),
    );
    this.#footer.classList.toggle("docked", paged);
  }
}
