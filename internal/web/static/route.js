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

// Visit is one stay at one address. Its calls and polls stop when the reader leaves.
export class Visit {
  #aborter = new AbortController();

  constructor() {
    const [path, search] = location.hash.slice(1).split(/\?(.*)/s);
    this.path = path;
    this.parts = path.split("/").filter(Boolean).map(decodeURIComponent);
    this.state = Object.fromEntries(new URLSearchParams(search));
    this.signal = this.#aborter.signal;
  }

  end() {
    this.#aborter.abort();
  }

  // remember changes the address without drawing the view again. Once the reader has left, the address belongs to the next visit.
  remember(changes) {
    if (this.signal.aborted) return;
    Object.assign(this.state, changes);
    history.replaceState(null, "", "#" + this.path + query(this.state));
  }

  href(changes) {
    return "#" + this.path + query({ ...this.state, ...changes });
  }

  go(changes) {
    location.hash = this.href(changes);
  }

  async get(path, options) {
    const response = await fetch(path, { signal: this.signal, ...options });
    if (!response.ok) throw Object.assign(new Error((await response.text()).trim()), { status: response.status });
    return response.json();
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
        showError(null);
        if (again === false) return;
      } catch (error) {
        showError(error);
      }
    }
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
