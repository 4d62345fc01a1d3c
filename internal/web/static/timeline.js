// Lays events out in order, under their turns, with each tool's output inside its call.
import { fill, h } from "./dom.js";
import { duration } from "./format.js";
import { runPath, showError } from "./route.js";
import { drawEvent } from "./events.js";
import { forkControl, lacksRecord } from "./fork.js";
import { maxMarks } from "./text.js";

export class Timeline {
  element = h(".timeline");
  #turn = 0;
  // By sequence number, in order: each event's {view, nested, row}.
  #entries = new Map();
  #calls = new Map();

  // A timeline reads its pane's visit, run, key, attempt, words, citations and lastResume as they are at the time.
  constructor(pane) {
    this.pane = pane;
  }

  get size() {
    return this.#entries.size;
  }

  get firstSeq() {
    return this.#entries.keys().next().value;
  }

  add(views) {
    for (const view of views) {
      const event = view.event,
        call = ["tool_result", "assessment"].includes(event.type) && this.#calls.get(`${event.thread}/${event.call_id}`);
      if (event.turn !== this.#turn && event.type !== "resume")
        this.element.append(h(".turn", event.turn > 0 ? `Turn ${event.turn}` : "After the agent stopped"));
      this.#turn = event.type === "resume" ? 0 : event.turn;
      // The result of a call that runs again belongs below the mark of the resume.
      if (event.type === "resume") this.#calls.clear();
      const entry = { view, nested: Boolean(call) };
      entry.row = this.#draw(entry, (id, element) => this.#calls.set(id, element));
      this.#entries.set(event.seq, entry);
      (call || this.element).append(entry.row);
    }
  }

  // keepLast drops the oldest events, each with those that are drawn inside it.
  keepLast(size) {
    while (this.size > size) {
      const oldest = this.element.firstElementChild;
      for (const row of [oldest, ...oldest.querySelectorAll(".event")]) this.#entries.delete(Number(row.dataset.seq));
      oldest.remove();
    }
    for (const [id, call] of this.#calls) {
      if (!this.element.contains(call)) this.#calls.delete(id);
    }
  }

  has(seq) {
    return this.#entries.has(seq);
  }

  // nearest returns the row of an event or, since not every event is drawn, that of the next one or else the last.
  nearest(seq) {
    const all = [...this.#entries.values()];
    return (all.find((entry) => entry.view.event.seq >= seq) ?? all.at(-1))?.row;
  }

  // marksOf returns the hits that are marked in an event, after fetching any part of it that was left out.
  async marksOf(seq) {
    const entry = this.#entries.get(seq);
    if (!entry) return [];
    if (entry.view.clipped) await this.#fetchWhole(entry, false);
    return [...entry.row.querySelectorAll("mark")].filter((mark) => mark.closest(".event") === entry.row);
  }

  // markAgain draws the events that hold the pane's words, or that held the words before.
  markAgain(holdsWords) {
    for (const [seq, entry] of this.#entries) {
      const isStale = entry.words !== this.pane.words && (entry.hasMarks || holdsWords(seq));
      if (isStale) this.#redraw(entry);
    }
  }

  // annotate shows what has been learnt about the events since they were drawn.
  annotate() {
    for (const entry of this.#entries.values()) this.#annotate(entry, entry.row);
  }

  #annotate(entry, row) {
    const { attempt, citations, lastResume } = this.pane;
    const { event, provisional } = entry.view;
    const cited = citations.get(event.seq) ?? [];
    const beforeResume = Boolean(provisional) && event.seq <= lastResume;
    // An invalid attempt keeps what was found at its cuts.
    const superseded = beforeResume && attempt.status !== "invalid";
    const tags = beforeResume ? [{ text: superseded ? "superseded" : "before a resume", tone: "paused" }, ...cited] : cited;
    row.classList.toggle("superseded", superseded);
    for (const style of ["cause", "quoted"]) {
      row.classList.toggle(
        style,
        cited.some((tag) => tag.style === style),
      );
    }
    const holder = row.querySelector(".citations");
    if (holder.textContent !== tags.map((tag) => tag.text).join(""))
      fill(
        holder,
        tags.map((tag) => h(`span.badge.${tag.tone}`, tag.text)),
      );
  }

  #draw(entry, registerCall) {
    const { visit, run, key, attempt, words, explainCheck } = this.pane;
    const { view, nested } = entry;
    const event = view.event;
    const context = {
      nested,
      words,
      marksLeft: maxMarks,
      explainCheck,
      pictureURL: (index) => runPath(run, "picture", { ...key, seq: event.seq, index }),
      artifactURL: () => runPath(run, "artifact", { ...key, seq: event.seq }),
      registerCall: (call, element) => registerCall(`${event.thread}/${call.id}`, element),
    };
    const { kind, title, body } = drawEvent(event, context);
    Object.assign(entry, { words, hasMarks: context.marksLeft < maxMarks });
    const canFork = event.type === "message" && event.step > 0 && !key.blind && !lacksRecord(attempt);
    const fork = canFork ? forkControl(visit, run, attempt, event.step, "Fork after this step") : {};
    const fetchButton = (text, raw, title) =>
      h("button.more", { title, onclick: () => this.#showWhole(entry, raw).catch(showError) }, text);
    const row = h(
      `article.event.${kind}.${event.thread && !nested ? "threaded" : ""}`,
      { tabindex: -1, "data-row": true, "data-seq": event.seq, onfocus: () => visit.remember({ at: event.seq }) },
      h(
        "header",
        event.thread && !nested && h("span.chip", event.thread),
        title,
        h("span.citations"),
        view.cleaned && fetchButton("Show raw text", true, "Terminal codes and repeats of a progress bar were taken out"),
        view.raw && fetchButton("Show readable text", false),
        fork.button,
        this.#placeLink(event),
      ),
      fork.panel,
      body,
      view.clipped && fetchButton("Load all of this event", false),
    );
    this.#annotate(entry, row);
    return row;
  }

  #placeLink(event) {
    const started = this.pane.attempt.started;
    const elapsed = started && `${duration(Math.max(new Date(event.time) - new Date(started), 0) / 1000)} · `;
    return this.pane.linkTo(event.seq, "a.place", [elapsed, `#${event.seq}`]);
  }

  // redraw keeps the events that are drawn inside this one's calls.
  #redraw(entry) {
    const old = entry.row;
    const oldCalls = [...old.querySelectorAll(".call")];
    const hadFocus = old.contains(document.activeElement);
    entry.row = this.#draw(entry, () => {});
    const calls = entry.row.querySelectorAll(".call");
    oldCalls.forEach((call, i) => calls[i].append(...call.querySelectorAll(".event")));
    for (const [id, call] of this.#calls) {
      if (oldCalls.includes(call)) this.#calls.set(id, calls[oldCalls.indexOf(call)]);
    }
    entry.row.classList.toggle("expanded", old.classList.contains("expanded"));
    old.replaceWith(entry.row);
    if (hadFocus) entry.row.focus({ preventScroll: true });
  }

  async #fetchWhole(entry, raw) {
    const { visit, run, key } = this.pane;
    entry.view = await visit.get(runPath(run, "event", { ...key, seq: entry.view.event.seq, raw: raw ? 1 : null }));
    this.#redraw(entry);
  }

  async #showWhole(entry, raw) {
    await this.#fetchWhole(entry, raw);
    entry.row.classList.add("expanded");
  }
}
