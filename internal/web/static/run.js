// One run: its progress, over one of four tabs.
import { card, choice, fill, h, refill, searchBox } from "./dom.js";
import { runHref, runPath, showError, whenChanged } from "./route.js";
import { progress, runTags } from "./runs.js";
import { results } from "./results.js";
import { grid, gridPager, gridPageSize } from "./grid.js";
import { attemptsTab, reviewTab, rememberList } from "./attempts.js";

// A tab is given the visit and the run. It gives its content, and a function that loads it.
const tabs = new Map([
  ["results", { name: "Results", make: resultsTab }],
  ["tasks", { name: "Tasks", make: tasksTab }],
  ["attempts", { name: "Attempts", make: attemptsTab }],
  ["review", { name: "Review", make: reviewTab }],
]);
const maxK = 20;

export async function runView(visit) {
  const current = tabs.has(visit.parts[2]) ? visit.parts[2] : "results";
  let run = await visit.get(runPath(visit.parts[1]));
  const head = h(".run");
  const drawHead = whenChanged((r) => fill(head, h(".title", h("h1", r.name), runTags(r)), progress(r)));
  const tab = tabs.get(current).make(visit, run);
  drawHead(run);
  await tab.load();

  const progressKey = () => [run.valid, run.invalid, run.running, run.judging, run.total].join();
  let loaded = progressKey();
  visit.poll(async () => {
    run = await visit.get(runPath(run.id));
    drawHead(run);
  });
  visit.poll(async () => {
    // Drawing again would shut an open menu or fold.
    if (loaded === progressKey() || tab.content.querySelector("select:focus, details[open]")) return;
    const loading = progressKey();
    await tab.load();
    loaded = loading;
  });
  return { title: `${run.name} · ${tabs.get(current).name}`, content: [head, tabBar(visit, run, current), tab.content] };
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

function resultsTab(visit, run) {
  const { k, verdicts } = visit.state,
    content = h(".column");
  const view = {
    state: visit.state,
    remember: (changes) => visit.remember(changes),
    link: (filter, text) => h("a", { href: runHref(run.id, "attempts", { ...filter, verdicts }) }, text),
  };
  return {
    content,
    load: async () => refill(content, results(await visit.get(runPath(run.id, "report", { k, verdicts })), view)),
  };
}

function tasksTab(visit, run) {
  const { k, verdicts } = visit.state,
    holder = h("div");
  const hrefOf = (agent, task, repeat) => runHref(run.id, "trajectory", { agent, task, repeat, verdicts });
  const load = async () => {
    const { q, from } = visit.state;
    const page = await visit.get(runPath(run.id, "grid", { k, verdicts, q, from, limit: gridPageSize }));
    if (q !== visit.state.q) return;
    refill(
      holder,
      grid(run.agents, page.rows, hrefOf),
      gridPager(Number(from) || 0, page.total, (to) => visit.go({ from: to })),
    );
    rememberList(holder.querySelectorAll("a.mark"));
  };
  const search = searchBox("Search tasks and labels", visit.state.q, (q) => {
    visit.remember({ q, from: null });
    load().catch(showError);
  });
  return { content: card("Tasks and repeats", search, holder), load };
}
