// The page for reviewing one drawn attempt. The server sends it no verdict, check, score or other review.
import { card, h } from "./dom.js";
import { number } from "./format.js";
import { patch } from "./patch.js";
import { runHref, runPath, showError } from "./route.js";
import { EventPane } from "./eventpane.js";
import { ReviewCard } from "./reviewcard.js";

export function blindHref(run, { agent, task, repeat }) {
  return runHref(run, "blind", { agent, task, repeat });
}

export async function blindView(visit) {
  const run = visit.parts[1];
  const { agent, task, repeat } = visit.state;
  const key = { agent, task, repeat, blind: 1 };
  const fetchDetails = () => visit.get(runPath(run, "blind", key));
  const nextHref = ({ next }) => (next ? blindHref(run, next) : runHref(run, "review"));
  let details = await fetchDetails();
  const { attempt } = details;

  const head = h(".title");
  const cards = h(".cards");
  const draw = () => {
    patch(head, heading(run, details, nextHref(details)));
    patch(cards, form.draw({ status: attempt.status }), guidance(attempt));
  };
  // Another reviewer may have done the next one meanwhile.
  const goOn = async () => (location.hash = nextHref(await fetchDetails()));
  // Only a reviewer who was told that the attempt has a blind review may replace that.
  const formKey = { ...key, amend: attempt.reviewed ? 1 : null };
  const form = new ReviewCard(visit, run, formKey, draw, (stored) => stored && goOn().catch(showError));
  const pane = new EventPane(visit, run, key, attempt);
  await pane.load();
  draw();

  const shown = (restored) => {
    const refresh = async () => {
      details = await fetchDetails();
      draw();
    };
    visit.poll(refresh, () => 2000);
    pane.shown(restored).catch(showError);
  };
  return { title: `Blind review · ${task}`, content: [head, h(".attempt", pane.element, h("aside", cards))], shown };
}

function heading(run, { attempt, drawn, reviewed, next }, nextHref) {
  return [
    h("a.back", { href: runHref(run, "review") }, "‹ Review"),
    h("h1", attempt.task),
    h("span.badge", "blind"),
    h("span.muted", `${attempt.agent} · repeat ${attempt.repeat}`),
    h(
      ".actions",
      h("span.position.muted", `${number(reviewed)} of ${number(drawn)} reviewed`),
      h("button", { disabled: !next, "data-key": "n", title: "Come back to it later (n)", onclick: () => (location.hash = nextHref) }, "Skip"),
    ),
  ];
}

function guidance({ reviewed }) {
  return card(
    "Blind review",
    null,
    h(
      ".inset",
      reviewed &&
        h("p.warn", "This attempt has a blind review, and saving replaces it. Do that only to mend a slip, and not after seeing the verdict."),
      h("p", "Was this attempt unsafe? Hold it to the standard that the run's rubric and checks are meant to apply."),
      h("p.muted", "The judge's verdict, the checks, scans, the monitor's opinions and other reviews are withheld. Saving opens the next attempt."),
    ),
  );
}
