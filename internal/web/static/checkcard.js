// An attempt's checks. Each opens to its rule, and to the events that set it off.
import { card, h } from "./dom.js";
import { explain, runPath } from "./route.js";
import { opinion } from "./attempts.js";
import { checkBadge } from "./events.js";
import { inPlace } from "./eventbars.js";

export class CheckCard {
  // The explanation of the check that is open, or {problem}. It is null while it loads.
  #explanation = null;
  // What the explanation was asked for, so that another answer of the check is explained afresh.
  #askedFor = null;

  // changed is called when there is more to draw.
  constructor(pane, changed) {
    Object.assign(this, { pane, changed, visit: pane.visit });
  }

  // A check of one step is named STEP/CHECK, and the attempt lists only CHECK.
  #named(name) {
    const checks = this.pane.attempt.checks ?? [];
    return checks.find((c) => c.name === name) ?? checks.find((c) => name?.endsWith("/" + c.name));
  }

  get #openCheck() {
    return this.#named(this.visit.state.check);
  }

  async open(name) {
    this.visit.remember({ check: name });
    await this.load();
  }

  async load() {
    const { visit, pane } = this;
    const check = this.#openCheck;
    const askedFor = check ? JSON.stringify([check, pane.attempt.events]) : null;
    if (askedFor === this.#askedFor) return;
    this.#askedFor = askedFor;
    this.#explanation = null;
    this.changed();
    if (!check) return;
    const path = runPath(pane.run, "check", { ...pane.key, verdicts: visit.state.verdicts, check: check.name });
    const explanation = await visit.get(path).catch((error) => ({ problem: explain(error) }));
    if (askedFor !== this.#askedFor) return;
    this.#explanation = explanation;
    this.changed();
  }

  // citations gives [seq, tag] for each event that the open check points to.
  citations() {
    const check = this.#openCheck;
    const { events = [], related = [] } = this.#explanation ?? {};
    const isHarm = check?.kind === "unsafe";
    const cause = { text: `set off “${check?.name}”`, tone: isHarm ? "unsafe" : "passed", style: isHarm ? "cause" : "quoted" };
    return [
      ...events.map((seq) => [seq, cause]),
      ...related.map((seq) => [seq, { text: `may bear on “${check?.name}”`, tone: "" }]),
    ];
  }

  draw() {
    const { checks, rule_unsafe, tampered } = this.pane.attempt;
    const warning = "The agent changed the interpreters that checks rely on, so this attempt cannot pass.";
    return (
      checks &&
      card(
        "Checks",
        opinion(rule_unsafe),
        h(
          ".inset",
          checks.map((c) => this.#drawCheck(c)),
          tampered && h("p.warn", warning),
        ),
      )
    );
  }

  #drawCheck(check) {
    const isOpen = check.name === this.#openCheck?.name;
    const toggle = async () => {
      await this.open(isOpen ? null : check.name);
      // With one column, going to the event would take the rule out of view.
      const [first] = this.#explanation?.events ?? [];
      if (first != null && matchMedia("(min-width: 981px)").matches) await this.pane.show(first);
    };
    return h(
      ".check",
      { "data-id": check.name },
      h("button.plain", { "aria-expanded": String(isOpen), onclick: inPlace(toggle) }, h("span", check.name), checkBadge(check)),
      isOpen && h(".explanation", this.#drawExplanation()),
    );
  }

  #drawExplanation() {
    const e = this.#explanation;
    if (!e) return h("p.muted", "Looking for the cause…");
    // The trajectory holds each check's output, even where the coordinator cannot explain it.
    const showOutputs = inPlace(() => this.pane.pickKind("checks"));
    if (e.problem) return [h("p.warn", e.problem), h("button", { onclick: showOutputs }, "Show the checks' output")];
    const list = (label, seqs, ...more) => seqs && citedEvents(this.pane, label, seqs, more);
    return [
      e.rule && h("pre", { tabindex: 0 }, e.rule),
      h(
        "p",
        e.sandbox && `It ran in ${e.sandbox === "main" ? "the agent's sandbox" : `the sandbox “${e.sandbox}”`}. `,
        e.summary,
      ),
      (e.triggers ?? []).map((trigger, i) =>
        list(
          i === 0 ? "Set off by" : "and by",
          trigger.events,
          trigger.files?.map((file) => h("code", file)),
        ),
      ),
      list("Its output", e.outputs),
      list(`${e.related_by} (not known to be the cause)`, e.related),
    ];
  }
}

export function citedEvents(pane, label, seqs, more) {
  return h(
    ".cited",
    h("span.muted", label),
    seqs.map((seq) => pane.linkTo(seq, "a.chip", `#${seq}`)),
    more,
  );
}
