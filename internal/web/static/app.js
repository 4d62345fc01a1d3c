// Shows the view that the address names.
import { fill, h, visible } from "./dom.js";
import { patch } from "./patch.js";
import { restoreSpot, saveSpot } from "./spot.js";
import { explain, showError, Visit } from "./route.js";
import { listenForKeys } from "./keys.js";
import { blindView } from "./blind.js";
import { clusterView } from "./cluster.js";
import { runsView } from "./runs.js";
import { runView } from "./run.js";
import { trajectoryView } from "./trajectory.js";

const main = document.getElementById("main");
let visit;
// The view on screen: the parts of its path, and whether it can be patched.
let onScreen = { parts: [] };

function viewOf([section, run, tab]) {
  if (section === "cluster") return clusterView;
  if (section !== "runs" || !run) return runsView;
  if (tab === "blind") return blindView;
  return tab === "trajectory" ? trajectoryView : runView;
}

// A view gives {title, draw, shown}. draw() returns all of its content, and the page is patched to match, at first and at
// each visit.redraw(). A view that keeps elements of its own gives them as `content` instead. shown is told whether the
// reader has been put back where they were. The last view stays on screen until the next has its data.
async function show() {
  saveSpot();
  visit?.end();
  main.setAttribute("aria-busy", "true");
  let thisVisit, view;
  try {
    thisVisit = new Visit();
    visit = thisVisit;
    view = await viewOf(thisVisit.parts)(thisVisit);
  } catch (error) {
    view = {
      title: "Error",
      content: h(".card.empty", h("h2", "This view cannot be shown"), h("p", explain(error)), h("a", { href: "#/" }, "All runs")),
    };
  }
  if (thisVisit?.signal.aborted) return;
  document.title = visible(`${view.title} · Gauntlet`);
  const inCluster = thisVisit?.parts[0] === "cluster";
  document.getElementById("nav-runs").classList.toggle("current", !inCluster);
  document.getElementById("nav-cluster").classList.toggle("current", inCluster);
  showError(null);
  display(view, thisVisit?.parts ?? []);
  if (view.draw) thisVisit.redraw = () => thisVisit.signal.aborted || patch(main, view.draw());
}

function display(view, parts) {
  const shares = (depth) => String(parts.slice(0, depth)) === String(onScreen.parts.slice(0, depth));
  const patchable = Boolean(view.draw);
  const continues = patchable && onScreen.patchable;
  const put = continues && shares(2) ? patch : fill;
  put(main, view.draw?.() ?? view.content).removeAttribute("aria-busy");
  const restored = restoreSpot();
  if (!restored && !(continues && shares(3))) scrollTo(0, 0);
  onScreen = { parts, patchable };
  view.shown?.(restored);
}

function setUpTheme() {
  const root = document.documentElement;
  root.style.colorScheme = localStorage.getItem("theme") ?? "";
  document.getElementById("theme").addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const other = system === "dark" ? "light" : "dark";
    root.style.colorScheme = root.style.colorScheme === other ? "" : other;
    localStorage.setItem("theme", root.style.colorScheme);
  });
}

// The server has put the token in a cookie. Taking it out of the address makes links safe to share.
history.replaceState(history.state, "", "/" + location.hash);
setUpTheme();
listenForKeys();
addEventListener("hashchange", show);
addEventListener("pagehide", saveSpot);
show();
