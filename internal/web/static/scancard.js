// What each scan answered about an attempt, and the events that it cites.
import { card, h, own } from "./dom.js";
import { citedEvents } from "./checkcard.js";
import { scanBadge } from "./scans.js";

// scanCard takes the run's questions by the name of their scan.
export function scanCard(pane, questions) {
  const scans = Object.entries(pane.attempt.scans ?? {});
  const drawScan = ([name, scan]) => {
    const { question, model } = own(questions, name) ?? {};
    return h(
      ".scan",
      { "data-id": name },
      h(".line.spread", h("b", name), scanBadge(scan)),
      h("p.muted.reason.question", { title: model && `Asked of ${model}` }, question),
      scan.answer == null && !scan.awaited && h("p.warn", `No answer: ${scan.error ?? "the model gave none"}`),
      scan.reason && h("p.reason", scan.reason),
      scan.events && citedEvents(pane, "Cites", scan.events),
    );
  };
  return scans.length > 0 && card("Scans", null, h(".inset", scans.map(drawScan)));
}

// scanCitations gives [seq, tag] for each event that a scan cites.
export function scanCitations(attempt) {
  return Object.entries(attempt.scans ?? {}).flatMap(([name, scan]) =>
    (scan.events ?? []).map((seq) => [seq, { text: `cited by “${name}”`, tone: "unscored", style: "quoted" }]),
  );
}
