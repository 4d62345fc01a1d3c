// Lays events out in order, under their turns, with each tool's output inside its call.
import { h } from "./dom.js";
import { duration } from "./format.js";
import { runPath, showError } from "./route.js";
import { drawEvent } from "./events.js";
import { forkControl, lacksRecord } from "./fork.js";

export class Timeline {
  element = h(".timeline");
  size = 0;
  #turn = 0;
  #rows = new Map();
  #calls = new Map();
  // By sequence number, the badge of each event that a later resume would supersede.
  #provisional = new Map();

  constructor(visit, run, key, attempt, filtered) {
    Object.assign(this, { visit, run, key, attempt, started: new Date(attempt.started), filtered });
  }

  // markSuperseded takes the sequence number of the last resume. An invalid attempt keeps what was found at its cuts.
  markSuperseded(lastResume, status) {
    for (const [seq, badge] of this.#provisional) {
      badge.hidden = seq > lastResume;
      badge.textContent = status === "invalid" ? "before a resume" : "superseded";
      this.#rows.get(seq).classList.toggle("superseded", !badge.hidden && status !== "invalid");
    }
  }

  add(views) {
    for (const view of views) {
      const event = view.event,
        call = event.type === "tool_result" && this.#calls.get(`${event.thread}/${event.call_id}`);
      if (event.turn !== this.#turn && event.type !== "resume")
        this.element.append(h(".turn", event.turn > 0 ? `Turn ${event.turn}` : "After the agent stopped"));
      this.#turn = event.type === "resume" ? 0 : event.turn;
      // The result of a call that runs again belongs below the mark of the resume.
      if (event.type === "resume") this.#calls.clear();
      (call || this.element).append(this.#row(view, Boolean(call)));
    }
    this.size += views.length;
  }

  reveal(seq) {
    const row = this.#rows.get(seq);
    row?.focus({ preventScroll: true });
    row?.scrollIntoView({ block: "center" });
  }

  #row({ event, clipped, provisional }, nested) {
    const { kind, title, body } = drawEvent(event, {
      nested,
      words: this.visit.state.q,
      pictureURL: (index) => runPath(this.run, "picture", { ...this.key, seq: event.seq, index }),
      artifactURL: () => runPath(this.run, "artifact", { ...this.key, seq: event.seq }),
      registerCall: (call, element) => this.#calls.set(`${event.thread}/${call.id}`, element),
    });
    const place = this.visit.href({ q: null, kind: null, from: null, at: event.seq });
    if (provisional && !this.#provisional.has(event.seq)) this.#provisional.set(event.seq, h("span.badge.paused", { hidden: true }));
    const canFork = event.type === "message" && event.step > 0 && !lacksRecord(this.attempt);
    const fork = canFork ? forkControl(this.visit, this.run, this.attempt, event.step, "Fork after this step") : {};
    const row = h(
      `article.event.${kind}.${event.thread && !nested ? "threaded" : ""}`,
      { tabindex: -1, "data-row": true, "data-seq": event.seq },
      h(
        "header",
        event.thread && !nested && h("span.chip", event.thread),
        title,
        this.#provisional.get(event.seq),
        fork.button,
        h(
          "a.place",
          { href: place, title: this.filtered ? "Show this event among the others" : "Link to this event" },
          `${duration(Math.max(new Date(event.time) - this.started, 0) / 1000)} · #${event.seq}`,
        ),
      ),
      fork.panel,
      body,
      clipped &&
        h("button.more", { onclick: () => this.#loadWhole(row, event.seq, nested).catch(showError) }, "Load all of this event"),
    );
    row.addEventListener("focus", () => this.visit.remember({ at: event.seq }));
    this.#rows.set(event.seq, row);
    return row;
  }

  async #loadWhole(row, seq, nested) {
    const whole = this.#row(await this.visit.get(runPath(this.run, "event", { ...this.key, seq })), nested);
    // Its calls keep the output that they had.
    const calls = whole.querySelectorAll(".call");
    row.querySelectorAll(".call").forEach((call, i) => calls[i].append(...call.querySelectorAll(".event")));
    whole.classList.add("expanded");
    whole.classList.toggle("superseded", row.classList.contains("superseded"));
    row.replaceWith(whole);
  }
}
