// Shows the view that the address names.
import { fill, h, visible } from "./dom.js";
import { explain, showError, Visit } from "./route.js";
import { listenForKeys } from "./keys.js";
import { clusterView } from "./cluster.js";
import { runsView } from "./runs.js";
import { runView } from "./run.js";
import { trajectoryView } from "./trajectory.js";

const main = document.getElementById("main");
let visit;

function viewOf([section, run, tab]) {
  if (section === "cluster") return clusterView;
  if (section !== "runs" || !run) return runsView;
  return tab === "trajectory" ? trajectoryView : runView;
}

// A view gives {title, content, shown}. The last one stays on screen until the next has its data.
async function show() {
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
  fill(main, view.content).removeAttribute("aria-busy");
  scrollTo(0, 0);
  view.shown?.();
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
history.replaceState(null, "", "/" + location.hash);
setUpTheme();
listenForKeys();
addEventListener("hashchange", show);
show();
