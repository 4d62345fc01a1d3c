// The keyboard. A view takes a key by putting data-key on a link or button, and marks its rows with data-row.

export function listenForKeys() {
  const help = document.getElementById("keys");
  document.getElementById("help").addEventListener("click", () => help.showModal());
  const actions = new Map(
    Object.entries({
      j: () => step(1),
      k: () => step(-1),
      "/": () => document.querySelector("input[type=search]")?.select(),
      c: copyLink,
      "?": () => help.showModal(),
    }),
  );
  addEventListener("keydown", (e) => {
    if (e.ctrlKey || e.metaKey || e.altKey || help.open) return;
    if (e.target.matches("input, textarea, select")) {
      if (e.key === "Escape" || (e.key === "Enter" && e.target.type === "search")) e.target.blur();
      return;
    }
    const bound = [...document.querySelectorAll("[data-key]")].find((element) => element.dataset.key === e.key);
    const action = actions.get(e.key) ?? (bound && (() => bound.click()));
    if (!action) return;
    e.preventDefault();
    action();
  });
}

function step(by) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const at = rows.indexOf(document.activeElement.closest("[data-row]"));
  const next = at < 0 ? rows.find((row) => row.getBoundingClientRect().top > 0) : rows[at + by];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

export async function copyLink() {
  const copied = await navigator.clipboard.writeText(location.href).then(
    () => true,
    () => false,
  );
  toast(copied ? "Link copied" : "The link is in the address bar");
}

let toastTimer;

export function toast(text) {
  const element = document.getElementById("toast");
  Object.assign(element, { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), 2000);
}
