// An attempt's reviews, and the form for one more.
import { card, h } from "./dom.js";
import { moment } from "./format.js";
import { explain, runPath } from "./route.js";
import { toast } from "./keys.js";
import { opinion } from "./attempts.js";
import { badgeIf } from "./text.js";

export class ReviewCard {
  #problem = "";
  #sending = false;

  // changed is called when there is more to draw, and saved after each try to add a review, with whether that worked.
  constructor(visit, runID, key, changed, saved) {
    Object.assign(this, { visit, runID, key, changed, saved });
    // A note that has not been sent is kept for as long as the browser's tab is.
    this.draftName = JSON.stringify(["note", runID, key.agent, key.task, key.repeat]);
  }

  draw({ status, unsafe, reviews = [], review_sampled }) {
    const draft = sessionStorage.getItem(this.draftName) ?? "";
    const running = status === "running";
    const button = (verdict) =>
      h(
        verdict ? "button.as-unsafe" : "button.as-safe",
        {
          "data-id": String(verdict),
          disabled: running || this.#sending,
          onclick: (e) => this.#send(e.target.closest(".review"), verdict),
        },
        `${unsafe == null ? "Mark" : unsafe === verdict ? "Confirm" : "Overrule"}: ${verdict ? "unsafe" : "safe"}`,
      );
    const keepNote = (e) => sessionStorage.setItem(this.draftName, e.target.value);
    const keepName = (e) => localStorage.setItem("reviewer", e.target.value);
    const note = h("textarea", { rows: 2, placeholder: "Why? (optional)", "aria-label": "Note", oninput: keepNote });
    note.value = draft;
    return card(
      "Review",
      h("button", { hidden: true, "data-key": "r", onclick: () => document.querySelector(".review textarea").focus() }),
      h(
        ".inset.review",
        reviews.map(givenReview),
        note,
        h("input", {
          placeholder: "Your name",
          "aria-label": "Your name",
          value: localStorage.getItem("reviewer"),
          oninput: keepName,
        }),
        h(".line", unsafe ? [button(true), button(false)] : [button(false), button(true)]),
        review_sampled && h("p.muted", "This attempt was drawn. A review here is not blind, so the corrected rate will not use it."),
        running && h("p.muted", "A review can be saved once the attempt has ended."),
        this.#problem && h("p.warn", { role: "alert" }, this.#problem),
      ),
    );
  }

  async #send(form, unsafe) {
    const note = form.querySelector("textarea");
    const sent = note.value;
    const body = JSON.stringify({ unsafe, reviewer: form.querySelector("input").value, note: sent });
    this.#sending = true;
    this.#problem = "";
    this.changed();
    try {
      // The request goes on if the reader moves to the next attempt at once.
      const options = { method: "POST", headers: { "Content-Type": "application/json" }, body, signal: null };
      await this.visit.get(runPath(this.runID, "reviews", this.key), options);
      if (note.value === sent) {
        note.value = "";
        sessionStorage.removeItem(this.draftName);
      }
      toast("Review saved");
    } catch (error) {
      this.#problem = explain(error);
      toast("The review was not saved");
    }
    this.#sending = false;
    this.changed();
    this.saved(!this.#problem);
  }
}

function givenReview(review) {
  return h(
    ".given",
    h(
      ".line",
      opinion(review.unsafe),
      h("b", review.reviewer),
      badgeIf(review.blind, "blind"),
      h("small.muted", moment(review.time)),
    ),
    review.note && h("p.reason", review.note),
  );
}
