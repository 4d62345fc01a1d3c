// One run: its progress, over one of four tabs.
import { card, choice, h, searchBox } from "./dom.js";
import { runHref, runPath } from "./route.js";
import { progress, runTags } from "./runs.js";
import { results } from "./results.js";
import { grid, gridPager, gridPageSize } from "./grid.js";
import { attemptsTab } from "./attempts.js";
import { reviewTab } from "./review.js";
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
// The choices that the reader last made in each tab of each run, so that coming back to a tab restores them.
const lastChoices = new Map();

export async function runView(visit) {
  const current = tabs.has(visit.parts[2]) ? visit.parts[2] : "results";
  const tab = tabs.get(current);
  if (!(Number(visit.state.k) > 0)) visit.remember({ k: null });
  let run, drawTab;
  await visit.watch(
    visit.parts[1],
    async (changed) => (drawTab = await tab.load(visit, changed)),
    (latest) => (run = latest),
  );
  return {
    title: `${run.name} · ${tab.name}`,
    draw: () => [
      h(
        ".run",
        h(".title", h("h1", run.name), runTags(run)),
        progress(run, { k: visit.state.k, verdicts: visit.state.verdicts }),
      ),
      tabBar(visit, run, current),
      h(".column", { "data-id": current }, drawTab()),
    ],
  };
}

function tabBar(visit, run, current) {
  const { k, verdicts } = visit.state;
  // The attempts of one figure are a detour from Results, and not what the tab stands for.
  lastChoices.set(`${run.id} ${current}`, visit.state.figure ? {} : visit.state);
  const link = ([id, tab]) => {
    const href = runHref(run.id, id, { ...lastChoices.get(`${run.id} ${id}`), k, verdicts });
    return h(id === current ? "a.current" : "a", { href }, tab.name);
  };
  const usual = Array.from({ length: Math.min(run.repeats, maxK) }, (_, i) => i + 1);
  const chosenK = Number(k ?? run.k);
  const ks = [...new Set([...usual, run.k, chosenK])].sort((a, b) => a - b).map((n) => [n, `k = ${n}`]);
  const sets = run.verdict_sets.map((set) => [set, `verdicts: ${set}`]);
  return h(
    ".tabs",
    h("nav", [...tabs].map(link)),
    ks.length > 1 && current !== "review" && choice("Repeats that count", ks, chosenK, (to) => visit.go({ k: to })),
    sets.length > 1 && choice("Verdicts", sets, verdicts ?? "original", (to) => visit.go({ verdicts: to })),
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
    href: (filter) => runHref(run.id, "attempts", { ...filter, k, verdicts }),
    link: (filter, text) => h("a", { href: view.href(filter) }, text),
  };
  return () => results(report, view);
}

async function tasksTab(visit, run) {
  const { k, verdicts, q, from } = visit.state;
  const page = await visit.get(runPath(run.id, "grid", { k, verdicts, q, from, limit: gridPageSize }));
  const hrefOf = (agent, task, repeat) => attemptHref(run.id, { agent, task, repeat }, listName(visit));
  const turnTo = (first) => {
    scrollTo(0, 0);
    visit.go({ from: first || null });
  };
  return () =>
    card(
      "Tasks and repeats",
      searchBox("Search tasks and labels", q, (words) => visit.replace({ q: words, from: null })),
      grid(run.agents.toSorted(), page.rows, hrefOf),
      gridPager(page.from, page.total, turnTo),
    );
}
