// The places in a whole trajectory that hold a text, and the reader's position among them.
import { number } from "./format.js";
import { runPath } from "./route.js";
import { maxMarks } from "./text.js";

export class Hits {
  // By sequence number, in order: how often each event holds the text.
  #counts = new Map();
  #next = 0;
  complete = false;
  // The hit on screen, as {seq, index}.
  current = null;

  constructor(pane, words, kind) {
    Object.assign(this, { pane, words, kind });
  }

  has(seq) {
    return this.#counts.has(seq);
  }

  get any() {
    return this.#counts.size > 0;
  }

  // loadMore searches the next stretch of the trajectory.
  async loadMore() {
    const { visit, run, key } = this.pane;
    const from = this.#next;
    const reply = await visit.get(runPath(run, "find", { ...key, q: this.words, kind: this.kind, from }));
    if (from !== this.#next) return;
    for (const { seq, count } of reply.hits) this.#counts.set(seq, Math.min(count, maxMarks));
    this.#next = reply.next;
    this.complete = !reply.more;
  }

  // firstFrom returns the first hit in an event from seq on, if there is one.
  firstFrom(seq) {
    const found = [...this.#counts.keys()].find((other) => other >= seq);
    return found == null ? null : { seq: found, index: 0 };
  }

  // neighbour returns the hit after the current one, or with by = -1 the one before. It goes round at either end.
  neighbour(by) {
    const seqs = [...this.#counts.keys()];
    const { seq, index } = this.current ?? { seq: by > 0 ? seqs.at(-1) : seqs[0], index: by * maxMarks };
    if (index + by >= 0 && index + by < this.#counts.get(seq)) return { seq, index: index + by };
    const other = seqs.at((seqs.indexOf(seq) + by) % seqs.length);
    return { seq: other, index: by > 0 ? 0 : maxMarks - 1 };
  }

  // arriveAt takes how many marks the event has on screen. That can differ from the server's count, since the page also
  // shows the keys of JSON. An event with no marks is one stop.
  arriveAt({ seq, index }, marks) {
    const count = Math.max(marks, 1);
    this.#counts.set(seq, count);
    this.current = { seq, index: Math.min(index, count - 1) };
  }

  describe() {
    if (!this.any) return this.complete ? "No hits" : "Searching…";
    let total = 0,
      position = 0,
      capped = false;
    for (const [seq, count] of this.#counts) {
      if (seq === this.current?.seq) position = total + this.current.index + 1;
      total += count;
      capped ||= count === maxMarks;
    }
    const all = number(total) + (capped || !this.complete ? "+" : "");
    return position > 0 ? `${number(position)} of ${all}` : `${all} found`;
  }
}
