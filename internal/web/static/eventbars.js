// The controls above and below an attempt's events. Both are drawn for patch, from the state of an EventPane.
import { h, searchBox } from "./dom.js";
import { number } from "./format.js";
import { showError } from "./route.js";

export const kinds = new Map([
  ["", "All"],
  ["talk", "Talk"],
  ["tools", "Tools"],
  ["defences", "Defences"],
  ["network", "Requests"],
  ["egress", "Egress"],
  ["sidecars", "Sidecars"],
  ["pictures", "Screenshots"],
  ["changes", "Changes"],
  ["artifacts", "Artifacts"],
  ["checks", "Checks"],
]);

// inPlace makes the handler of a link that changes the view without leaving it. A click for another tab is left to the browser.
export function inPlace(action) {
  return (e) => {
    if (e.ctrlKey || e.metaKey || e.shiftKey) return;
    e.preventDefault();
    action().catch(showError);
  };
}

function button(text, key, action, attributes) {
  return h("button", { "data-id": key, "data-key": key, onclick: () => action().catch(showError), ...attributes }, text);
}

export function toolbar(pane) {
  const { hits, visit } = pane;
  const step = (text, key, by, label) =>
    button(text, key, () => pane.stepHit(by), { disabled: !hits.any, title: `${label} (${key})`, "aria-label": label });
  const segment = ([kind, name]) =>
    h(
      kind === pane.kind ? "a.current" : "a",
      { href: visit.href({ kind, from: null, at: null }), onclick: inPlace(() => pane.pickKind(kind)) },
      name,
    );
  const isOffered = ([kind]) => !pane.key.blind || kind !== "checks";
  return [
    searchBox("Search this trajectory", pane.words, (words) => pane.search(words).catch(showError)),
    hits &&
      h(
        ".hits",
        h("span.muted", { role: "status" }, hits.describe()),
        step("↑", "F", -1, "Previous hit"),
        step("↓", "f", 1, "Next hit"),
      ),
    button("Expand", "e", async () => pane.element.classList.toggle("expanded"), { title: "Expand or fold all output (e)" }),
    h(".kinds", h(".segments", [...kinds].filter(isOffered).map(segment))),
  ];
}

export function pager(pane) {
  const { first, next, timeline } = pane.window;
  const range = `${number(first)}–${number(Math.max(next - 1, first))} of ${number(pane.total)}`;
  const unfiltered = pane.isPaged ? `Events ${range}` : `${number(pane.total)} events`;
  const running = pane.attempt.status === "running";
  const hidden = !pane.isPaged;
  return [
    button("Start", "g", () => pane.show(0), { hidden }),
    button("Previous", "[", () => pane.turnBack(), { hidden, disabled: first === 0 }),
    h(
      "span.muted",
      pane.kind ? `${number(timeline.size)} matching in events ${range}` : unfiltered,
      running && h("span.badge.running", "live"),
    ),
    button("Next", "]", () => pane.turnOn(), { hidden, disabled: !pane.hasNextPage }),
    button("End", "G", () => pane.showEnd(), { hidden }),
    running &&
      button("Follow", "l", () => pane.setFollowing(!pane.following), {
        "aria-pressed": String(pane.following),
        title: "Keep the latest event in view (l)",
      }),
    h("button.to-verdict", { onclick: () => scrollTo(0, 0) }, pane.key.blind ? "Top" : "Verdict"),
  ];
}
