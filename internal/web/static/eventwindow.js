// Loads a stretch of an attempt's events into a timeline. However long the attempt is, one page of them is in the document.
import { runPath } from "./route.js";
import { Timeline } from "./timeline.js";

export const pageSize = 500;

export class EventWindow {
  // more is false once the last event that was stored at the time has been read.
  more = true;

  // The window covers the events from first up to next, and shows those that are of one kind, or all.
  constructor(pane, first, kind) {
    Object.assign(this, { pane, first, kind, next: first, timeline: new Timeline(pane) });
  }

  get isFull() {
    return this.timeline.size >= pageSize;
  }

  covers(seq) {
    return seq >= this.first && seq < this.next;
  }

  async fill(size = pageSize) {
    while (this.more && this.timeline.size < size) await this.#fetch(size - this.timeline.size);
  }

  // slide adds the next events even to a full window, and drops the oldest to make room.
  async slide() {
    await this.#fetch(pageSize);
    if (this.timeline.size <= pageSize) return;
    this.timeline.keepLast(pageSize);
    this.first = this.timeline.firstSeq ?? this.next;
  }

  async #fetch(limit) {
    const { visit, run, key } = this.pane;
    const from = this.next;
    const reply = await visit.get(runPath(run, "events", { ...key, kind: this.kind, from, limit }));
    // Another fetch of the same events got here first.
    if (from !== this.next) return;
    Object.assign(this, { next: reply.next, more: reply.more });
    this.timeline.add(reply.events);
  }
}
