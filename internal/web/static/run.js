// One run: its progress, over one of four tabs.
import { card, choice, h, searchBox } from "./dom.js";
import { runHref, runPath } from "./route.js";
import { progress, runTags } from "./runs.js";
import { results } from "./results.js";
import { grid, gridPager, gridPageSize } from "./grid.js";
import { attemptsTab, reviewTab } from "./attempts.js";
import { attemptHref, listName } from "./place.js";

// A tab is given the visit and the run. It loads what it needs, and returns a function that draws it. It is called again
// whenever the run or the address has changed.
const tabs = new Map([
  ["results", { name: "Results", load: resultsTab }],
  ["tasks", { name: "Tasks", load: tasksTab }],
  ["attempts", { name: "Attempts", load: attemptsTab }],
  ["review", { name: "Review", load: reviewTab }],
]);
const maxK = 20;

export async function runView(visit) {
  const current = tabs.has(visit.parts[2]) ? visit.parts[2] : "results";
  const tab = tabs.get(current);
  let run, drawTab;
  await visit.watch(
    visit.parts[1],
    async (changed) => (drawTab = await tab.load(visit, changed)),
    (latest) => (run = latest),
  );
  return {
    title: `${run.name} · ${tab.name}`,
    draw: () => [
      h(".run", h(".title", h("h1", run.name), runTags(run)), progress(run)),
      tabBar(visit, run, current),
      h(".column", { "data-id": current }, drawTab()),
    ],
  };
}

function tabBar(visit, run, current) {
  const { k, verdicts } = visit.state;
  const ks = Array.from({ length: Math.max(run.k, Math.min(run.repeats, maxK)) }, (_, i) => [i + 1, `k = ${i + 1}`]);
  return h(
    ".tabs",
    h(
      "nav",
      [...tabs].map(([id, tab]) =>
        h(id === current ? "a.current" : "a", { href: runHref(run.id, id, { k, verdicts }) }, tab.name),
      ),
    ),
    ks.length > 1 &&
      ["results", "tasks"].includes(current) &&
      choice("Repeats that count", ks, k ?? run.k, (to) => visit.go({ k: to })),
    run.verdict_sets.length > 1 &&
      choice(
        "Verdicts",
        run.verdict_sets.map((set) => [set, `verdicts: ${set}`]),
        verdicts ?? "original",
        (to) => visit.go({ verdicts: to }),
      ),
  );
}

async function resultsTab(visit, run) {
  const { k, verdicts } = visit.state;
  const report = await visit.get(runPath(run.id, "report", { k, verdicts }));
  const view = {
    state: visit.state,
    remember: (changes) => {
      visit.remember(changes);
      visit.redraw();
    },
    link: (filter, text) => h("a", { href: runHref(run.id, "attempts", { ...filter, k, verdicts }) }, text),
  };
  return () => results(report, view);
}

async function tasksTab(visit, run) {
  const { k, verdicts, q, from } = visit.state;
  const page = await visit.get(runPath(run.id, "grid", { k, verdicts, q, from, limit: gridPageSize }));
  const hrefOf = (agent, task, repeat) => attemptHref(run.id, { agent, task, repeat }, listName(visit));
  return () =>
    card(
      "Tasks and repeats",
      searchBox("Search tasks and labels", q, (words) => visit.replace({ q: words, from: null })),
      grid(run.agents, page.rows, hrefOf),
      gridPager(Number(from) || 0, page.total, (to) => visit.go({ from: to })),
    );
}
