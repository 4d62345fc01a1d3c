// An attempt's events with their controls: paging, filtering by kind, searching and following. It changes what it shows
// in place, and keeps the address in step, so nothing beside it is drawn again.
import { fill, h } from "./dom.js";
import { patch } from "./patch.js";
import { runPath, showError } from "./route.js";
import { inPlace, kinds, pager, toolbar } from "./eventbars.js";
import { EventWindow, pageSize } from "./eventwindow.js";
import { Hits } from "./hits.js";
import { uncover } from "./text.js";

// The first screen is drawn from this many events, and the rest of the page follows.
const firstScreen = 60;
// A reader who is within this many pixels of the last event is at the end.
const nearEnd = 60;

export class EventPane {
  #toolbar = h(".toolbar");
  #holder = h("div");
  #pager = h(".pager");
  element = h(".events", this.#toolbar, h("div", this.#holder, this.#pager));

  window = null;
  hits = null;
  following = false;
  // By sequence number, the tags {text, tone, style} of each event that a check or a scan points to.
  citations = new Map();
  // If set, each check's event has a button that calls it with the check's name.
  explainCheck = null;
  // A resume supersedes events on earlier pages too, so resumes are looked for apart from the window.
  lastResume = -1;
  #resumes = { found: 0, next: 0 };
  // Where the pages before this one began. A filtered page can begin anywhere.
  #earlierPages = [];
  // The window that was asked for last. It goes on screen when it has loaded.
  #wanted = null;

  // Every field of key goes with each request. Of the attempt, only its key, status, events and resumes are needed.
  constructor(visit, run, key, attempt) {
    Object.assign(this, { visit, run, key, attempt });
    this.kind = kinds.has(visit.state.kind) ? visit.state.kind : "";
    this.words = visit.state.q?.trim() ?? "";
  }

  get total() {
    return Math.max(this.attempt.events ?? 0, this.window?.next ?? 0);
  }

  get hasNextPage() {
    return this.window.isFull && this.window.next < this.total;
  }

  get isPaged() {
    // The controls are there from the first screen on, before the page is full.
    const isLong = !this.kind && this.total > pageSize && this.window.next < this.total;
    return this.window.first > 0 || this.hasNextPage || isLong;
  }

  // load fetches the first screen, and shown does the rest once that is in the document.
  async load() {
    const at = this.#numberInAddress("at");
    const from = this.#numberInAddress("from");
    const fromCovers = from != null && (at == null || this.kind || (at >= from && at < from + pageSize));
    const startsWithAll = Boolean(history.state?.step);
    await this.#findResumes();
    // A reader who comes back is put where they were, which may be anywhere on the page.
    await this.#open(fromCovers ? from : this.#pageOf(at ?? 0), startsWithAll ? pageSize : firstScreen);
  }

  async shown(restored) {
    this.#watchScrolling();
    const at = this.#numberInAddress("at");
    await this.window.fill();
    this.#drawBars();
    if (at != null && !restored) await this.#showEvent(at);
    await this.#findHits(at ?? this.window.first, at != null);
  }

  // update takes a newer record of the attempt, and adds what the attempt has done since.
  async update(attempt) {
    const changed = ["events", "status", "resumes"].some((field) => attempt[field] !== this.attempt[field]);
    const isBehind = this.window.next < attempt.events && (this.following || !this.window.isFull);
    this.attempt = attempt;
    if (!changed && !isBehind) return;
    await this.#findResumes();
    const last = this.window.next;
    await this.#catchUp();
    // A scroll is reported a frame late, so scrolling for nothing new could undo that of a reader who has just left the end.
    if (this.window.next !== last) this.#keepUp();
    this.window.timeline.annotate();
    await this.#loadHits(this.hits);
  }

  cite(citations) {
    this.citations = citations;
    this.window?.timeline.annotate();
  }

  // linkTo makes a link that shows an event among all the others.
  linkTo(seq, selector, text) {
    const href = this.visit.href({ q: null, kind: null, from: null, at: seq });
    return h(selector, { href, title: `Show event ${seq}`, onclick: inPlace(() => this.show(seq)) }, text);
  }

  async show(seq) {
    this.following = false;
    const wasFiltered = this.kind !== "";
    if (wasFiltered) {
      this.#setKind("");
      await this.#open(this.#pageOf(seq));
    }
    await this.#showEvent(seq);
    if (wasFiltered) await this.#findHits();
  }

  async showEnd() {
    await this.show(Math.max(this.total - 1, 0));
    if (this.attempt.status === "running") await this.setFollowing(true);
  }

  async pickKind(kind) {
    this.#setKind(kind);
    await this.#turnTo(0);
    await this.#findHits(0);
  }

  turnOn() {
    this.#earlierPages.push(this.window.first);
    return this.#turnTo(this.window.next);
  }

  turnBack() {
    const first = this.window.first;
    const earlier = this.#earlierPages.filter((start) => start < first).at(-1) ?? 0;
    return this.#turnTo(this.kind ? earlier : Math.max(first - pageSize, 0));
  }

  async search(words) {
    if (words === this.words) return;
    this.words = words;
    this.visit.remember({ q: words });
    await this.#findHits(0);
  }

  stepHit(by) {
    return this.#showHit(this.hits, this.hits.neighbour(by));
  }

  async setFollowing(following) {
    this.following = following;
    await this.#catchUp();
    this.#keepUp();
  }

  // An address may have been edited, or may be of a longer attempt.
  #numberInAddress(name) {
    const text = this.visit.state[name];
    return /^\d+$/.test(text) ? Math.min(Number(text), Math.max(this.total - 1, 0)) : null;
  }

  #pageOf(seq) {
    return this.kind ? seq : seq - (seq % pageSize);
  }

  #setKind(kind) {
    this.kind = kind;
    this.#earlierPages = [];
    this.visit.remember({ kind });
  }

  // open returns false if another window was asked for meanwhile.
  async #open(first, size) {
    const loading = new EventWindow(this, first, this.kind);
    this.#wanted = loading;
    await loading.fill(size);
    if (this.#wanted !== loading) return false;
    this.window = loading;
    this.visit.remember({ from: first || null });
    fill(this.#holder, loading.timeline.element);
    loading.timeline.annotate();
    this.#drawBars();
    return true;
  }

  async #turnTo(first) {
    this.following = false;
    this.visit.remember({ at: null });
    const opened = await this.#open(first);
    if (opened && this.element.getBoundingClientRect().top < 0) this.element.scrollIntoView();
  }

  // cover returns whether the event is in the window, after moving the window if need be.
  async #cover(seq) {
    if (this.window.covers(seq) && this.window === this.#wanted) return true;
    return this.#open(this.#pageOf(seq));
  }

  async #showEvent(seq) {
    if (!(await this.#cover(seq))) return;
    const row = this.window.timeline.nearest(seq);
    row?.focus({ preventScroll: true });
    row?.scrollIntoView({ block: row.offsetHeight > innerHeight / 2 ? "start" : "center" });
    this.#drawBars();
  }

  // findHits starts a search. Given an event, it shows the first hit from there on, or with exactly only one in that event.
  async #findHits(from, exactly) {
    const hits = this.words ? new Hits(this, this.words, this.kind) : null;
    this.hits = hits;
    this.window.timeline.markAgain(() => false);
    this.#drawBars();
    await this.#loadHits(hits, async () => {
      const hit = from != null && !hits.current && hits.firstFrom(from);
      if (hit && (!exactly || hit.seq === from)) await this.#showHit(hits, hit);
    });
  }

  async #loadHits(hits, afterEach) {
    while (hits && hits === this.hits) {
      await hits.loadMore();
      if (hits !== this.hits) return;
      this.window.timeline.markAgain((seq) => hits.has(seq));
      this.#drawBars();
      await afterEach?.();
      if (hits.complete) return;
    }
  }

  async #showHit(hits, hit) {
    this.following = false;
    // The position moves at once, so that a second key press goes on from this hit while it loads.
    hits.current = hit;
    const isStillWanted = () => hits === this.hits && hits.current === hit;
    if (!(await this.#cover(hit.seq)) || !isStillWanted()) return;
    const timeline = this.window.timeline;
    timeline.markAgain((seq) => hits.has(seq));
    const marks = await timeline.marksOf(hit.seq);
    if (!isStillWanted()) return;
    hits.arriveAt(hit, marks.length);
    const row = timeline.nearest(hit.seq);
    const mark = marks[hits.current.index];
    this.element.querySelector("mark.current")?.classList.remove("current");
    if (mark) {
      mark.classList.add("current");
      uncover(mark);
    }
    if (!document.activeElement.matches("input, textarea, button")) row.focus({ preventScroll: true });
    (mark ?? row).scrollIntoView({ block: "center" });
    this.visit.remember({ at: hit.seq });
    this.#drawBars();
  }

  async #catchUp() {
    const loading = this.window;
    loading.more = true;
    if (this.following && !this.kind && this.total - loading.next > pageSize) {
      await this.#open(this.total - pageSize);
    } else if (this.following) {
      while (loading.more && this.following && loading === this.window) await loading.slide();
      this.visit.remember({ from: this.window.first || null, at: null });
    } else {
      await loading.fill();
    }
    this.#drawBars();
  }

  #keepUp() {
    if (this.following) scrollBy(0, this.#distanceToEnd());
  }

  #distanceToEnd() {
    return this.element.getBoundingClientRect().bottom - innerHeight;
  }

  // Scrolling down to the last event starts following, and scrolling up stops it. A page that grows or shrinks does neither.
  #watchScrolling() {
    let lastTop = scrollY;
    const onscroll = () => {
      const atEnd = this.#distanceToEnd() < nearEnd;
      const isLatest = this.attempt.status === "running" && !this.hasNextPage;
      const following = this.following ? atEnd || scrollY >= lastTop : atEnd && isLatest && scrollY > lastTop;
      lastTop = scrollY;
      if (following !== this.following) this.setFollowing(following).catch(showError);
    };
    addEventListener("scroll", onscroll, { signal: this.visit.signal });
  }

  async #findResumes() {
    const resumes = this.#resumes;
    let more = true;
    while (more && resumes.found < (this.attempt.resumes ?? 0)) {
      const reply = await this.visit.get(runPath(this.run, "events", { ...this.key, kind: "resumes", from: resumes.next }));
      for (const { event } of reply.events) {
        resumes.found = event.number;
        this.lastResume = event.seq;
      }
      resumes.next = reply.next;
      more = reply.more;
    }
  }

  #drawBars() {
    patch(this.#toolbar, toolbar(this));
    patch(this.#pager, pager(this));
    this.#pager.classList.toggle("docked", this.isPaged || this.attempt.status === "running");
  }
}
