// Addresses and calls to the server. All that a reader has chosen is in the address, so any view can be shared.

export function query(values) {
  const pairs = Object.entries(values).filter(([, v]) => v != null && v !== "");
  return pairs.length > 0 ? "?" + new URLSearchParams(pairs) : "";
}

export function runHref(run, tab, values = {}) {
  return `#/runs/${encodeURIComponent(run)}/${tab}${query(values)}`;
}

export function runPath(run, what = "", values = {}) {
  return `/api/runs/${encodeURIComponent(run)}${what && "/" + what}${query(values)}`;
}

function parseAddress() {
  const [path, search] = location.hash.slice(1).split(/\?(.*)/s);
  return { path, state: Object.fromEntries(new URLSearchParams(search)) };
}

// Visit is one stay at one address. Its calls and polls stop when the reader leaves.
export class Visit {
  #aborter = new AbortController();
  #failures = new Map();
  #address = location.hash;

  // redraw draws the view again from what it has loaded. It does nothing until the view is on screen.
  redraw = () => {};

  constructor() {
    const { path, state } = parseAddress();
    this.path = path;
    this.parts = path.split("/").filter(Boolean).map(decodeURIComponent);
    this.state = state;
    this.signal = this.#aborter.signal;
  }

  end() {
    this.#aborter.abort();
  }

  // remember changes the address without drawing the view again. Once the reader has left, the address belongs to the next visit.
  // A link changes the address a moment before the visit hears of it and ends, so both are checked.
  remember(changes) {
    if (this.signal.aborted || location.hash !== this.#address) return;
    for (const [name, value] of Object.entries(changes)) {
      // A choice that is cleared must read as it does after a reload, so that its default applies.
      if (value == null) delete this.state[name];
      else this.state[name] = value;
    }
    history.replaceState(history.state, "", "#" + this.path + query(this.state));
    this.#address = location.hash;
  }

  href(changes) {
    return "#" + this.path + query({ ...this.state, ...changes });
  }

  // go starts a visit to the same view with other choices.
  go(changes) {
    const href = this.#hrefFromNow(changes);
    if (href) location.hash = href;
  }

  // replace is go without a step for Back to undo, for choices such as typed text.
  replace(changes) {
    const href = this.#hrefFromNow(changes);
    if (!href || href === location.hash) return;
    history.replaceState(history.state, "", href);
    dispatchEvent(new HashChangeEvent("hashchange"));
  }

  // A view stays on screen while the next one loads, so a choice made in it is added to the address as it is by then.
  #hrefFromNow(changes) {
    const { path, state } = parseAddress();
    return path === this.path && "#" + path + query({ ...state, ...changes });
  }

  async get(path, options) {
    const response = await fetch(path, { signal: this.signal, ...options });
    if (!response.ok) throw Object.assign(new Error((await response.text()).trim()), { status: response.status });
    return response.json();
  }

  // watch calls load(run) at once, and again whenever anything stored about the run has changed. It calls onStatus(run)
  // whenever its status has, and redraws after either. It returns when the first load has.
  async watch(name, load, onStatus = () => {}) {
    let run = await this.get(runPath(name));
    let loaded = run.revision;
    onStatus(run);
    await load(run);
    this.poll(async () => {
      const latest = await this.get(runPath(run.id));
      if (JSON.stringify(latest) === JSON.stringify(run)) return;
      run = latest;
      onStatus(run);
      this.redraw();
    });
    const reload = async () => {
      const { revision } = run;
      if (revision === loaded) return;
      await load(run);
      loaded = revision;
      this.redraw();
    };
    this.poll(reload, () => 250);
  }

  // poll calls step again and again, until it returns false. A slow step is called less often. interval gives
  // the milliseconds to wait.
  async poll(step, interval = () => 1000) {
    let took = 0;
    while (true) {
      await new Promise((resolve) => setTimeout(resolve, Math.max(interval(), 4 * took)));
      if (this.signal.aborted) return;
      if (document.hidden) continue;
      const began = performance.now();
      try {
        const again = await step();
        took = performance.now() - began;
        this.#report(step, null);
        if (again === false) return;
      } catch (error) {
        this.#report(step, error);
      }
    }
  }

  // The banner stays up for as long as any of the polls fails.
  #report(step, error) {
    if (this.signal.aborted) return;
    if (error) this.#failures.set(step, error);
    else if (!this.#failures.delete(step)) return;
    showError([...this.#failures.values()][0]);
  }
}

// showError shows a banner, since what is on screen may be stale. Passing null hides the banner.
export function showError(error) {
  if (error?.name === "AbortError") return;
  const banner = document.getElementById("trouble");
  banner.hidden = !error;
  banner.textContent = error ? explain(error) : "";
}

export function explain(error) {
  return error instanceof TypeError && /fetch|load failed/i.test(error.message)
    ? "gauntlet ui does not answer. Is it still running?"
    : error.message;
}

// whenChanged calls draw only with a value unlike the last, so that a poll does not disturb the reader for nothing.
export function whenChanged(draw) {
  let last;
  return (value) => {
    const text = JSON.stringify(value);
    if (text !== last) draw(value);
    last = text;
  };
}
