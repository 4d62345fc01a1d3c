// Remembers where the reader was at each step of the browser's history, for Back, Forward and reloading.

history.scrollRestoration = "manual";

// The step whose view is on screen. It lags behind the address while the next view loads.
let shownStep;

const folds = () => [...document.querySelectorAll("main summary")];

export function saveSpot() {
  if (!shownStep) return;
  const spot = {
    top: scrollY,
    link: document.activeElement?.getAttribute("href"),
    open: folds().flatMap((summary) => (summary.parentElement.open ? summary.textContent : [])),
  };
  sessionStorage.setItem(shownStep, JSON.stringify(spot));
}

// restoreSpot returns false if this step of the history has not been on screen before, or is on screen still.
export function restoreSpot() {
  if (!history.state?.step) history.replaceState({ step: `step ${crypto.randomUUID()}` }, "");
  const spot = history.state.step !== shownStep && JSON.parse(sessionStorage.getItem(history.state.step));
  shownStep = history.state.step;
  if (!spot) return false;
  for (const summary of folds()) {
    if (spot.open.includes(summary.textContent)) summary.parentElement.open = true;
  }
  const links = [...document.querySelectorAll("main a[href]")];
  links.find((link) => link.getAttribute("href") === spot.link)?.focus({ preventScroll: true });
  scrollTo(0, spot.top);
  return true;
}
